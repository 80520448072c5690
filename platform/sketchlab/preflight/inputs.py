"""The data, pretrained weights and code that some runs need, checked so that they can start."""

from dataclasses import dataclass, field
from pathlib import Path

from sketchlab.config.generators import needs_masks, outline
from sketchlab.config.imports import sources_of, top_of
from sketchlab.config.plugins import metrics_of, objective_of, references
from sketchlab.config.settings import Keys, Settings
from sketchlab.data.dataset import Dataset, prepare
from sketchlab.data.source import label
from sketchlab.data.splits import Splits, split
from sketchlab.errors import UserError
from sketchlab.metrics import GAIN, Metric
from sketchlab.metrics.scorer import network_module
from sketchlab.preflight.checks import check_scorable, try_own_code
from sketchlab.preflight.reachable import reachable_definitions
from sketchlab.preflight.trial_step import PLAINLY_DIFFERENT, probe, same_result
from sketchlab.record.events import BUILT_IN, Probe, Proposed
from sketchlab.record.keys import TRAINING_VERSION, digest, objective_parts, score_key, training_key
from sketchlab.storage import Folder
from sketchlab.training.assets import Assets
from sketchlab.training.losses import perceptual_loss, perceptual_weights
from sketchlab.weights import SUPPLIED, Weights

WITHOUT_VGG = " Or do without LPIPS and DISTS: eval.gain=scoot,ssim needs no network, but is easier to fool."


@dataclass(frozen=True)
class BaseInputs:
    """What all runs of one base share."""

    dataset: Dataset
    splits: Splits
    metrics: dict[str, Metric]
    objective: Metric
    weights: dict[str, Weights]  # pretrained, by the name that the settings use
    missing_weights: dict[str, str]  # why some cannot be had, by the setting that names them
    own_code: set[Path]  # the user's packages and modules
    _digests: dict[bool, Keys] = field(default_factory=dict)
    _probes: dict[str, Probe] = field(default_factory=dict)

    def assets(self, shared_folder: Folder | None = None) -> Assets:
        return Assets.of(self.dataset, self.weights, shared_folder)

    def proposal(self, settings: Settings, workers: int, **labels: object) -> Proposed:
        """A run with these settings, with its keys. It has no id or probe yet."""
        facts, own = self.facts(settings, workers), settings.eval.own_metrics
        versions = {name: metric.version for name, metric in (self.metrics | {GAIN.name: GAIN}).items()}
        choosing = [own[metric.name] for metric in self._own_choosers(settings)]
        return Proposed.model_validate(
            labels
            | {
                "run": "",
                "settings": settings.dotted(),
                "objective": self.objective.name,
                "lower_is_better": self.objective.lower_is_better,
                "training_key": training_key(facts, versions | {"training": TRAINING_VERSION}),
                "code": _definitions([*references(settings), *choosing]),
                "score_keys": {
                    name: score_key(name, digest(_definitions([own[name]])) if name in own else version, facts)
                    for name, version in versions.items()
                },
            }
        )

    def facts(self, settings: Settings, workers: int) -> Keys:
        """The settings and all else that a key is made from. A file of weights is named by its content."""
        if (masks := needs_masks(settings)) not in self._digests:
            rows = {"training pairs": self.splits.train, "validation pairs": self.splits.val}
            self._digests[masks] = {name: self.dataset.digest(each, masks) for name, each in rows.items()}
        facts = settings.dotted() | self._digests[masks]
        for key in [
            "eval.fid_network",
            "eval.vgg_network",
            *(["loss.perceptual_network"] if settings.loss.perceptual else []),
        ]:
            if facts[key] in self.weights:
                facts[key] = self.weights[facts[key]].label
        facts |= {"objective": self.objective.name, "objective's lower_is_better": self.objective.lower_is_better}
        return facts | {"workers x batch": workers * settings.train.batch}

    def probe(self, settings: Settings) -> Probe:
        """The same for every seed of some settings."""
        settings = settings.changed("train", seed=0, batch=1)
        if (key := settings.model_dump_json()) not in self._probes:
            self._probes[key] = probe(settings, self.dataset, self.splits.train, self._own_choosers(settings))
        return self._probes[key]

    def _own_choosers(self, settings: Settings) -> list[Metric]:
        """The user's metrics in the objective. They choose the checkpoint, and so decide the weights too."""
        parts = objective_parts(self.objective.name, settings.eval.gain) if settings.data.val else []
        return [self.metrics[name] for name in parts if name in settings.eval.own_metrics]

    def has_drifted(self, run: Proposed, settings: Settings) -> bool:
        """Whether unedited code now takes a plainly different step, as after a change to a file that it reads."""
        if run.probe is None or same_result(run.probe, now := self.probe(settings), PLAINLY_DIFFERENT):
            return False
        self._probes.clear()
        return same_result(now, self.probe(settings))  # if its steps never repeat, they show nothing


def prepare_inputs(possible: list[Settings], objective: str, data: Path | str | None, test: bool) -> BaseInputs:
    """`possible` has the settings that the runs may get. They all agree on the data and on how it is scored."""
    SUPPLIED.clear()  # what an earlier run in this process was given may have changed since
    settings = possible[0]
    metric = objective_of(settings, objective)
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
    for part in objective_parts(objective, settings.eval.gain):
        scored = {"validation": splits.val, "test": splits.test if test else ()}
        check_scorable(objective_of(settings, part), settings, dataset, scored)
    named = {name for each in possible for name in (*references(each), *each.eval.own_metrics.values())}
    own_code = {top for module in sources_of(named) if (top := top_of(module))}
    return BaseInputs(dataset, splits, metrics_of(settings), metric, *_fetch_weights(possible), own_code)


def _definitions(references: list[str]) -> dict[str, str]:
    return reachable_definitions(sources_of(references), references) if references else {}


def _fetch_weights(possible: list[Settings]) -> tuple[dict[str, Weights], dict[str, str]]:
    """Each network is also loaded once, since a file can be there and be the wrong one."""
    weights, missing = {}, {}
    for setting in dict.fromkeys(metric.network for metric in metrics_of(possible[0]).values() if metric.network):
        source = getattr(possible[0].eval, setting)
        try:
            network_module(setting).load_network(source, "cpu")
            weights[source] = network_module(setting).locate_network(source)
        except UserError as error:
            missing[str(setting)] = str(error) + WITHOUT_VGG * (setting == "vgg_network")
    try:
        for loss in {each.loss.model_dump_json(): each.loss for each in possible if each.loss.perceptual}.values():
            perceptual_loss(loss)
            weights[loss.perceptual_network] = perceptual_weights(loss)
    except UserError as error:
        missing["perceptual_network"] = str(error)
    return weights, missing
