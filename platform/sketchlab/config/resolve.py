"""Turns the keys that a user gave into all the settings of a run, and checks them."""

from sketchlab.config.generators import family, forwarded_options, inheritance_of, option_types, supplied
from sketchlab.config.plugins import loss_option_types
from sketchlab.config.presets import FAMILIES
from sketchlab.config.settings import Keys, ModelSettings, Section, Settings
from sketchlab.config.values import check_keys, validated
from sketchlab.errors import UserError

COMMON_KEYS = tuple(Settings().dotted())


def model_name(keys: Keys) -> str:
    name: str = keys.get("model.name", ModelSettings().name)
    family(name)  # refuses an unknown model
    return name


def option_sections(keys: Keys) -> dict[str, type[Section]]:
    """The settings that this generator and this loss term add."""
    return {"model": option_types(model_name(keys)), "loss": loss_option_types(keys.get("loss.own"))}


def known_keys(keys: Keys) -> tuple[str, ...]:
    added = (f"{section}.{name}" for section, options in option_sections(keys).items() for name in options.model_fields)
    return (*COMMON_KEYS, *added)


def is_stored(keys: Keys) -> bool:
    """Whether these keys were stored with a run or a generator. Unlike typed ones, they are complete."""
    return all(key in keys for key in COMMON_KEYS if key.startswith(("model.", "data.")))


def resolve(keys: Keys) -> Settings:
    """The keys override their model's preset, which overrides the defaults."""
    name = model_name(keys)
    presets = family(name)
    _check_keys(keys)
    preset = presets.default_preset if keys.get("model.preset") is None else keys["model.preset"]
    defaults = presets.presets.get(str(preset), {})
    # A stored generator of the user's is built as it was trained, whatever its class inherits now.
    as_trained = name not in FAMILIES and is_stored(keys)
    if as_trained:
        defaults = {key: value for key, value in defaults.items() if not key.startswith("model.")}
    _check_reachable(name, defaults, f"The preset {preset}")
    unreachable = {f"model.{argument}" for argument in inheritance_of(name).unreachable}
    defaults = {key: value for key, value in defaults.items() if key not in unreachable}

    sections: dict[str, Keys] = {section: {} for section in Settings.model_fields}
    for key, value in (defaults | keys | {"model.preset": preset}).items():
        section, _, field = key.partition(".")
        sections[section][field] = value
    never_passed = forwarded_options(name) - sections["model"].keys() if as_trained else set()
    for section, options in option_sections(keys).items():
        given = {key: value for key, value in sections[section].items() if key in options.model_fields}
        sections[section] |= dict(validated(options, given, f"{section}."))
    sections["model"] = {key: value for key, value in sections["model"].items() if key not in never_passed}
    settings = validated(Settings, sections)
    if not as_trained:
        _check_generator(settings)
    return settings


def _check_generator(settings: Settings) -> None:
    model = settings.model
    if model.stages > 1 and model.options.get("inputs") == "masks" and family(model.name).has_presets:
        raise UserError("With model.inputs=masks a later stage cannot see the drawing before it. Set model.stages=1.")
    _check_reachable(model.name, supplied(settings, model.stages - 1), "This run")


def _check_reachable(name: str, values: Keys, source: str) -> None:
    unreachable = inheritance_of(name).unreachable
    for key, value in values.items():
        if unreachable.get(argument := key.removeprefix("model."), value) != value:
            raise UserError(f"{source} needs {argument}={value}, but {_not_passed_on(name, argument)}")


def _not_passed_on(name: str, argument: str) -> str:
    return (
        f"{name} does not pass {argument} on to its parent. "
        "Give its constructor **kwargs, and hand them to super().__init__."
    )


def _check_keys(keys: Keys) -> None:
    known, name = known_keys(keys), model_name(keys)
    inherited = inheritance_of(name)
    for key in sorted(keys.keys() - known) if family(name).has_presets else ():
        if owners := [other for other in FAMILIES if key in known_keys({"model.name": other})]:
            if (argument := key.removeprefix("model.")) in inherited.chosen:
                raise UserError(f"{name} fixes {argument}, so {key} cannot be set. Remove it from one of the two.")
            if argument in inherited.unreachable:
                raise UserError(f"{key} is set, but {_not_passed_on(name, argument)}")
            raise UserError(
                f"{key} is a setting of {', '.join(owners)}, not of {name}. Remove it, or change model.name."
            )
    check_keys(keys, known)
