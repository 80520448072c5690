"""The settings reference, as Markdown made from the types."""

import json
from collections.abc import Iterable, Iterator, Sequence

from sketchlab.config.generators import generator_class
from sketchlab.config.presets import FAMILIES, own_family
from sketchlab.config.resolve import resolve
from sketchlab.config.schema import SIZES, Schema, fields_of, generator_fields, run_fields
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import Ablation, Dimension, Search, Study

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

One key with two values is refused, whether nested or dotted. But a base overrides its study, a mapping what it merges
with `<<`, the command line the file, and a later `KEY=VALUE` an earlier one with the same `KEY`.

For completion and checks in an editor, save the JSON Schema beside your study with
`sketchlab schema > study.schema.json` ([a copy](study.schema.json) is here), and start the study with this line:

```yaml
# yaml-language-server: $schema=study.schema.json
```

The schema checks keys and single values. `sketchlab plan` also checks how they fit together.
"""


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
    if "enum" in field:
        return ", ".join(map(_code, field["enum"]))
    limits = ", ".join(f"{sign} {field[bound]}" for bound, sign in BOUNDS.items() if bound in field)
    return f"{KINDS.get(field['type'], field['type'])} {limits}".strip()


def _code(value: object) -> str:
    text = f"{value:g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
    return f"`{text}`".replace('"', "")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))
