"""Loads a generator, loss term or metric named as `package.module:Name`, and turns its arguments into settings."""

import inspect
import json
import pkgutil
import re
import threading
import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, get_type_hints
from unittest.mock import patch

from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError, create_model

from sketchlab.config.imports import import_current
from sketchlab.config.settings import Arguments, Keys, LossSettings, Section, Settings
from sketchlab.config.values import misreading
from sketchlab.errors import UserError, suggest
from sketchlab.metrics import ALWAYS_SCORED, GAIN, METRICS, Metric

REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_PATCHING = threading.RLock()


def load(reference: str, setting: str) -> Any:
    if not REFERENCE.fullmatch(reference):
        raise UserError(
            f"{setting} is {reference!r}. Name your own as module:Name, such as nets:Generator for nets.py."
        )
    try:
        import_current(reference.partition(":")[0])
        found = pkgutil.resolve_name(reference)
    except Exception as error:  # importing runs the user's module, which may raise anything
        raise UserError(
            f"{setting} names {reference}, which cannot be loaded ({type(error).__name__}: {error}). Its module must "
            "be installed, or lie beside the study file or in the current folder."
        ) from error
    if not callable(found):
        raise UserError(f"{setting} names {reference}, which is neither a class nor a function.")
    return found


def arguments(plugin: Callable[..., Any], skip: int = 0) -> dict[str, inspect.Parameter]:
    """The arguments that can be given by name, apart from the first `skip`, with their annotations evaluated."""
    try:
        hints = get_type_hints(plugin.__init__ if isinstance(plugin, type) else plugin, include_extras=True)  # type: ignore[misc]
    except NameError:  # a name that is imported only for type checkers
        hints = {}
    return {
        each.name: each.replace(annotation=hints.get(each.name, each.empty))
        for each in list(inspect.signature(plugin).parameters.values())[skip:]
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


@cache
def options_of(plugin: Callable[..., Any], skip: int = 0) -> type[Section]:
    return section_of(arguments(plugin, skip))


def section_of(named: dict[str, inspect.Parameter], supplied: Collection[str] = ()) -> type[Section]:
    """A section that checks these arguments. An argument that YAML cannot express, such as a class, is left out."""
    fields: dict[str, Any] = {}
    for name, argument in named.items():
        required, kind = argument.default is argument.empty, argument.annotation
        if kind is argument.empty:
            kind = Any if required or argument.default is None else type(argument.default)
        is_settable = name not in supplied and not name.startswith("_")
        if is_settable and _fits_in_yaml(kind, None if required else argument.default):
            # Code often says `rate: float = None`. Such a default is stored, so it must be valid when it is read back.
            fields[name] = (kind, ...) if required else (_widened_for(kind, argument.default), argument.default)
    with warnings.catch_warnings(action="ignore"):  # an argument may be named like a method of pydantic's
        return create_model("Options", __base__=Arguments, **fields)


def _fits_in_yaml(kind: Any, default: object) -> bool:
    try:
        json.dumps(default, allow_nan=False)
        TypeAdapter(kind)
    except (TypeError, ValueError, PydanticSchemaGenerationError):
        return False
    return True


def _widened_for(kind: Any, default: object) -> Any:
    with suppress(ValidationError):
        if not misreading(default, TypeAdapter(kind).validate_python(default)):
            return kind
    return kind | type(default)


@dataclass(frozen=True)
class Inheritance:
    arguments: dict[str, inspect.Parameter]  # those that can be given, by name or through **kwargs
    chosen: Keys  # the parent's arguments that the subclass fixes or gives another default, with that value
    unreachable: Keys  # the parent's arguments that nothing can set, with the default that they keep


class _Reached(BaseException):
    """Stops a constructor. It is not an Exception, because the user's code might catch that."""


def inheritance(subclass: type, parent: type) -> Inheritance:
    """Which arguments a subclass of a built-in generator takes.

    A signature does not show whether `**kwargs` are passed on, given a default, fixed or dropped. So the constructor
    is called with each argument, and stopped when it reaches the built-in's, before any layer is made.
    """
    lineage = subclass.__mro__[: subclass.__mro__.index(parent) + 1]
    declared = {owner: arguments(owner.__init__, skip=1) for owner in lineage if "__init__" in vars(owner)}  # type: ignore[misc]
    first, inherited = next(iter(declared)), declared[parent]
    # Any value will do for an argument that has no default, since no layer is made with it.
    required = {
        name: inherited[name].default if name in inherited else 1
        for name, argument in declared[first].items()
        if argument.default is argument.empty
    }

    def received(owner: type, **given: object) -> Keys:
        return _calls(subclass, list(declared), required | given).get(owner, {})

    settable: dict[str, inspect.Parameter] = {}
    chosen: Keys = {}
    unreachable: Keys = {}
    for owner, named in declared.items():
        passed = {} if owner is first else received(owner)
        for name in [name for name in named if name not in settable | chosen | unreachable]:
            argument = _completed(named[name], inherited.get(name))
            default = passed.get(name, argument.default)
            trial = object() if name in passed and default == argument.default else argument.default
            arrived = {name: trial} if owner is first else received(owner, **{name: trial})
            is_open = name in arrived and (name not in passed or arrived[name] != default)
            if is_open:
                # If the constructor computes with the value, what it passes on is not its own default.
                settable[name] = argument.replace(default=default) if arrived[name] is trial else argument
                default = settable[name].default
            if name in inherited:
                if not _same(default, inherited[name].default) or (name in passed and not is_open):
                    chosen[name] = default
                elif not is_open:
                    unreachable[name] = default
    return Inheritance(settable, chosen, unreachable)


def _completed(argument: inspect.Parameter, parents: inspect.Parameter | None) -> inspect.Parameter:
    """With the parent's type and default, where it has none of its own."""
    for part in ("annotation", "default") if parents else ():
        if getattr(argument, part) is argument.empty:
            argument = argument.replace(**{part: getattr(parents, part)})
    return argument


def _same(one: object, other: object) -> bool:
    return (tuple(one) if isinstance(one, list) else one) == other


def _calls(subclass: type, owners: list[type], given: Keys) -> dict[type, Keys]:
    """The arguments that each owner's constructor receives. The last owner's constructor is not run."""
    import torch

    instance: Any = object.__new__(subclass)
    calls: dict[type, Keys] = {}

    def watched(owner: type) -> Callable[..., None]:
        constructor = vars(owner)["__init__"]

        @wraps(constructor)
        def watch(self: object, /, *args: object, **kwargs: object) -> None:
            if self is instance:  # another thread may be building a real one
                calls[owner] = inspect.signature(constructor).bind(self, *args, **kwargs).arguments
                if owner is owners[-1]:
                    raise _Reached
            constructor(self, *args, **kwargs)

        return watch

    with _PATCHING, ExitStack() as patches, torch.random.fork_rng(devices=[]):
        for owner in owners:
            patches.enter_context(patch.object(owner, "__init__", watched(owner)))
        with suppress(_Reached, Exception):  # a fixed argument is a TypeError; other faults show when it is built
            instance.__init__(**given)
    return calls


IMAGES = 2  # a function's first arguments are the two images; the rest are its settings


def loss_option_types(reference: object) -> type[Section]:
    if reference is None:
        return Section
    term = load(str(reference), "loss.own")
    options = options_of(term, skip=0 if isinstance(term, type) else IMAGES)
    if taken := options.model_fields.keys() & LossSettings().model_dump().keys():
        raise UserError(
            f"{reference} takes an argument {min(taken)}, but loss.{min(taken)} is sketchlab's own. Rename it."
        )
    return options


def build_own_loss(loss: LossSettings) -> Callable[..., Any] | None:
    if loss.own is None:
        return None
    term = load(loss.own, "loss.own")
    built: Callable[..., Any] = term(**loss.options) if isinstance(term, type) else partial(term, **loss.options)
    return built


def metrics_of(settings: Settings) -> dict[str, Metric]:
    """All that a run is scored on, by name. Gain follows from these."""
    ours = [name for name in (*ALWAYS_SCORED, *settings.eval.gain, *settings.eval.metrics) if name in METRICS]
    own = settings.eval.own_metrics.items()
    return {name: METRICS[name] for name in ours} | {name: _own_metric(name, reference) for name, reference in own}


def objective_of(settings: Settings, name: str) -> Metric:
    scored = metrics_of(settings) | {GAIN.name: GAIN}
    if name not in scored:
        hint = "Add it to eval.metrics." if name in METRICS else suggest(name, scored)
        raise UserError(f"The objective is {name}, which is not scored. {hint}")
    return scored[name]


def _own_metric(name: str, reference: str) -> Metric:
    found = load(reference, "eval.metrics")
    function = found() if isinstance(found, type) else found
    lower_is_better, over_set = (bool(getattr(function, flag, False)) for flag in ("lower_is_better", "over_set"))
    return Metric(name, name, lower_is_better=lower_is_better, over_set=over_set, function=function)


def references(settings: Settings) -> list[str]:
    """All of the user's code that decides this run's weights."""
    return [name for name in (settings.model.name, settings.loss.own) if name and ":" in name]
