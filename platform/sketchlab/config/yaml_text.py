"""Reads YAML as people write it, in a study file or after the `=` on a command line, and flattens it to dotted keys."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import yaml

from sketchlab.config.settings import Keys, Settings
from sketchlab.config.values import NUMBER_OR_SWITCH, SettingError, as_value, number_or_switch
from sketchlab.errors import UserError

MOST_VALUES = 20_000
MOST_LEVELS = 50
_CHARACTERS_A_VALUE = 100  # a long text counts as many values, so that copies of it are limited too
_TAG = "tag:yaml.org,2002:"
# Matches {lr: 0,5}, and lists whose spaces show that some commas are decimal, such as [0,5, 1] and [1,5, 2,5].
_DECIMAL_COMMA = re.compile(r"\{.*: +\d+,\d+ *[,}].*|\[(?=.*, )(.*, )? *0,\d+ *(, .*)?\]|\[ *\d+,\d+(, +\d+,\d+)+ *\]")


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
            raise SettingError(f"{key} is given twice, as {keys[key]} and as {value}. Remove one.")
        keys[key] = value
    return keys


def _entries(nested: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{key}.").items()
        elif key not in Settings.model_fields or value not in (None, {}):  # a section may be left empty
            yield key, value


class _BeyondLimits(Exception):
    pass


class _Loader(yaml.SafeLoader):
    """Keeps keys as they were typed, since a variant may be called `no` or `3.10`, and refuses one given twice."""

    # Without YAML 1.1's octals, base 60 and dates.
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"{_TAG}null", re.compile("(~|null|Null|NULL|)$")),
            (f"{_TAG}merge", re.compile("<<$")),
            ("!unquoted", NUMBER_OR_SWITCH),
        ]
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self.buffer: str = self.buffer.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
        self._values = self._depth = self._deepest = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # each finished node's values and levels
        self._own_keys: dict[yaml.Node, list[str]] = {}  # of each mapping with `<<`

    def peek(self, index: int = 0) -> str:
        """YAML allows a tab between tokens but PyYAML does not, so it is shown a space."""
        return self.buffer[self.pointer + index].replace("\t", " ")

    def scan_to_next_token(self) -> None:
        start = self.pointer
        super().scan_to_next_token()
        before = self.buffer[max(start, self.pointer - self.column) : self.pointer]
        if "\t" in before and len(before) == self.column and not self.flow_level and self.peek() != "\0":
            raise yaml.MarkedYAMLError(problem="indent with spaces, not tabs", problem_mark=self.get_mark())

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Limits size and depth before aliases are expanded, by counting each alias as a copy of its anchor."""
        is_alias = self.check_event(yaml.AliasEvent)
        values_before, deepest_before = self._values, self._deepest
        self._depth += 1
        self._deepest = self._depth
        self._check_limits()
        node = super().compose_node(parent, index)
        if not is_alias:
            self._values += 1 + (len(node.value) // _CHARACTERS_A_VALUE if isinstance(node, yaml.ScalarNode) else 0)
            self._extents[node] = self._values - values_before, self._deepest - self._depth
        elif node in self._extents:
            values, levels = self._extents[node]
            self._values += values
            self._deepest += levels
        else:
            raise _BeyondLimits("holds an alias inside its own anchor, so it has no end. Remove that alias")
        self._check_limits()
        self._depth -= 1
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _check_limits(self) -> None:
        if self._values > MOST_VALUES:
            raise _BeyondLimits(f"expands to more than {MOST_VALUES:,} values, the limit. Check its aliases and lists")
        if self._deepest > MOST_LEVELS:
            raise _BeyondLimits(f"is nested more than {MOST_LEVELS} levels deep, the limit. Check its brackets")

    def compose_sequence_node(self, anchor: Any) -> yaml.SequenceNode:
        node = super().compose_sequence_node(anchor)
        self._check_commas(node, node.value)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        self._check_commas(node, [value for _, value in node.value])
        seen: dict[str, None] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key cannot be a list or mapping", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen[key.value] = None
            key.tag = key.tag if key.value == "<<" else f"{_TAG}str"
        if "<<" in seen:
            self._own_keys[node] = [key for key in seen if key != "<<"]
        return node

    def _check_commas(self, node: yaml.Node, items: list[yaml.Node]) -> None:
        text = self.buffer[node.start_mark.index : node.end_mark.index]
        is_flat = all(isinstance(item, yaml.ScalarNode) and not item.style for item in items)
        if is_flat and _DECIMAL_COMMA.fullmatch(text):
            raise yaml.MarkedYAMLError(
                problem=f"{text} seems to have a decimal comma. Write a point, or a space after a comma that separates",
                problem_mark=node.start_mark,
            )

    def construct_keys(self, node: yaml.MappingNode) -> Iterator[Keys]:
        keys: Keys = Merged(self._own_keys[node]) if node in self._own_keys else {}
        yield keys
        keys.update(self.construct_mapping(node))  # type: ignore[arg-type]


_Loader.add_constructor(f"{_TAG}map", _Loader.construct_keys)
_Loader.add_constructor("!unquoted", lambda _, node: number_or_switch(node.value))


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except _BeyondLimits as error:
        raise UserError(f"{source} {error}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and isinstance(text, bytes) else ""
        raise UserError(f"{source}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source} cannot be read: {str(error).splitlines()[0]}. Save it as UTF-8 YAML.") from None


def parse_overrides(arguments: Iterable[str]) -> Keys:
    """A repeated key takes its later value, as options do, so a user can override a value that a script passes."""
    keys: Keys = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise UserError(f"{argument!r} is not a setting. Write KEY=VALUE with no spaces, as in model.width=16.")
        keys[key.strip()] = parse_yaml(value, argument)
    return keys
