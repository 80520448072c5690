"""Reads a value by the type of its setting (`1.10` is a number as a weight, but text as a name), or says why not."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sketchlab.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DIGITS = "[0-9]+(?:_[0-9]+)*"
# YAML 1.2's numbers, with Python's underscores and binary. Unlike in YAML 1.1, 042 is 42 and 64:48 is not a number.
_FORMS: dict[str, Callable[[str], bool | int | float]] = {
    "|".join(SWITCHES): lambda text: SWITCHES[text.lower()],
    rf"[-+]?{_DIGITS}": int,
    r"[-+]?0(?:x[0-9a-f]+|o[0-7]+|b[01]+)": lambda text: int(text, 0),
    rf"[-+]?(?:{_DIGITS}\.?|(?:{_DIGITS})?\.{_DIGITS})(?:e[-+]?[0-9]+)?": float,
    r"[-+]?\.inf|\.nan": lambda text: float(text.replace(".", "")),
}
NUMBER_OR_SWITCH = re.compile(f"(?:{'|'.join(_FORMS)})$", re.IGNORECASE)


class SettingError(UserError, ValueError):
    """It is a ValueError too, so that pydantic adds the key's place in the study when a validator raises it."""


class Unquoted(str):
    """A number or switch, such as 1.10, 042 or yes, kept as typed until its setting shows whether text was meant."""

    @property
    def value(self) -> bool | int | float:
        return next(convert(self) for form, convert in _FORMS.items() if re.fullmatch(form, self, re.IGNORECASE))


def number_or_switch(text: str) -> object:
    unquoted = Unquoted(text)
    return unquoted.value if as_text(unquoted.value) == text else unquoted


def as_value(given: Any) -> Any:
    return _mapped(given, lambda item: item.value if isinstance(item, Unquoted) else item)


def as_text(given: Any) -> Any:
    def text(item: object) -> object:
        if isinstance(item, int | float):
            return re.sub(r"^(-?\d)e", r"\1.0e", json.dumps(item))  # 5.0e-05, as PyYAML writes it
        return str(item) if isinstance(item, Unquoted) else item

    return _mapped(given, text)


def read(given: Any, validate: Callable[[Any], Any], look_inside: bool) -> Any:
    """Validates the value as a number or switch and, if its setting refuses that, as text."""
    is_read_later = isinstance(given, list | tuple | dict) and not look_inside
    first, *others = (given,) if is_read_later else (as_value(given), as_text(given))

    def checked(reading: object) -> Any:
        if why := misreading(given, found := validate(reading)):
            raise ValueError(why)
        return found

    try:
        return checked(first)
    except ValueError:  # as pydantic's ValidationError is
        for reading in others:
            with suppress(ValueError):
                return checked(reading)
        raise


def misreading(given: object, found: object) -> str | None:
    """What is wrong if pydantic converted `given` to something that was probably not meant, such as `yes` to 1."""
    if isinstance(given, dict) and isinstance(found, dict):
        given, found = [given.get(key) for key in found], list(found.values())
    if isinstance(given, list | tuple) and isinstance(found, list | tuple):
        return next(filter(None, map(misreading, given, found)), None)
    if type(found) in (int, float) and isinstance(as_value(given), bool):
        return "it should be a number, not a switch"
    if type(found) is int and isinstance(given, str) and re.fullmatch(r"[1-9]\d{0,2}\.000", given):
        return f"write {found} or {found}000"
    return None


def _mapped(given: object, convert: Callable[[object], object]) -> object:
    if isinstance(given, dict):
        return {key: _mapped(item, convert) for key, item in given.items()}
    return [_mapped(item, convert) for item in given] if isinstance(given, list) else convert(given)


def check_keys(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            # The right word may be in the wrong section, as in `lr` or `model.lr` for `train.lr`.
            elsewhere = [option for option in known if option.split(".")[-1] == key.split(".")[-1].lower()]
            hint = f"Did you mean {' or '.join(elsewhere)}?" if elsewhere else suggest(key, known)
            raise SettingError(f"{key} is not a setting. {hint}")


def validated(model: type[Model], values: object, prefix: str = "") -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UserError(_describe(error.errors()[0], prefix)) from None


def _describe(error: ErrorDetails, prefix: str) -> str:
    key = prefix + ".".join(part for part in error["loc"] if isinstance(part, str))
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    if error["type"] == "missing":
        return f"{key} is missing. Add it."
    if error["type"] == "tuple_type":
        reason = "it should be a list, in square brackets"
    if error["type"] in ("model_type", "dict_type"):
        reason = "it should hold keys and values, as in {key: value}"
    if error["type"] in ("int_parsing", "float_parsing") and str(error["input"]).lower() in SWITCHES:
        reason = "it should be a number, not a switch"
    if error["type"] in ("int_parsing", "float_parsing") and re.search(r"\d,\d", str(error["input"])):
        reason = "it should be a number without commas, as in 0.5 or 1000"
    if error["type"] == "string_type" and error["input"] is None:
        reason = 'it should be text; for the word itself, write "null" in quotes'
    subject = key.rstrip(".") if isinstance(error["input"], dict) else f"{key} is {error['input']!r}"
    return f"{subject}: {reason}".removeprefix(": ") + ("" if reason.endswith("?") else ".")
