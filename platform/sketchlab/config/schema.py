"""Describes every key of a study file, from the types: as a JSON Schema for editors, and as a Markdown reference."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from sketchlab.config.generators import generator_class, option_types
from sketchlab.config.load import NAMED_CHANGES, PHASES, STUDY_KEYS
from sketchlab.config.presets import FAMILIES, own_family
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import Ablation, Dimension, Search, Study

Schema = dict[str, Any]

# YAML's versions disagree on which of these are text: 2e-4, 1_000, no. The loader takes them either way.
AS_TEXT = {
    "number": r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$",
    "integer": r"^[-+]?\d[\d_]*$",
    "boolean": r"^([Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|[Tt]rue|[Ff]alse)$",
}
SIZES = ("data.size", "eval.size")
SIZE: Schema = {"type": ["string", "integer", "array"], "pattern": r"^\d+\s*([x×X,]\s*\d+)?$", "maxItems": 2}
# The key that names the user's own code, whose arguments are further settings in the same section.
PLUGIN_KEYS = {"model": "name", "loss": "own"}
OWN_ARGUMENT = rf"^({'|'.join(PLUGIN_KEYS)})\."
TABLE = ["object", "null"]  # a heading with nothing under it is null
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
KINDS = {"string": "text", "array": "list", "object": "keys and values", "boolean": "`true`, `false`", "null": "`null`"}
INTRODUCTION = """\
# Settings

This page is generated from the types by `sketchlab schema --markdown`.

In a study, a run's settings stand under `base:`, nested (`model: {width: 16}`) or dotted (`model.width: 16`). On the
command line they are `model.width=16`. A key that you give wins over the preset, and the preset over the default.
[Your own model or loss term](own-code.md) adds its arguments as further settings.

A value is read by the type of its setting:

- In a name or other text, `1.10`, `042` and `no` stay as typed. `null` is no value, and `"null"` is the word.
- As a number, `042` is 42 and `2e-4` is 0.0002. A switch is never a number, so turn a weight off with `0`.
- A switch is `true`, `yes`, `on`, `1` or their opposites.

One key with two values is refused, whether nested or dotted. Overriding is allowed: a base's keys override the
study's, a mapping's override those that it merges with `<<`, the command line overrides the file, and a later
`KEY=VALUE` overrides an earlier one with the same `KEY`.

For completion and checks in an editor, save the JSON Schema beside your study with
`sketchlab schema > study.schema.json` ([a copy](study.schema.json) is here), and start the study with this line:

```yaml
# yaml-language-server: $schema=study.schema.json
```

The schema checks keys and single values. `sketchlab plan` also checks how they fit together.
"""


def fields_of(part: type[BaseModel]) -> dict[str, Schema]:
    """Each field's schema, by the key that a file uses. Nested types are written out."""
    whole = part.model_json_schema()

    def written_out(node: Any) -> Any:
        if isinstance(node, list):
            return [written_out(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = whole["$defs"][node["$ref"].rpartition("/")[2]] | node if "$ref" in node else node
        return {key: written_out(value) for key, value in node.items() if key not in ("$ref", "title", "required")}

    return {name: written_out(field) for name, field in whole["properties"].items()}


def run_fields() -> dict[str, Schema]:
    """The settings that every model has, by dotted key."""
    return dict(_dotted(fields_of(Settings)))


def generator_fields(model: str) -> dict[str, Schema]:
    """A built-in generator's arguments, by dotted key, described by its docstring."""
    described = dict(re.findall(r"^ +(\w+): (.+)$", inspect.getdoc(generator_class(model)) or "", re.MULTILINE))
    fields = fields_of(option_types(model))
    return {f"model.{name}": field | {"description": described[name]} for name, field in fields.items()}


def study_schema() -> Schema:
    settings = _settings()
    study = {key: _widened(field) for key, field in fields_of(Study).items()}
    [base] = study["bases"]["patternProperties"].values()
    parts = {"base": _ref("settings")} | {phase: _ref(phase) for phase in PHASES}
    top = {key: study[key] for key in STUDY_KEYS} | parts
    top["name"]["type"] = ["string", "number"]
    del top["name"]["pattern"]  # its \w takes any script, and an editor's only ASCII
    top["resources"]["type"] = top["budget"]["type"] = TABLE
    top["bases"] = {
        "description": study["bases"]["description"],
        "type": TABLE,
        "additionalProperties": _keys(settings, parts),
    }
    search, ablation = (base["properties"][phase]["anyOf"][0] | {"type": TABLE} for phase in PHASES)
    search["properties"]["scale"] |= _ref("settings") | {"type": TABLE}
    space = search["properties"]["space"]
    space["additionalProperties"]["properties"]["when"] |= _ref("settings")
    space["propertyNames"] = {"anyOf": [{"enum": list(settings)}, {"pattern": OWN_ARGUMENT}]}
    for key in NAMED_CHANGES:
        ablation["properties"][key]["additionalProperties"] = _ref("settings")
    ablation["properties"]["sweep"]["additionalProperties"]["type"] = ["array", "object"]  # keys may be nested
    ablation["properties"]["seeds"] |= {"type": ["object", "integer"], "minimum": 1}

    definitions = {"settings": _keys(settings, {}), "search": search, "ablation": ablation} | settings
    for section in Settings.model_fields:
        inside = {key.partition(".")[2]: _ref(key) for key in settings if key.startswith(f"{section}.")}
        definitions[section] = {"type": TABLE, "properties": inside, "additionalProperties": section in PLUGIN_KEYS}
    for section in PLUGIN_KEYS:
        definitions |= _unknown_key_rules(section, list(definitions[section]["properties"]))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A sketchlab study",
        "type": "object",
        "properties": top,
        "additionalProperties": False,
        "allOf": [
            {"if": _everywhere(f"{section}-is-built-in"), "then": _everywhere(f"{section}-keys-are-known")}
            for section in PLUGIN_KEYS
        ],
        "$defs": definitions,
    }


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _widened(node: Any) -> Any:
    """Numbers and switches may be text. Defaults are dropped, since most depend on the preset."""
    if isinstance(node, list):
        return [_widened(item) for item in node]
    if not isinstance(node, dict):
        return node
    wide = {key: _widened(value) for key, value in node.items() if key != "default"}
    if (kind := str(wide.get("type"))) in AS_TEXT:
        wide |= {"type": [kind, "string"], "pattern": AS_TEXT[kind]}
    return wide


def _settings() -> dict[str, Schema]:
    settings = {key: _widened(field) for key, field in run_fields().items()}
    for key, field in settings.items():
        if key in SIZES:
            size = {"anyOf": [SIZE, {"type": "null"}]} if "anyOf" in field else SIZE
            settings[key] = {"description": field["description"]} | size
        elif field.get("type") == "array":  # a list of names may also be written as one text with commas
            field["type"] = ["array", "string"]
    settings["model.name"]["anyOf"] = [{"enum": list(FAMILIES)}, {"pattern": ":"}]
    # The user's generator may have an argument of the same name and another type, so these only make suggestions.
    for model in FAMILIES:
        for key, field in generator_fields(model).items():
            kinds = settings.setdefault(key, {"description": field.pop("description"), "anyOf": [{}]})["anyOf"]
            if (kind := _widened(field)) not in kinds:
                kinds.append(kind)
    return settings


def _keys(settings: dict[str, Schema], more: Schema) -> Schema:
    """The schema of a mapping of settings, which may be nested or dotted."""
    return {
        "type": TABLE,
        "properties": {key: _ref(key) for key in (*Settings.model_fields, *settings)} | more,
        "patternProperties": {OWN_ARGUMENT: {}},
        "additionalProperties": False,
    }


def _unknown_key_rules(section: str, names: list[str]) -> dict[str, Schema]:
    """Unless a study names code of the user's own, an unknown key in this section is a mistake."""
    ours = {"not": {"type": "string", "pattern": ":"}}
    key = PLUGIN_KEYS[section]
    return {
        f"{section}-is-built-in": {
            "properties": {
                section: {"properties": {key: ours}},
                f"{section}.{key}": ours | {"properties": {"choice": {"items": ours}}},
            }
        },
        f"{section}-keys-are-known": {
            "properties": {section: {"propertyNames": {"enum": names}}},
            "propertyNames": {"if": {"pattern": rf"^{section}\."}, "then": {"enum": [f"{section}.{n}" for n in names]}},
        },
    }


def _everywhere(definition: str) -> Schema:
    """Applies a definition in each place of a study where settings stand."""
    rule = _ref(definition)
    parts = {
        "base": rule,
        "search": {
            "properties": {"scale": rule, "space": rule | {"additionalProperties": {"properties": {"when": rule}}}}
        },
        "ablation": {"properties": {key: {"additionalProperties": rule} for key in NAMED_CHANGES}},
    }
    return {"properties": parts | {"bases": {"additionalProperties": rule | {"properties": parts}}}}


def settings_reference() -> str:
    fields, parts = run_fields(), [INTRODUCTION, "## A run\n"]
    for section in Settings.model_fields:
        inside = {key: field for key, field in fields.items() if key.startswith(f"{section}.")}
        parts += [f"### {section}\n", _keys_table(inside)]
    parts.append("## The built-in generators\n")
    generators: dict[type, list[str]] = {}
    for model in FAMILIES:
        generators.setdefault(generator_class(model), []).append(model)
    for models in generators.values():
        parts += [f"### {', '.join(models)}\n", _keys_table(generator_fields(models[0]))]
    parts += ["## Presets\n", "Where a preset differs from the defaults above. A star marks each model's default.\n"]
    parts.append(_presets_table(fields))
    study = {**fields_of(Study), "search": {"properties": fields_of(Search)}}
    study["ablation"] = {"properties": fields_of(Ablation)}
    parts += ["## The study's own keys\n", "In a file these are nested; on the command line, dotted.\n"]
    parts.append(_keys_table(dict(_dotted(study))))
    parts += ["### An entry of search.space\n", "It has one of `choice`, `log` and `range`.\n"]
    return "\n".join([*parts, _keys_table(fields_of(Dimension))])


def _dotted(fields: dict[str, Schema], prefix: str = "") -> Iterator[tuple[str, Schema]]:
    for name, field in fields.items():
        if "properties" in field:
            yield from _dotted(field["properties"], f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _keys_table(fields: dict[str, Schema]) -> str:
    rows = []
    for key, field in fields.items():
        default = field.get("default")
        if key in SIZES and isinstance(default, list):
            default = "x".join(map(str, default))
        values = "HxW" if key in SIZES else _values(field)
        rows.append([f"`{key}`", values, "" if default in (None, {}) else _code(default), field["description"]])
    return _table(["key", "values", "default", "meaning"], rows)


def _presets_table(fields: dict[str, Schema]) -> str:
    columns: dict[str, Keys] = {}
    for model, family in FAMILIES.items():
        known = fields | generator_fields(model)
        for preset, keys in family.presets.items():
            values = resolve({"model.name": model, "model.preset": preset}).dotted()
            title = f"{model} {preset}{' ★' if preset == family.default_preset else ''}"
            columns[title] = {key: values[key] for key in keys if values[key] != known[key]["default"]}
    columns["your own, if no subclass"] = own_family("", None).presets["paper"]
    changed = sorted({key for column in columns.values() for key in column})
    rows = ([f"`{key}`", *(_code(each[key]) if key in each else "" for each in columns.values())] for key in changed)
    return _table(["key", *columns], rows)


def _values(field: Schema) -> str:
    if "anyOf" in field:
        return " or ".join(map(_values, field["anyOf"]))
    if "const" in field:
        return _code(field["const"])
    if "enum" in field:
        return ", ".join(map(_code, field["enum"]))
    limits = ", ".join(f"{sign} {field[bound]}" for bound, sign in BOUNDS.items() if bound in field)
    return f"{KINDS.get(field['type'], field['type'])} {limits}".strip()


def _code(value: object) -> str:
    text = f"{value:g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
    return f"`{text}`".replace('"', "")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))
