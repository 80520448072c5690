"""A study together with its inputs, and how the record is told of both."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version

from sketchlab.config.load import place_of, within
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Keys, Precision, Settings
from sketchlab.config.study import Base, Search, Study
from sketchlab.data.source import label
from sketchlab.data.splits import seen_in_training
from sketchlab.errors import UserError
from sketchlab.preflight.checks import buildable_settings
from sketchlab.preflight.inputs import BaseInputs, prepare_inputs
from sketchlab.progress import say
from sketchlab.record import events
from sketchlab.storage import bare_uri

LIBRARIES = ("sketchlab", "torch", "torchvision", "timm", "numpy", "scipy", "pillow", "ray", "optuna", "mlflow")


@dataclass(frozen=True)
class Setup:
    study: Study
    spec: events.StudySpec  # the same study, as the record holds it
    data: Path | str | None
    inputs: dict[str, BaseInputs]
    # Known only once there is a cluster.
    precision: Precision | None = None  # what `auto` stands for
    allocation: events.Allocation = field(default_factory=events.Allocation)

    @property
    def own_code(self) -> list[Path]:
        return sorted({path for inputs in self.inputs.values() for path in inputs.own_code})

    def settings(
        self, base: str, row: str, searched: Keys, seed_offset: int = 0, phase: events.Phase = "ablation"
    ) -> Settings:
        keys = self.study.bases[base].keys_of(row, searched, searching=phase in ("search", "confirm"))
        keys["train.seed"] = (int(keys.get("train.seed", 0)) + seed_offset) % 2**31
        return resolve(keys).with_precision(self.precision)

    def settings_of(self, run: events.Proposed) -> Settings:
        """From the study, not the record: a worker's batch, for one, may have changed with the number of workers."""
        return self.settings(run.base, run.variant, run.searched, run.seed_offset, run.phase)

    def proposal(
        self, base: str, row: str, phase: events.Phase, number: int, searched: Keys, seed_offset: int = 0
    ) -> events.Proposed:
        settings = self.settings(base, row, searched, seed_offset, phase)
        labels = {"base": base, "variant": row, "phase": phase, "number": number, "seed_offset": seed_offset}
        return self.inputs[base].proposal(settings, self.allocation.workers, searched=searched, **labels)

    def declaration(self) -> events.Declared:
        return declaration(self.spec, self.data, self.inputs, self.allocation, self.precision or "float32")


def set_up(study: Study, data: Path | str | None, need_weights: bool = True) -> Setup:
    """Decodes the data and fetches pretrained weights, or says why it cannot. A plan can do without the weights."""
    inputs = {}
    for name, base in study.bases.items():
        with within(place_of(study, name)):
            inputs[name] = prepare_inputs(buildable_settings(base), study.objective, data, test=True)
    announce(inputs, data, need_weights)
    return Setup(study, spec_of(study), data, inputs)


def announce(inputs: Mapping[str, BaseInputs], data: Path | str | None, need_weights: bool = True) -> None:
    """Says how the data was read, or which pretrained weights are missing."""
    if need_weights and (missing := [why for each in inputs.values() for why in each.missing_weights.values()]):
        raise UserError("\n".join(dict.fromkeys(missing)))
    if data is None:
        say("No --data was given, so this uses the built-in cartoon faces.")
    for note in dict.fromkeys(note for each in inputs.values() for note in each.dataset.notes):
        say(note)


def declaration(
    spec: events.StudySpec,
    data: Path | str | None,
    inputs: Mapping[str, BaseInputs],
    allocation: events.Allocation,
    precision: Precision,
) -> events.Declared:
    tests = {base: (each.dataset, each.splits.test) for base, each in inputs.items()}
    sets = {base: [dataset.sets[row] for row in rows] for base, (dataset, rows) in tests.items()}
    lower = {name for each in inputs.values() for name, metric in each.metrics.items() if metric.lower_is_better}
    return events.Declared(
        study=spec.model_copy(update={"lower_is_better": sorted(lower)}),
        data=label(data) if data else events.BUILT_IN,
        pairs={base: {name: len(rows) for name, rows in vars(each.splits).items()} for base, each in inputs.items()},
        test_sets={base: dataset.digest(rows, masks=False) for base, (dataset, rows) in tests.items()},
        test_masks={base: dataset.digest(rows, True) for base, (dataset, rows) in tests.items() if dataset.has_masks},
        test_pair_sets={base: names if len(set(names)) > 1 else [] for base, names in sets.items()},
        seen_in_training={base: len(seen_in_training(each.dataset)) for base, each in inputs.items()},
        allocation=allocation,
        precision=precision,
        versions={"python": python_version(), **dict(_versions())},
        arguments=[bare_uri(argument) for argument in [Path(sys.argv[0]).name, *sys.argv[1:]]],
    )


def spec_of(study: Study) -> events.StudySpec:
    spec = events.StudySpec(
        name=study.name,
        objective=study.objective,
        bases={name: _base_spec(base) for name, base in study.bases.items()},
        gpu_hours=study.budget.gpu_hours,
        upload_faces=study.upload_faces,
        document=study.model_dump(mode="json"),
    )
    return events.StudySpec.model_validate_json(spec.model_dump_json())  # so that it equals its recorded self


def _base_spec(base: Base) -> events.BaseSpec:
    questions = base.questions
    return events.BaseSpec(
        rows=questions.rows,
        searches={row: _search_spec(search) for row in base.rows if (search := base.search_of(row))},
        comparisons=[events.Comparison.model_validate(vars(question)) for question in questions.comparisons],
        sweeps=questions.sweeps,
        min_seeds=base.seeds.min,
        max_seeds=base.seeds.max,
        margin=base.ablation.margin if base.ablation else None,
        published=base.ablation.model_dump()["published"] if base.ablation else {},
    )


def _search_spec(search: Search) -> events.SearchSpec:
    space = {
        key: events.DimensionSpec(
            kind="choice" if each.choice else "log" if each.log else "range", values=list(each.extremes), when=each.when
        )
        for key, each in search.space.items()
    }
    return events.SearchSpec(
        trials=search.trials,
        space=space,
        scale=search.scale,
        confirm_top=search.confirm.top,
        confirm_seeds=search.confirm.seeds,
        early_stopping=search.early_stopping,
    )


def _versions() -> Iterator[tuple[str, str]]:
    for library in LIBRARIES:
        try:
            yield library, version(library)
        except PackageNotFoundError:  # `train` needs neither Ray nor MLflow
            continue
