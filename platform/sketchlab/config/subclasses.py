"""Which arguments a subclass of a built-in generator takes.

Signatures cannot tell what becomes of `**kwargs`: a constructor may pass them on, give one a default, fix one or drop
them. So it is called with each argument, and stopped when it reaches the built-in's, before any layer is made.
"""

import inspect
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any
from unittest.mock import patch

from sketchlab.config import plugins
from sketchlab.config.settings import Keys

_PATCHING = threading.RLock()


@dataclass(frozen=True)
class Inheritance:
    arguments: dict[str, inspect.Parameter]  # those that can be given, by name or through **kwargs
    chosen: Keys  # the parent's arguments that the subclass fixes or gives another default, with that value
    unreachable: Keys  # the parent's arguments that nothing can set, with the default that they keep


class _Reached(BaseException):
    """Not an Exception, which the user's constructor might catch."""


def inheritance(subclass: type, parent: type) -> Inheritance:
    lineage = subclass.__mro__[: subclass.__mro__.index(parent) + 1]
    declared = {owner: plugins.arguments(owner.__init__, skip=1) for owner in lineage if "__init__" in vars(owner)}  # type: ignore[misc]
    first, inherited = next(iter(declared)), declared[parent]
    # Any value will do for an argument that has no default, since no layer is made with it.
    required = {
        name: inherited[name].default if name in inherited else 1
        for name, argument in declared[first].items()
        if argument.default is argument.empty
    }

    def received(owner: type, **given: object) -> Keys:
        return _calls(subclass, list(declared), required | given).get(owner, {})

    arguments: dict[str, inspect.Parameter] = {}
    chosen: Keys = {}
    unreachable: Keys = {}
    for owner, named in declared.items():
        passed = {} if owner is first else received(owner)
        for name in [name for name in named if name not in arguments | chosen | unreachable]:
            argument = _completed(named[name], inherited.get(name))
            default = passed.get(name, argument.default)
            trial = object() if name in passed and default == argument.default else argument.default
            arrived = {name: trial} if owner is first else received(owner, **{name: trial})
            is_open = name in arrived and (name not in passed or arrived[name] != default)
            if is_open:
                # If the constructor computes with the value, what it passes on is not its own default.
                arguments[name] = argument.replace(default=default) if arrived[name] is trial else argument
                default = arguments[name].default
            if name in inherited:
                if not _same(default, inherited[name].default) or (name in passed and not is_open):
                    chosen[name] = default
                elif not is_open:
                    unreachable[name] = default
    return Inheritance(arguments, chosen, unreachable)


def _completed(argument: inspect.Parameter, parents: inspect.Parameter | None) -> inspect.Parameter:
    """With the parent's type and default, where it has none of its own."""
    for part in ("annotation", "default") if parents else ():
        if getattr(argument, part) is argument.empty:
            argument = argument.replace(**{part: getattr(parents, part)})
    return argument


def _same(one: object, other: object) -> bool:
    return (tuple(one) if isinstance(one, list) else one) == other


def _calls(subclass: type, owners: list[type], given: Keys) -> dict[type, Keys]:
    """What each owner's constructor is passed, up to the last one's."""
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
