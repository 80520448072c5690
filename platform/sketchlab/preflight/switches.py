"""Refuses a variant that would train exactly like its base, and a searched key that changes nothing.

No list of rules could know that a loss is L1 in disguise, so each setting is tried in one real step, and the
gradients are compared.
"""

from sketchlab.config.check import alternatives, place_of, within
from sketchlab.config.settings import Keys
from sketchlab.config.study import BASE
from sketchlab.errors import UserError
from sketchlab.preflight.setup import Setup
from sketchlab.preflight.trial_step import Trace, trace


class SwitchChecker:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._traces: dict[tuple[str, str], Trace] = {}

    def refuse_those_without_effect(self) -> None:
        for name, base in self._setup.study.bases.items():
            with within(place_of(self._setup.study, name)):
                self._check_search(name)
                for row, changes in base.rows.items():
                    # A variant that equals the base as declared may still differ from a search's winner.
                    if row != BASE and all(self.alike(name, (BASE, keys), (row, keys)) for keys in alternatives(base)):
                        raise UserError(
                            f"The variant {row!r} trains exactly like the base: {_no_effect(changes)}. "
                            "Remove it, or give the base the part that it acts on."
                        )

    def alike(self, base: str, one: tuple[str, Keys], other: tuple[str, Keys]) -> bool:
        """Whether two rows, each with its searched values, would train exactly alike."""
        return self._trace(base, *one).matches(self._trace(base, *other))

    def _check_search(self, name: str) -> None:
        base = self._setup.study.bases[name]
        for key, dimension in (base.search.space if base.search else {}).items():
            first, *others = (dimension.when | {key: value} for value in dimension.extremes)
            if all(
                self.alike(name, (BASE, rest | first), (BASE, rest | other))
                for rest in alternatives(base)
                for other in others
            ):
                raise UserError(
                    f"The searched key {key} has no effect: all its values train exactly alike. "
                    "Remove it from search.space, or give the base the part that it acts on."
                )

    def _trace(self, base: str, row: str, searched: Keys) -> Trace:
        settings, inputs = self._setup.settings(base, row, searched), self._setup.inputs[base]
        if (key := (base, settings.model_dump_json())) not in self._traces:
            self._traces[key] = trace(settings, inputs.dataset, inputs.splits.train)
        return self._traces[key]


def _no_effect(changes: Keys) -> str:
    if not changes:
        return "it changes no setting"
    return f"{' and '.join(f'{key}={value}' for key, value in changes.items())} has no effect there"
