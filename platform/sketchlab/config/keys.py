"""Settings by dotted key, from the nested and dotted ways of writing them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from sketchlab.config.scalars import as_value
from sketchlab.config.settings import Keys, Settings
from sketchlab.errors import UserError


class Merged(dict[str, Any]):
    """A YAML mapping with `<<`. Its own keys override those that it takes from an anchor."""

    def __init__(self, own: Collection[str] = ()) -> None:
        self.own = own


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Keys:
    """{"model": {"width": 8}} and {"model.width": 8} both become the latter."""
    own = {name: value for name, value in nested.items() if not isinstance(nested, Merged) or name in nested.own}
    merged = {name: value for name, value in nested.items() if name not in own}
    return dict(_entries(merged, prefix)) | each_once(_entries(own, prefix))


def each_once(entries: Iterable[tuple[str, Any]]) -> Keys:
    keys: Keys = {}
    for key, value in entries:
        if key in keys and as_value(keys[key]) != as_value(value):
            raise UserError(f"{key} is given twice, as {keys[key]} and as {value}. Remove one.")
        keys[key] = value
    return keys


def _entries(nested: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{key}.").items()
        elif key not in Settings.model_fields or value not in (None, {}):  # a section may be left empty
            yield key, value
