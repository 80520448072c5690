"""A study together with its data, checked so that its runs can start."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version

from sketchlab.config.check import alternatives, place_of, within
from sketchlab.config.generators import needs_masks, outline
from sketchlab.config.imports import Sources, sources_of
from sketchlab.config.own_code import top_of
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Keys, Precision, Settings
from sketchlab.config.study import Base, Study
from sketchlab.config.terms import references
from sketchlab.data.dataset import Dataset, prepare
from sketchlab.data.source import label
from sketchlab.data.splits import Splits, seen_in_training, split
from sketchlab.errors import UserError
from sketchlab.preflight.checks import check_scorable, try_own_code
from sketchlab.preflight.code import SCORING_VERSION, TRAINING_VERSION, code_identity
from sketchlab.progress import say
from sketchlab.record.events import BUILT_IN, Allocation, Declared, Phase
from sketchlab.storage import Folder, bare_uri
from sketchlab.training.assets import Assets
from sketchlab.training.perceptual import perceptual_loss, perceptual_weights
from sketchlab.weights import SUPPLIED, Weights

LIBRARIES = ("sketchlab", "torch", "torchvision", "timm", "numpy", "scipy", "pillow", "ray", "optuna", "mlflow")


@dataclass(frozen=True)
class BaseInputs:
    """What all runs of one base stand on."""

    dataset: Dataset
    splits: Splits
    fid_network: str | None
    weights: dict[str, Weights]  # pretrained, by the name that the settings use
    missing_weights: dict[str, str]  # why those for "fid" or "perceptual" cannot be had
    own_code: set[Path]  # the user's packages and modules

    @property
    def test_pair_sets(self) -> list[str]:
        sets = [self.dataset.sets[row] for row in self.splits.test]
        return sets if len(set(sets)) > 1 else []

    def assets(self, shared_folder: Folder | None = None) -> Assets:
        return Assets.of(self.dataset, self.weights, shared_folder)


@dataclass(frozen=True)
class Setup:
    study: Study
    data: Path | str | None
    inputs: dict[str, BaseInputs]
    # Known only once there is a cluster.
    precision: Precision | None = None  # what `auto` stands for
    allocation: Allocation = field(default_factory=Allocation)

    @property
    def own_code(self) -> list[Path]:
        return sorted({path for inputs in self.inputs.values() for path in inputs.own_code})

    def settings(
        self, base: str, row: str, searched: Keys, seed_offset: int = 0, phase: Phase = "ablation"
    ) -> Settings:
        keys = self.study.bases[base].keys_of(row, searched, searching=phase in ("search", "confirm"))
        keys["train.seed"] = (int(keys.get("train.seed", 0)) + seed_offset) % 2**31
        return resolve(keys).with_precision(self.precision)

    def sources(self, settings: Settings) -> Sources:
        return sources_of([*references(settings), *settings.eval.own_metrics.values()])

    def identity(self, base: str, settings: Settings) -> Keys:
        """All that decides a run's weights and validation scores. Work is reused only if this is the same."""
        inputs, masks = self.inputs[base], needs_masks(settings)
        keys = settings.dotted()
        for key in ("train.batch", "train.cuda_graph", "train.checkpoint_seconds", "data.mask_layout"):
            del keys[key]  # the batch counts below, and the data's digest covers layouts
        if perceptual := settings.loss.perceptual and inputs.weights.get(settings.loss.perceptual_network):
            keys["loss.perceptual_network"] = perceptual.label
        return keys | {
            "eval.fid_network": inputs.fid_network,
            "objective": self.study.objective,
            "workers x batch": self.allocation.workers * settings.train.batch,
            "training pairs": inputs.dataset.digest(inputs.splits.train, masks),
            "validation pairs": inputs.dataset.digest(inputs.splits.val, masks),
            "training code": code_identity(TRAINING_VERSION, references(settings)),
            "scoring code": code_identity(SCORING_VERSION, settings.eval.own_metrics.values()),
        }

    def declaration(self) -> Declared:
        return Declared(
            study=self.study,
            data=label(self.data) if self.data else BUILT_IN,
            pairs={
                base: {name: len(rows) for name, rows in vars(inputs.splits).items()}
                for base, inputs in self.inputs.items()
            },
            test_sets={base: g.dataset.digest(g.splits.test, masks=False) for base, g in self.inputs.items()},
            test_masks={
                base: g.dataset.digest(g.splits.test, masks=True)
                for base, g in self.inputs.items()
                if g.dataset.has_masks
            },
            test_pair_sets={base: g.test_pair_sets for base, g in self.inputs.items()},
            seen_in_training={base: len(seen_in_training(g.dataset)) for base, g in self.inputs.items()},
            allocation=self.allocation,
            precision=self.precision or "float32",
            versions={"python": python_version(), **dict(_versions())},
            arguments=[bare_uri(argument) for argument in [Path(sys.argv[0]).name, *sys.argv[1:]]],
        )


def set_up(study: Study, data: Path | str | None, test: bool = True, need_weights: bool = True) -> Setup:
    """Decodes the data and fetches pretrained weights, or says why it cannot. A plan can do without the weights."""
    SUPPLIED.clear()  # what an earlier run in this process was given may have changed since
    inputs = {}
    for name, base in study.bases.items():
        with within(place_of(study, name)):
            inputs[name] = _inputs(base, study.objective, data, test)
            if need_weights and inputs[name].missing_weights:
                raise UserError("\n".join(inputs[name].missing_weights.values()))
    if data is None:
        say("No --data was given, so this uses the built-in cartoon faces.")
    for note in dict.fromkeys(note for inputs in inputs.values() for note in inputs.dataset.notes):
        say(note)
    return Setup(study, data, inputs)


def _inputs(base: Base, objective: str, data: Path | str | None, test: bool) -> BaseInputs:
    possible = [
        resolve(base.keys_of(row, searched, searching))
        for row in base.rows
        for searched in alternatives(base, row)
        for searching in ((False, True) if base.search_scale else (False,))
    ]
    settings = possible[0]
    masked = next(filter(needs_masks, possible), None)
    dataset = prepare(data, settings.data.mask_layout, masks=masked is not None, sets=settings.data.sets)
    where = label(data) if data else BUILT_IN
    if masked and not dataset.has_masks:
        part = masked.model.name if outline(masked).reads_masks else "The compositional loss"
        raise UserError(
            f"{part} needs masks of the face's components, and {where} has none. "
            "Make them with `sketchlab masks` on its photos, or use a model that needs none: model.name=panet or cgan."
        )
    splits = split(dataset, settings.data.val)
    if test and not splits.test:
        raise UserError(f"{where} has no test pairs, on which results are scored. Add a test folder beside train.")

    for each in {each.model_dump_json(include={"model", "loss", "data"}): each for each in possible}.values():
        try_own_code(each, dataset)
    check_scorable(objective, settings, dataset, {"validation": splits.val, "test": splits.test if test else ()})
    named = {name for each in possible for name in (*references(each), *each.eval.own_metrics.values())}
    own_code = {top for module in sources_of(named) if (top := top_of(module))}
    weights, missing = _fetch_weights(possible)
    fid_network = settings.eval.fid_network if "fid" in settings.eval.metrics else None
    if fid_network in weights:
        fid_network = weights[fid_network].label
    return BaseInputs(dataset, splits, fid_network, weights, missing, own_code)


def _fetch_weights(possible: list[Settings]) -> tuple[dict[str, Weights], dict[str, str]]:
    """Each network is also loaded once, since a file can be there and be the wrong one."""
    weights, missing = {}, {}
    if "fid" in (scoring := possible[0].eval).metrics:
        from sketchlab.metrics.networks import load_network, locate_network  # timm takes seconds to import

        try:
            load_network(scoring.fid_network, "cpu")
            weights[scoring.fid_network] = locate_network(scoring.fid_network)
        except UserError as error:
            missing["fid"] = str(error)
    try:
        for loss in {each.loss.model_dump_json(): each.loss for each in possible if each.loss.perceptual}.values():
            perceptual_loss(loss)
            weights[loss.perceptual_network] = perceptual_weights(loss)
    except UserError as error:
        missing["perceptual"] = str(error)
    return weights, missing


def _versions() -> Iterator[tuple[str, str]]:
    for library in LIBRARIES:
        try:
            yield library, version(library)
        except PackageNotFoundError:  # `train` needs neither Ray nor MLflow
            continue
