"""Turns pydantic's findings into messages that name the key, the value and the way out."""

import re
from collections.abc import Iterable
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sketchlab.config.scalars import SWITCHES
from sketchlab.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)


def check_keys(keys: Iterable[str], known: Iterable[str], prefix: str = "") -> None:
    options = [prefix + key for key in known]
    for key in keys:
        if prefix + key not in options:
            # `lr` or `model.lr` for `train.lr`: the right word in the wrong section
            elsewhere = [option for option in options if option.split(".")[-1] == key.split(".")[-1].lower()]
            hint = f"Did you mean {' or '.join(elsewhere)}?" if elsewhere else suggest(prefix + key, options)
            raise UserError(f"{prefix}{key} is not a setting. {hint}")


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
