"""From `model.name` to a generator."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sketchlab.config import plugins
from sketchlab.config.presets import FAMILIES, Family, own_family
from sketchlab.config.settings import ModelSettings, Section, Settings
from sketchlab.errors import UserError, suggest

if TYPE_CHECKING:
    from sketchnets.stack import Stack

# Arguments that follow from other settings. A constructor gets those that it names.
SUPPLIED = ("in_channels", "out_channels", "size", "width")


def family(name: object) -> Family:
    if isinstance(name, str) and ":" in name:
        width = plugins.arguments(generator_class(name)).get("width")
        return own_family(name, width.default if width and isinstance(width.default, int) else None)
    if not isinstance(name, str) or name not in FAMILIES:
        raise UserError(
            f"model.name is {name!r}, which is not a model. {suggest(str(name), FAMILIES)} Or use module:Class."
        )
    return FAMILIES[name]


def is_built_in(settings: Settings) -> bool:
    return settings.model.name in FAMILIES


def generator_class(name: str) -> Any:
    from torch import nn

    found = plugins.load(FAMILIES[name].generator if name in FAMILIES else name, "model.name")
    # Checked before it is ever called, since the name may come from a file of weights.
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"model.name names {name}, which is not a subclass of torch.nn.Module.")
    return found


def option_types(name: str) -> type[Section]:
    options = plugins.options_of(generator_class(name), SUPPLIED)
    if taken := options.model_fields.keys() & ModelSettings.model_fields.keys():
        raise UserError(f"{name} takes an argument {min(taken)}, but model.{min(taken)} is sketchlab's own. Rename it.")
    return options


def build_generator(settings: Settings) -> "Stack":
    from sketchnets.stack import Stack

    model, (in_channels, out_channels) = settings.model, settings.data.channels
    constructor = generator_class(model.name)
    wanted = plugins.arguments(constructor)

    def stage(channels: int) -> Any:
        supplied = zip(SUPPLIED, (channels, out_channels, settings.data.size, model.width), strict=True)
        return constructor(**{name: value for name, value in supplied if name in wanted}, **model.options)

    try:
        return Stack(stage(in_channels + out_channels * (index > 0)) for index in range(model.stages))
    except Exception as error:  # a constructor checks its arguments in its own way
        if is_built_in(settings) and isinstance(error, ValueError):
            raise UserError(f"model.{error}.") from None
        raise UserError(
            f"{model.name} cannot be built with these settings ({type(error).__name__}: {error})."
        ) from error


@dataclass(frozen=True)
class Outline:
    parameters: int
    reads_masks: bool


def outline(settings: Settings) -> Outline:
    """Builds the generator, and so checks its settings."""
    key = (
        generator_class(settings.model.name),
        settings.model.model_dump_json(),
        settings.data.size,
        settings.data.direction,
    )
    if key not in _outlines:
        import torch

        # Shapes alone cost no memory, but the user's constructor may need real tensors.
        with torch.device("meta") if is_built_in(settings) else torch.random.fork_rng(devices=[]):
            generator = build_generator(settings)
        if any(map(torch.nn.parameter.is_lazy, generator.state_dict(keep_vars=True).values())):
            raise UserError(f"{settings.model.name} has lazy layers, which cannot be seeded. Give each its input size.")
        _outlines[key] = Outline(sum(weight.numel() for weight in generator.parameters()), generator.reads_masks)
    return _outlines[key]


_outlines: dict[object, Outline] = {}


def count_parameters(settings: Settings) -> int:
    return outline(settings).parameters


def needs_masks(settings: Settings) -> bool:
    return settings.loss.pixel == "compositional" or outline(settings).reads_masks
