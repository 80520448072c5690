"""Reads a study file and applies the command line's overrides to it."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sketchlab.config.check import checked, within
from sketchlab.config.generators import family
from sketchlab.config.imports import look_again
from sketchlab.config.resolve import COMMON_KEYS, known_keys, model_name
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import BASE, Base, Study
from sketchlab.config.values import as_text, as_value, check_keys, validated
from sketchlab.config.yaml_text import each_once, flatten, parse_yaml
from sketchlab.errors import UserError, suggest

StudySource = str | Path | Mapping[str, Any]

STUDY_KEYS = ("name", "objective", "resources", "budget", "keep", "upload_faces")
PHASES = ("search", "ablation")
# Under these, one name may hold dots: `search.space.train.lr` is the key `train.lr`.
TABLES = ("search.space.", "search.scale.", "ablation.variants.")
# Offered as corrections for an unknown key on the command line.
_STUDY_PATHS = (
    *(f"resources.{key}" for key in ("workers", "gpus", "cpus", "concurrency")),
    *("budget.gpu_hours", "search.trials", "ablation.seeds", "ablation.margin"),
)
LARGEST_FILE = 1_000_000  # bytes


def shipped_studies() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "search_spaces", package.parents[1] / "search_spaces"
    return {path.stem: path for path in (in_wheel if in_wheel.is_dir() else in_checkout).glob("*.yaml")}


def load_study(source: StudySource, overrides: Keys | None = None) -> Study:
    """`source` is a file, a shipped study's name, or what such a file would hold."""
    look_again()
    if isinstance(source, Mapping):
        return _study(copy.deepcopy(dict(source)), dict(overrides or {}))
    document = _read(source)
    with within(f"{source} with its overrides" if overrides else str(source)):
        return _study(document, dict(overrides or {}))


def _study(document: Keys, overrides: Keys) -> Study:
    check_keys(document, (*STUDY_KEYS, *PHASES, "base", "bases"))
    own = _mapping(document.get("bases"), "bases") or {BASE: {}}
    flatten(overrides)  # refuses train.lr=1 beside train={lr: 2}
    own = _only(own, overrides.pop("bases")) if "bases" in overrides else own
    bases = {name: _gather(document, _mapping(parts, f"bases.{name}")) for name, parts in own.items()}
    study = {key: document[key] for key in STUDY_KEYS if document.get(key) is not None}

    settings: Keys = {}
    # `resources={...}` is applied before `resources.workers=2`, which it would otherwise erase.
    for key, value in sorted(overrides.items(), key=lambda entry: _depth(entry[0])):
        head = key.split(".")[0]
        if head in STUDY_KEYS:
            _assign(study, key, value)
        elif head in PHASES:
            for base in [base for base in bases.values() if base.get(head)] or bases.values():
                _assign(base, key, copy.deepcopy(value))
        elif head in Settings.model_fields:
            settings |= flatten({key: value})
        else:
            check_keys([key], ["bases", *COMMON_KEYS, *STUDY_KEYS, *_STUDY_PATHS])
    _apply(settings, [base["settings"] for base in bases.values()])
    parsed = {name: validated(Base, base) for name, base in bases.items()}
    return checked(validated(Study, study | {"bases": parsed}))


def _read(source: str | Path) -> Keys:
    shipped = shipped_studies()
    path = Path(source).expanduser()
    if not path.is_file():
        name = str(source).removeprefix("search_spaces/").removesuffix(".yaml")
        if name not in shipped:
            raise UserError(f"{source} is neither a file nor a shipped study. {suggest(name, shipped)}")
        path = shipped[name]
    look_again(path.parent)
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} is over {LARGEST_FILE:,} bytes, too large to be a study. Check the path.")
    document = _mapping(parse_yaml(path.read_bytes(), str(path)), str(path))
    if not document:
        raise UserError(f"{path} is empty. A study needs at least a `base:` with its settings.")
    return document | {"name": path.stem if document.get("name") in (None, "") else document["name"]}


def _mapping(value: object, name: str) -> Keys:
    if value is not None and not isinstance(value, dict):
        raise UserError(f"{name} should hold keys and values, as in `key: value`.")
    return value or {}


def _only(bases: Keys, asked: object) -> Keys:
    """`bases=a,b` on the command line keeps only those."""
    listed = as_text(asked) if isinstance(asked, list) else str(as_text(asked)).split(",")
    names, known = [str(name).strip() for name in listed], [str(name) for name in bases]
    for name in names or [""]:
        if name not in known:
            raise UserError(f"The study has no base {name!r}. {suggest(name, known)}")
    return {name: parts for name, parts in bases.items() if str(name) in names}


def _gather(shared: Keys, own: Keys) -> Keys:
    """One base, whose own parts override the study's. Its settings may stand under `base:` or directly in it."""
    bare = copy.copy(own)  # unlike dict(own), this keeps which keys came from a YAML anchor
    for part in (*PHASES, "base"):
        bare.pop(part, None)
    settings = each_once([*flatten(_mapping(own.get("base"), "base")).items(), *flatten(bare).items()])
    base: Keys = {"settings": flatten(_mapping(shared.get("base"), "base")) | settings}
    for phase in PHASES:
        parts = _mapping(shared.get(phase), phase) | _mapping(own.get(phase), phase)
        if parts:
            base[phase] = copy.deepcopy(parts)
    return base


def _depth(key: str) -> int:
    return sum(key.startswith(part) for part in (*TABLES, "ablation.seeds.")) + ("." in key)


def _assign(document: Keys, key: str, value: object) -> None:
    table = next((table for table in TABLES if key.startswith(table)), None)
    *parents, last = [*table.split(".")[:-1], key.removeprefix(table)] if table else key.split(".")
    for parent in parents:
        if parent == "scale" and isinstance(document.get(parent), dict):
            document[parent] = flatten(document[parent])  # the file may spell the key in another way
        if parent == "seeds" and isinstance(as_value(document.get(parent)), int):
            document[parent] = {"min": document[parent], "max": document[parent]}
        if not isinstance(document.get(parent), dict):
            document[parent] = {}
        document = document[parent]
    if value is None:
        document.pop(last, None)
    else:
        document |= flatten({last: value}) if table == "search.scale." else {last: value}


def _apply(overrides: Keys, bases: list[Keys]) -> None:
    """Gives each key to every base whose model has it. A key that none has is given to all, and refused later."""
    for key, value in overrides.items():
        for base in [base for base in bases if _has(base | overrides, key)] or bases:
            base[key] = value


def _has(keys: Keys, key: str) -> bool:
    if key == "model.preset" and keys[key] is not None:
        return family(model_name(keys)).has_presets
    return key in known_keys(keys)
