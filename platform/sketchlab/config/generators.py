"""Finds the class that `model.name` names, with its presets and options, and builds the generator."""

import inspect
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from sketchlab.config import plugins
from sketchlab.config.presets import FAMILIES, Family, own_family, subclass_family
from sketchlab.config.settings import Keys, ModelSettings, Section, Settings
from sketchlab.errors import UserError, suggest

if TYPE_CHECKING:
    from sketchnets.stack import Stack

# Arguments that follow from other settings. A constructor gets those that it takes.
SUPPLIED = ("in_channels", "out_channels", "size", "width")
_outlines: dict[object, "Outline"] = {}


def family(name: object) -> Family:
    if isinstance(name, str) and ":" in name:
        if parent := parent_of(generator_class(name)):
            return subclass_family(name, FAMILIES[parent], inheritance_of(name).chosen)
        width = plugins.arguments(generator_class(name)).get("width")
        return own_family(name, width.default if width and isinstance(width.default, int) else None)
    if not isinstance(name, str) or name not in FAMILIES:
        raise UserError(
            f"model.name is {name!r}, which is not a model. {suggest(str(name), FAMILIES)} Or use module:Class."
        )
    return FAMILIES[name]


def is_built_in(settings: Settings) -> bool:
    """Whether all of the generator's code is ours. It is false for a subclass of a built-in."""
    return settings.model.name in FAMILIES


def parent_of(generator: type) -> str | None:
    """The built-in model that this class is or derives from. If several share a class, it is the first."""
    return next((name for name in FAMILIES if issubclass(generator, generator_class(name))), None)


def inheritance_of(name: str) -> plugins.Inheritance:
    return _inheritance(generator_class(name))


@cache
def _inheritance(generator: type) -> plugins.Inheritance:
    if parent := parent_of(generator):
        return plugins.inheritance(generator, generator_class(parent))
    return plugins.Inheritance(plugins.arguments(generator), chosen={}, unreachable={})


def generator_class(name: str) -> Any:
    from torch import nn

    found = plugins.load(FAMILIES[name].generator if name in FAMILIES else name, "model.name")
    # Checked before it is ever called, since the name may come from a file of weights.
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"model.name names {name}, which is not a subclass of torch.nn.Module.")
    return found


def option_types(name: str) -> type[Section]:
    options = _options(generator_class(name))
    if taken := options.model_fields.keys() & ModelSettings.model_fields.keys():
        raise UserError(f"{name} takes an argument {min(taken)}, but model.{min(taken)} is sketchlab's own. Rename it.")
    return options


@cache
def _options(generator: type) -> type[Section]:
    return plugins.section_of(_inheritance(generator).arguments, SUPPLIED)


def forwarded_options(name: str) -> set[str]:
    """The options that a subclass takes through **kwargs."""
    return option_types(name).model_fields.keys() - inspect.signature(generator_class(name)).parameters


def supplied(settings: Settings, stage: int) -> Keys:
    source, drawn = settings.data.channels
    values = source + drawn * (stage > 0), drawn, settings.data.size, settings.model.width
    return dict(zip(SUPPLIED, values, strict=True))


def build_generator(settings: Settings) -> "Stack":
    from torch.nn.parameter import is_lazy

    from sketchnets.stack import Stack

    model = settings.model
    constructor, wanted = generator_class(model.name), inheritance_of(model.name).arguments
    if (forwarded := forwarded_options(model.name)) and forwarded.isdisjoint(model.options):
        wanted = plugins.arguments(constructor)  # these settings were stored before options went through **kwargs

    def stage(index: int) -> Any:
        given = {name: value for name, value in supplied(settings, index).items() if name in wanted}
        return constructor(**given, **model.options)

    try:
        generator = Stack(map(stage, range(model.stages)))
    except Exception as error:  # a constructor checks its arguments in its own way
        if is_built_in(settings) and isinstance(error, ValueError):
            raise UserError(f"model.{error}.") from None
        raise UserError(
            f"{model.name} cannot be built with these settings ({type(error).__name__}: {error})."
        ) from error
    if any(map(is_lazy, generator.state_dict(keep_vars=True).values())):
        raise UserError(f"{model.name} has lazy layers, which cannot be seeded. Give each its input size.")
    return generator


@dataclass(frozen=True)
class Outline:
    parameters: int
    reads_masks: bool


def outline(settings: Settings) -> Outline:
    """What can be known only by building the generator. Raises a UserError if its constructor refuses the settings."""
    shape = settings.model_dump_json(include={"model": True, "data": {"size", "direction"}})
    key = generator_class(settings.model.name), shape
    if key not in _outlines:
        import torch

        # The meta device needs no memory, but the user's constructor may need real tensors.
        with torch.device("meta") if is_built_in(settings) else torch.random.fork_rng(devices=[]):
            generator = build_generator(settings)
        _outlines[key] = Outline(sum(weight.numel() for weight in generator.parameters()), generator.reads_masks)
    return _outlines[key]


def needs_masks(settings: Settings) -> bool:
    return settings.loss.pixel == "compositional" or outline(settings).reads_masks
