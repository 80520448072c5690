"""Reads a value by the type of its setting: `1.10` is a number as a weight, and those four characters as a name."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DIGITS = "[0-9]+(?:_[0-9]+)*"
# YAML 1.2's numbers, and the underscores and binary that Python has. So 042 is 42, and 64:48 is no number.
_FORMS: dict[str, Callable[[str], bool | int | float]] = {
    "|".join(SWITCHES): lambda text: SWITCHES[text.lower()],
    rf"[-+]?{_DIGITS}": int,
    r"[-+]?0(?:x[0-9a-f]+|o[0-7]+|b[01]+)": lambda text: int(text, 0),
    rf"[-+]?(?:{_DIGITS}\.?|(?:{_DIGITS})?\.{_DIGITS})(?:e[-+]?[0-9]+)?": float,
    r"[-+]?\.inf|\.nan": lambda text: float(text.replace(".", "")),
}
NUMBER_OR_SWITCH = re.compile(f"(?:{'|'.join(_FORMS)})$", re.IGNORECASE)


class Unquoted(str):
    """A number or switch whose spelling would be lost in converting it, such as 1.10, 042, 2e-4 or yes."""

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


def unquoted_in(given: object) -> Iterator[Unquoted]:
    if isinstance(given, Unquoted):
        yield given
    elif isinstance(given, list | tuple | dict):
        for item in given.values() if isinstance(given, dict) else given:
            yield from unquoted_in(item)


def read(given: Any, validate: Callable[[Any], Any], look_inside: bool) -> Any:
    """As a number or switch if the setting takes one, and else as text."""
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
    """Why pydantic's lax conversion of this value cannot be trusted."""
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
