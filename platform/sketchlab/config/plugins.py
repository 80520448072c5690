"""The one door for generators, loss terms and metrics, ours or the user's: `package.module:Name`.

The arguments of a class's constructor, or of a function, become settings.
"""

import inspect
import json
import pkgutil
import re
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import Any, get_type_hints

from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError, create_model

from sketchlab.config.imports import import_current
from sketchlab.config.scalars import misreading
from sketchlab.config.settings import Arguments, Section
from sketchlab.errors import UserError

REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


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
    """Those that can be given by name, after the first few, with their annotations evaluated."""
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
    """A section that checks these arguments. One that a study file could not spell keeps its default."""
    fields: dict[str, Any] = {}
    for name, argument in named.items():
        required, kind = argument.default is argument.empty, argument.annotation
        if kind is argument.empty:
            kind = Any if required or argument.default is None else type(argument.default)
        if (
            name not in supplied
            and not name.startswith("_")
            and _can_be_spelt(kind, None if required else argument.default)
        ):
            # Code often says `rate: float = None`. A saved default must still pass when it is read back.
            fields[name] = (kind, ...) if required else (_admitting(kind, argument.default), argument.default)
    with warnings.catch_warnings(action="ignore"):  # an argument may be named like a method of pydantic's
        return create_model("Options", __base__=Arguments, **fields)


def _can_be_spelt(kind: Any, default: object) -> bool:
    try:
        json.dumps(default, allow_nan=False)
        TypeAdapter(kind)
    except (TypeError, ValueError, PydanticSchemaGenerationError):
        return False
    return True


def _admitting(kind: Any, default: object) -> Any:
    with suppress(ValidationError):
        if not misreading(default, TypeAdapter(kind).validate_python(default)):
            return kind
    return kind | type(default)
