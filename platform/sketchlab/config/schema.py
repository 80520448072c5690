"""A JSON Schema of study files, for editors. It is made from the types, and widened to all that the loader reads."""

import inspect
import re
from typing import Any

from pydantic import BaseModel

from sketchlab.config.generators import generator_class, option_types
from sketchlab.config.load import PHASES, STUDY_KEYS
from sketchlab.config.presets import FAMILIES
from sketchlab.config.settings import Settings
from sketchlab.config.study import Study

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
DOORS = {"model": "name", "loss": "own"}
OWN_ARGUMENT = rf"^({'|'.join(DOORS)})\."
TABLE = ["object", "null"]  # a heading with nothing under it is null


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
    return {
        f"{section}.{name}": field
        for section, part in fields_of(Settings).items()
        for name, field in part["properties"].items()
    }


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
    ablation["properties"]["variants"]["additionalProperties"] = _ref("settings")
    ablation["properties"]["seeds"] |= {"type": ["object", "integer"], "minimum": 1}

    definitions = {"settings": _keys(settings, {}), "search": search, "ablation": ablation} | settings
    for section in Settings.model_fields:
        inside = {key.partition(".")[2]: _ref(key) for key in settings if key.startswith(f"{section}.")}
        definitions[section] = {"type": TABLE, "properties": inside, "additionalProperties": section in DOORS}
    for section in DOORS:
        definitions |= _closed_door(section, list(definitions[section]["properties"]))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A sketchlab study",
        "type": "object",
        "properties": top,
        "additionalProperties": False,
        "allOf": [
            {"if": _everywhere(f"{section}-is-built-in"), "then": _everywhere(f"{section}-keys-are-known")}
            for section in DOORS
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
        elif field.get("type") == "array":  # of names, which may be one text with commas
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
    """Settings, nested or dotted."""
    return {
        "type": TABLE,
        "properties": {key: _ref(key) for key in (*Settings.model_fields, *settings)} | more,
        "patternProperties": {OWN_ARGUMENT: {}},
        "additionalProperties": False,
    }


def _closed_door(section: str, names: list[str]) -> dict[str, Schema]:
    """Unless a study names code of the user's own, an unknown key in this section is a mistake."""
    ours = {"not": {"type": "string", "pattern": ":"}}
    door = DOORS[section]
    return {
        f"{section}-is-built-in": {
            "properties": {
                section: {"properties": {door: ours}},
                f"{section}.{door}": ours | {"properties": {"choice": {"items": ours}}},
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
        "ablation": {"properties": {"variants": {"additionalProperties": rule}}},
    }
    return {"properties": parts | {"bases": {"additionalProperties": rule | {"properties": parts}}}}
