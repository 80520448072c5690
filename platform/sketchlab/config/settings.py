"""Every setting of a run. The defaults that differ between models are in `presets`."""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WrapValidator,
    field_validator,
    model_validator,
)

from sketchlab.config.values import as_text, as_value, read
from sketchlab.errors import suggest
from sketchlab.metrics import ALWAYS_SCORED, GAIN, GAIN_PARTS, METRICS, VGG, in_order

Keys = dict[str, Any]  # settings by dotted key, such as {"model.width": 16}
Precision = Literal["float32", "bfloat16"]

SMALLEST_SIDE, LARGEST_SIDE = 16, 4096  # Scoot is not defined below 16 pixels


def parse_size(value: object) -> tuple[int, int]:
    sides = re.fullmatch(r"[\[(\s]*(\d+)\s*(?:[x×X,]\s*(\d+))?[\])\s]*", str(as_value(value)))
    if not sides:
        raise ValueError("write HEIGHTxWIDTH, as in 256x256")
    size = int(sides[1]), int(sides[2] or sides[1])
    if min(size) < SMALLEST_SIDE or max(size) > LARGEST_SIDE:
        raise ValueError(f"each side must be from {SMALLEST_SIDE} to {LARGEST_SIDE} pixels")
    return size


def _as_list(value: object) -> object:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else as_text(value)


def metric_name(metric: str) -> str:
    return re.split("[:.]", metric)[-1].lower()


def _check_metrics(metrics: tuple[str, ...]) -> tuple[str, ...]:
    taken = [*METRICS, GAIN.name]
    for metric in metrics:
        if ":" in metric:
            if metric_name(metric) in taken:
                raise ValueError(f"two metrics would be called {metric_name(metric)}; rename {metric}")
            taken.append(metric_name(metric))
        elif metric.lower() not in METRICS:
            raise ValueError(f"there is no metric {metric}. {suggest(metric, METRICS)}")
    return tuple(metric if ":" in metric else metric.lower() for metric in metrics)


def _names_in_order(metrics: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(in_order(map(metric_name, metrics)))


def _auto_or_decay(given: object, validate: Callable[[object], object]) -> object:
    try:
        return validate(given)
    except ValidationError:
        raise ValueError("it should be auto, or a number from 0 to less than 1") from None


Size = Annotated[tuple[int, int], BeforeValidator(parse_size), PlainSerializer(lambda size: f"{size[0]}x{size[1]}")]
CommaSeparated = BeforeValidator(_as_list)


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True, use_attribute_docstrings=True
    )
    # Whether the items of a list or mapping are read here. Otherwise the nested section or setting reads them later.
    looks_inside: ClassVar[bool] = False

    @field_validator("*", mode="wrap")
    @classmethod
    def _read(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        return read(given, validate, cls.looks_inside)


class Arguments(Section):
    """The arguments of a generator or loss term."""

    looks_inside = True


class OpenSection(Section):
    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> Keys:
        return self.model_extra or {}


class ModelSettings(OpenSection):
    """Further keys are the arguments of the generator's constructor."""

    name: str = "panet"
    """`panet`, `cagan`, `scagan`, `cgan`, or your own `nn.Module` as `package.module:Class`."""
    preset: Literal["paper", "released"] = "paper"
    """A bundle of defaults: a built-in model or its subclass as in the paper, or as in its authors' code."""
    width: int = Field(64, ge=1, le=512)
    """Channels in the first layer of generator and discriminator."""
    stages: int = Field(1, ge=1, le=4)
    """Generators in a row, each with its own discriminator. 2 is SCA-GAN's stacking."""
    discriminator: Literal["patch70", "shallow"] = "patch70"
    """PatchGAN-70, or the released CA-GAN's three layers."""
    init: Literal["normal", "own"] = "normal"
    """Draw the generator's weights from N(0, 0.02), as both papers do, or keep those that its constructor gave it."""


class LossSettings(OpenSection):
    """Further keys are the arguments of `loss.own`."""

    adversarial: Literal["bce", "least_squares"] = "bce"
    """The adversarial loss, whose weight is 1."""
    pixel: Literal["l1", "l2", "compositional"] = "l1"
    """The pixel loss. `compositional` needs masks."""
    lambda_: float = Field(10, ge=0, alias="lambda")
    """λ, the weight of the pixel loss."""
    alpha: float = Field(0.7, ge=0, le=1)
    """α, the components' share of the compositional loss."""
    balanced: bool = True
    """Whether the compositional loss weighs each component by the inverse of its area (γ)."""
    ssim: float = Field(0, ge=0)
    """The weight of 1 − SSIM."""
    perceptual: float = Field(0, ge=0)
    """The weight of the perceptual loss."""
    perceptual_network: str = "timm/vgg19_bn.tv_in1k"
    """The perceptual loss's network: a timm model's hub name or folder."""
    perceptual_layers: Annotated[tuple[str, ...], CommaSeparated] = Field(
        ("relu1_1", "relu3_4", "relu4_1"), min_length=1
    )
    """The layers that the perceptual loss compares: names like `relu1_1` for a VGG, and else names of modules."""
    own: str | None = None
    """A term of your own, as `package.module:name`: a function or module of (fake, real)."""
    own_weight: float = Field(1, ge=0)
    """The weight of `loss.own`."""


class TrainSettings(Section):
    lr: float = Field(2e-4, gt=0)
    """Adam's learning rate."""
    lr_d: float | None = Field(None, gt=0)
    """The discriminator's learning rate, if it is not `train.lr`."""
    epochs: int = Field(400, ge=1, le=1_000_000)
    """Passes over the training pairs."""
    decay: float = Field(1, gt=0, le=1)
    """The factor on both learning rates for the last part of training."""
    decay_after: float = Field(0.5, ge=0, le=1)
    """The share of the epochs after which `train.decay` applies."""
    batch: int = Field(1, ge=1, le=4096)
    """Pairs in a step, for each worker."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides the initial weights, the order of pairs, augmentation and dropout."""
    ema: Annotated[Literal["auto"] | Annotated[float, Field(ge=0, lt=1)], WrapValidator(_auto_or_decay)] = "auto"
    """How the scored and kept weights are averaged: over a share of the run (`auto`), with this decay, or not (0)."""
    diffaugment: bool = False
    """Differentiable augmentation of what the discriminator sees."""
    precision: Literal["auto", Precision] = "auto"
    """`auto` is bfloat16 on hardware where that is faster. It is decided once for a study."""
    cuda_graph: bool = False
    """Whether a one-worker run on a GPU replays its step as a CUDA graph. Run `make gpu-check` on your card first."""
    checkpoint_seconds: float | None = Field(None, ge=0)
    """Seconds between checkpoints, saved at an epoch's end. By default 120, or 50 times the last save if longer."""


class DataSettings(Section):
    size: Size = (256, 256)
    """Height x width of what the network sees."""
    fit: Literal["resize", "pad"] = "resize"
    """Stretch an image to that size, or centre it there, shrinking it only if it does not fit."""
    val: float = Field(0.15, ge=0, lt=1)
    """The share of training pairs kept for validation. With 0, the last epoch is kept."""
    direction: Literal["photo-to-sketch", "sketch-to-photo"] = "photo-to-sketch"
    """Which image of a pair is the input, and which is drawn."""
    flip: bool = False
    """Mirror half of the training pairs."""
    shift: float = Field(0, ge=0, lt=0.5)
    """Move each training pair by up to this share of its side."""
    masks: Literal["soft", "hard"] = "soft"
    """`hard` gives each pixel wholly to its likeliest component."""
    mask_layout: Literal["helen11", "cagan19", "bisenet19"] | None = None
    """How the mask files number their classes, if not as our eight components."""
    sets: Annotated[tuple[str, ...], CommaSeparated] = ()
    """If the data pools several sets, or has FS2K's styles, only these are used."""

    @property
    def channels(self) -> tuple[int, int]:
        """The channel counts of the input and the output."""
        return (3, 1) if self.direction == "photo-to-sketch" else (1, 3)


class EvalSettings(Section):
    metrics: Annotated[tuple[str, ...], CommaSeparated, AfterValidator(_check_metrics)] = Field(
        ("scoot", "fsim", "fid"),
        description=f"Any of `{'`, `'.join(METRICS)}`, and your own as `package.module:name`. "
        f"`{'`, `'.join(ALWAYS_SCORED)}` and the parts of `eval.gain` are always scored.",
    )
    gain: Annotated[tuple[str, ...], CommaSeparated, AfterValidator(_names_in_order)] = Field(GAIN_PARTS, min_length=1)
    """The metrics whose geometric mean is `gain`, each relative to the untouched input's. Yours go by their names."""
    fid_network: str = "canonical"
    """`canonical`, a timm model's hub name, or a local weights file."""
    vgg_network: str = VGG
    """The VGG-16 of LPIPS and DISTS: this hub name, or a folder with a copy of it."""
    every: int = Field(10, ge=1)
    """Epochs between validations. The last epoch is always validated."""
    size: Size | None = None
    """Height x width at which images are scored. By default, each reference's own."""

    @model_validator(mode="after")
    def _check_gain(self) -> Self:
        known = [*METRICS, *self.own_metrics]
        if unknown := [name for name in self.gain if name not in known]:
            raise ValueError(f"eval.gain names {unknown[0]}, which is no metric. {suggest(unknown[0], known)}")
        return self

    @property
    def own_metrics(self) -> dict[str, str]:
        """The `module:name` of each of the user's metrics, by the name under which it is reported."""
        return {metric_name(metric): metric for metric in self.metrics if ":" in metric}


class Settings(Section):
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    train: TrainSettings = TrainSettings()
    data: DataSettings = DataSettings()
    eval: EvalSettings = EvalSettings()

    def dotted(self) -> Keys:
        """All settings by dotted key, as plain JSON values. `resolve` turns them back."""
        sections = self.model_dump(mode="json")
        return {f"{section}.{key}": value for section, values in sections.items() for key, value in values.items()}

    def changed(self, section: str, **values: object) -> "Settings":
        """A copy with other values, which are not checked, in one section."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def with_precision(self, fastest: Precision | None) -> "Settings":
        """A copy in which `auto` is replaced, once the hardware is known."""
        return self.changed("train", precision=fastest) if fastest and self.train.precision == "auto" else self
