"""The checks that need a model or the data. They find a mistake before training, and not hours later on a worker."""

import math
import traceback
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch

from sketchlab.config.generators import outline
from sketchlab.config.load import alternatives, place_of, possible_settings, within
from sketchlab.config.plugins import references
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import BASE, Base
from sketchlab.data.dataset import Dataset, source_and_target
from sketchlab.errors import UserError, counted, some
from sketchlab.hardware import seeded
from sketchlab.images import resize, size_of, size_text
from sketchlab.inference.predictor import Predictor
from sketchlab.metrics import ALWAYS_SCORED, LEAST_PART, Metric
from sketchlab.metrics.planes import require_min_side
from sketchlab.metrics.scorer import Scorer, summarise
from sketchlab.preflight.trial_step import Trace, trace
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.evaluation import Evaluator
from sketchlab.training.timing import StepTimer

if TYPE_CHECKING:  # it imports this module
    from sketchlab.preflight.setup import Setup

PAIRS = 2


def buildable_settings(base: Base) -> list[Settings]:
    """The settings that this base's runs may get. Each generator is built, so its constructor checks its arguments."""
    possible = list(possible_settings(base))
    for place, settings in possible:
        with within(place):
            outline(settings)
    return [settings for _, settings in possible]


def try_own_code(settings: Settings, dataset: Dataset) -> None:
    """Takes a step of each kind that training will take, and scores two training pairs."""
    own = [*references(settings), *settings.eval.own_metrics.values()]
    if not own:
        return
    mixed = settings.train.precision != "float32"  # on the workers' hardware, `auto` may be bfloat16
    quick = (
        settings.changed("train", batch=min(settings.train.batch, PAIRS), precision="float32")
        .changed("loss", perceptual=0)
        .changed("eval", metrics=tuple(settings.eval.own_metrics.values()), gain=ALWAYS_SCORED)
    )
    cpu, attempt = torch.device("cpu"), "Mend that, or choose a data.size that the model takes."
    try:
        with seeded(0):
            timer = StepTimer(quick, cpu)
            timer.take_step()
            evaluator = Evaluator(dataset, "val", dataset.rows("train")[:PAIRS], quick, ProcessGroup(cpu))
            found, _ = evaluator.evaluate(Predictor(quick, timer.gan.kept([timer.batch()]), 0))
            if quick.train.batch > 1:
                attempt = "An epoch's last step may hold a single pair, so it must train on one."
                StepTimer(quick.changed("train", batch=1), cpu).take_step()
            if mixed:
                attempt = "It fails only in mixed precision. Mend that, or set train.precision=float32."
                StepTimer(quick.changed("train", precision="bfloat16"), cpu).take_step()
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        modules = tuple(name.partition(":")[0].replace(".", "/") for name in own)
        frame = next((f for f in reversed(frames) if any(module in f.filename for module in modules)), None)
        way_out = (
            f"It arose in {frame.filename}, line {frame.lineno}. {attempt}"
            if frame
            else "A generator and a loss term must each return one tensor, and a metric one number."
        )
        step = f"A trial step with {', '.join(own)} failed at {size_text(settings.data.size)}"
        raise UserError(f"{step}: {type(error).__name__}: {error}\n{way_out}") from error
    for name, reference in settings.eval.own_metrics.items():
        if math.isnan(found.scores[name]) and math.isnan(found.untouched[name]):
            raise UserError(f"{reference} gives NaN for both a drawing and the untouched input. It must give a number.")
        if name in settings.eval.gain and found.untouched[name] <= LEAST_PART:
            raise UserError(
                f"{reference} gives {found.untouched[name]:.3g} for the untouched input, but gain takes ratios, "
                f"which need scores above {LEAST_PART}. Scale or shift it, or take it out of eval.gain."
            )


def check_scorable(
    objective: Metric, settings: Settings, dataset: Dataset, splits: Mapping[str, Sequence[int]]
) -> None:
    """Refuses an objective that no drawing could score on these pairs, since every run would be trained for nothing."""
    for split, rows in splits.items():
        for row in rows if settings.eval.size is None else ():
            require_min_side(dataset.photo(row), f"The {split} pair {dataset.names[row]}")
        if 0 < len(rows) < objective.fewest_pairs:
            raise UserError(
                f"The objective is {objective.name}, which needs {objective.fewest_pairs} pairs, and the {split} split "
                f"has {counted(len(rows), 'pair')}. {'Add test pairs' if split == 'test' else 'Raise data.val'}, "
                "or choose another objective."
            )
        if objective.function and rows:
            samples = [rows] if objective.over_set else [[row] for row in rows]
            if failing := [
                row for each in samples if not _has_score(objective, settings, dataset, each) for row in each
            ]:
                raise UserError(
                    f"The objective {settings.eval.own_metrics[objective.name]} gives no number for the {split} pairs "
                    f"{some([dataset.names[row] for row in failing])}, even when the reference is the drawing. "
                    "Mend the metric, or remove these pairs."
                )


def _has_score(metric: Metric, settings: Settings, dataset: Dataset, rows: Sequence[int]) -> bool:
    """Whether the user's metric gives a number for the untouched inputs, or else for the references themselves."""
    scorer = Scorer([metric])
    source, target = source_and_target(dataset.photo, dataset.sketch, settings.data.direction)
    references = [resize(image, settings.eval.size or size_of(image)) for image in map(target, rows)]
    try:
        measured = (scorer.measure(zip(references, map(read, rows), strict=True)) for read in (source, target))
        return any(math.isfinite(summarise(each, scorer.metrics)[metric.name]) for each in measured)
    except Exception as error:  # the user's code may raise anything
        names = some([dataset.names[row] for row in rows])
        raise UserError(
            f"The objective {settings.eval.own_metrics[metric.name]} failed on {names} "
            f"({type(error).__name__}: {error}). Mend the metric, or remove those pairs."
        ) from error


class SwitchChecker:
    """Refuses a comparison between rows that would train exactly alike, and a searched key that changes nothing.

    No list of rules could know that a loss is L1 in disguise, so each setting is tried in one real step.
    """

    def __init__(self, setup: "Setup") -> None:
        self._setup = setup
        self._traces: dict[tuple[str, str], Trace] = {}

    def refuse_those_without_effect(self) -> None:
        for name, base in self._setup.study.bases.items():
            with within(place_of(self._setup.study, name)):
                self._check_search(name)
                for question in base.questions.comparisons:
                    # A variant that equals the base as declared may still differ from a search's winner.
                    if all(self._cancels(name, question.weights, keys) for keys in alternatives(base)):
                        against = "the base" if question.against == BASE else repr(question.against)
                        raise UserError(
                            f"The {question.kind} {question.name!r} trains exactly like {against}: "
                            f"{_no_effect(question.changes)}. Remove it, or give the base the part that it acts on."
                        )

    def alike(self, base: str, one: tuple[str, Keys], other: tuple[str, Keys]) -> bool:
        """Whether two rows, each with its searched values, would train exactly alike."""
        return self._trace(base, *one).matches(self._trace(base, *other))

    def _cancels(self, base: str, weights: Mapping[str, float], searched: Keys) -> bool:
        """Whether the weighted sum must be 0, since the rows that it adds train like those that it subtracts."""
        return not any(
            sum(weight for other, weight in weights.items() if self.alike(base, (row, searched), (other, searched)))
            for row in weights
        )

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
