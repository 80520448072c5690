"""A first study for the user's own data, which `sketchlab init` writes."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePosixPath

from sketchlab.config.generators import family, inheritance_of, needs_masks, option_types
from sketchlab.config.load import load_study
from sketchlab.config.presets import FAMILIES
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Keys
from sketchlab.config.yaml_text import parse_yaml
from sketchlab.data.dataset import Dataset, prepare
from sketchlab.data.source import label
from sketchlab.errors import UserError
from sketchlab.images import Size, size_text
from sketchlab.metrics import VGG, vgg
from sketchlab.metrics.networks import CANONICAL, FILENAME, load_network
from sketchlab.preflight.checks import SwitchChecker
from sketchlab.preflight.setup import set_up
from sketchlab.progress import console, say
from sketchlab.storage import cache_folder

LONG_SIDE, SHORTEST_SIDE = 64, 32
SIDE_STEP = 16  # so that a model of the user's can halve an image four times
FULL_SIZE = (256, 256)  # for a model of the user's that fails on small images
PAIRS_SEEN, MOST_EPOCHS = 400, 12  # a run trains on about this many pairs, counted over its epochs
MOST_VARIANTS = 2
FEWEST_FOR_VALIDATION = 6
MOST_FOR_FID = 300  # test pairs; with more, scoring would take longer than training
SMALL_FID_NETWORK = "timm/resnet18.a1_in1k"

_UNET_VARIANTS: dict[str, Keys] = {"no masks": {"model.inputs": "image"}, "no compositional loss": {"loss.pixel": "l1"}}
VARIANTS: dict[str, dict[str, Keys]] = {
    "panet": {"no CAPM": {"model.regions": []}, "plain decoder": {"model.deformable": False}},
    "cagan": _UNET_VARIANTS,
    "scagan": _UNET_VARIANTS,
}
LOSS_VARIANT: dict[str, Keys] = {"L2 pixel loss": {"loss.pixel": "l2"}}


@dataclass(frozen=True, kw_only=True)
class FirstStudy:
    source: str  # where the data lies
    dataset: Dataset
    model: str
    size: Size
    variants: dict[str, Keys]
    mask_layout: str | None
    fid_network: str | None
    has_vgg: bool

    def text(self) -> str:
        counts = {split: len(self.dataset.rows(split)) for split in ("train", "val", "test")}
        pairs, size, usual = counts["train"], size_text(self.size), size_text(usual_size(self.dataset))
        epochs = max(1, min(MOST_EPOCHS, round(PAIRS_SEEN / pairs)))
        sets = sorted(set(self.dataset.sets))
        has_papers_width = family(self.model).has_presets and "width" in inheritance_of(self.model).arguments
        lines = [
            f"# A first study of {', '.join(f'{count} {split}' for split, count in counts.items() if count)} pairs, "
            f"mostly {usual}, {'with' if self.dataset.has_masks else 'without'} masks.",
            "# It is scaled down to end soon, so its scores show only that all works. Then raise the marked values.",
            f"name: {_as_yaml(self.name)}",
            "base:",
            f"  model.name: {self.model}",
            *(["  model.width: 8  # raise: 64 in the papers"] if has_papers_width else []),
            f"  train.epochs: {epochs}  # raise: 400 in PANet's paper",
            f"  train.batch: {max(1, min(16, pairs // PAIRS_SEEN))}",
            "  train.lr: 1e-3  # for so short a run; 2e-4 in the papers",
            f"  data.size: {size}  # raise: height x width of what the network sees",
            *(["  data.val: 0  # too few pairs to keep some for validation"] if pairs < FEWEST_FOR_VALIDATION else []),
            *([f"  data.mask_layout: {self.mask_layout}"] if self.mask_layout else []),
            *([f"  # data.sets: [{_as_yaml(sets[0])}]  # use only some of the {len(sets)} sets"] * (len(sets) > 1)),
            f"  eval.size: {size}  # remove, to score each image at its own size as papers do",
            f"  eval.every: {max(1, epochs // 3)}  # epochs between validations",
            *self._fid_lines(),
            *["  eval.gain: [scoot, ssim]  # remove, once LPIPS's network can be downloaded"] * (not self.has_vgg),
            "",
            "# To tune the base before the ablation:",
            "# search:",
            "#   trials: 20",
            "#   space:",
            "#     train.lr: {log: [5e-5, 2e-3]}",
            "",
            "ablation:",
            "  seeds: 3  # raise: {min: 5, max: 10} decides more rows",
            "  variants:  # a row of the table for each, beside the base",
            *(f"    {_as_yaml(name)}: {json.dumps(keys).replace(chr(34), '')}" for name, keys in self.variants.items()),
        ]
        return "\n".join(lines) + "\n"

    @property
    def name(self) -> str:
        stem = re.sub(r"\W+", "-", PurePosixPath(self.source).stem).strip("-")[:40] or "faces"
        return f"{stem}-{re.split('[.:]', self.model)[-1][:30]}".lower()

    def _fid_lines(self) -> list[str]:
        if self.fid_network == "canonical":
            return ["  eval.fid_network: canonical  # the network that papers use"]
        if self.fid_network:
            return [
                "  # This FID ranks runs, but cannot be compared with a paper's. For that, use `canonical`.",
                f"  eval.fid_network: {self.fid_network}",
            ]
        why = "no network for it could be loaded here" if fid_is_quick(self.dataset) else "it is slow on so many pairs"
        return [f"  eval.metrics: [scoot, fsim]  # FID is left out, as {why}. Remove this line to score it"]


def usual_size(dataset: Dataset) -> Size:
    return Counter(map(dataset.size, range(len(dataset)))).most_common(1)[0][0]


def small_size(dataset: Dataset) -> Size:
    """A small size with about the proportions that most of the images have."""
    usual = usual_size(dataset)
    scale = min(1, LONG_SIDE / max(usual))
    height, width = (max(SHORTEST_SIDE, SIDE_STEP * round(side * scale / SIDE_STEP)) for side in usual)
    return height, width


def fid_is_quick(dataset: Dataset) -> bool:
    return len(dataset.rows("test")) <= MOST_FOR_FID


def likely_variants(model: str) -> dict[str, Keys]:
    """For a built-in model, its paper's ablations. For the user's, one variant for each switch of its constructor."""
    if model in FAMILIES:
        return VARIANTS.get(model, {})
    defaults = {name: field.default for name, field in option_types(model).model_fields.items()}
    return {
        f"{'no' if default else 'with'} {name}": {f"model.{name}": not default}
        for name, default in defaults.items()
        if isinstance(default, bool)
    }


def _as_yaml(text: str) -> str:
    return text if re.fullmatch(r"[^\W\d][\w -]*", text) else json.dumps(text)


def first_study(source: str, model: str | None, mask_layout: str | None) -> FirstStudy:
    if model:
        _check_model(model)
    dataset = _read(source, model, mask_layout)
    for note in dataset.notes:
        say(note)
    study = FirstStudy(
        source=label(source),
        dataset=dataset,
        model=model or ("cagan" if dataset.has_masks else "panet"),
        size=small_size(dataset),
        variants=LOSS_VARIANT,
        mask_layout=mask_layout,
        fid_network=None,
        has_vgg=_has_vgg(),
    )
    if error := _error_in(study, source):
        study = replace(study, size=FULL_SIZE)
        if study.model in FAMILIES or _error_in(study, source):
            raise error
    likely = likely_variants(study.model).items()
    working = ((name, keys) for name, keys in likely if not _error_in(replace(study, variants={name: keys}), source))
    variants = dict(islice(working, MOST_VARIANTS)) or study.variants
    return replace(study, variants=variants, fid_network=_fid_network() if fid_is_quick(dataset) else None)


def _check_model(model: str) -> None:
    family(model)
    if required := [name for name, field in option_types(model).model_fields.items() if field.is_required()]:
        raise UserError(
            f"{model} has no default for its argument {required[0]}, so there is none to start from. Add one."
        )


def _read(source: str, model: str | None, mask_layout: str | None) -> Dataset:
    try:
        return prepare(source, mask_layout)
    except UserError as error:
        if mask_layout or (model and needs_masks(resolve({"model.name": model}))):
            raise
        dataset = prepare(source, masks=False)
        say(f"The masks are left out (--mask-layout may make them readable). With them, {error}")
        return dataset


def _error_in(study: FirstStudy, source: str) -> UserError | None:
    """The error with which `sketchlab run` would refuse this study, if any."""
    try:
        with console.capture():  # each try would repeat the notes on the data
            setup = set_up(load_study(parse_yaml(study.text(), "The study")), source)
            SwitchChecker(setup).refuse_those_without_effect()
    except UserError as error:
        return error
    return None


def _has_vgg() -> bool:
    with suppress(UserError):
        return bool(vgg.load_network(VGG, "cpu"))
    return False


def _fid_network() -> str | None:
    """The canonical network is large, so it is chosen only if it has been downloaded already."""
    downloaded = [CANONICAL] if (cache_folder() / "weights" / FILENAME).is_file() else []
    for network in (*downloaded, SMALL_FID_NETWORK):
        with suppress(UserError):
            load_network(network, "cpu")
            return network
    return None
