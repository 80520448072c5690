"""Reads a study file, lays the command line over it, and checks that its parts fit together."""

import copy
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sketchlab.config.generators import family
from sketchlab.config.imports import look_again
from sketchlab.config.plugins import objective_of
from sketchlab.config.resolve import COMMON_KEYS, is_stored, known_keys, model_name, resolve
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import BASE, Ablation, Base, Dimension, Search, Study
from sketchlab.config.values import as_text, as_value, check_keys, validated
from sketchlab.config.yaml_text import each_once, flatten, parse_yaml
from sketchlab.errors import UserError, suggest

StudySource = str | Path | Mapping[str, Any]

STUDY_KEYS = ("name", "objective", "resources", "budget", "keep", "upload_faces")
PHASES = ("search", "ablation")
NAMED_CHANGES = {"variants": "variant", "steps": "step", "factors": "factor"}
# Under these, one name may hold dots: `search.space.train.lr` is the key `train.lr`.
TABLES = ("search.space.", "search.scale.", *(f"ablation.{key}." for key in (*NAMED_CHANGES, "sweep")))
# Offered as corrections for an unknown key on the command line.
_STUDY_PATHS = (
    *(f"resources.{key}" for key in ("workers", "gpus", "cpus", "concurrency")),
    *("budget.gpu_hours", "search.trials", "ablation.seeds", "ablation.margin"),
)
LARGEST_FILE = 1_000_000  # bytes
MOST_ROWS = 100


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
        if parent in ("scale", "sweep") and isinstance(document.get(parent), dict):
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


# Keys that start with one of these decide how runs are compared, so all runs of a base must agree on them.
SHARED_KEYS = ("eval.", "data.val", "data.direction", "data.mask_layout", "data.sets", "train.seed")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Starts the message of any UserError with the place in the study where the mistake is."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}" if place else str(error)) from None


def place_of(study: Study, base: str) -> str:
    return f"In the base {base!r}" if len(study.bases) > 1 else ""


def checked(study: Study) -> Study:
    """The same study, in which every value is plain JSON that has been read by the type of its setting."""
    bases = {}
    for name, base in study.bases.items():
        with within(place_of(study, name)):
            bases[name] = _checked_base(base, study.objective)
    return study.model_copy(update={"bases": bases})


def alternatives(base: Base, row: str = BASE) -> Iterator[Keys]:
    """Examples of what a search could give this row: nothing, then each choice or end of range, one key at a time."""
    space = base.search.space.items() if base.search else ()
    singles = [each.when | {key: value} for key, each in space if key not in base.rows[row] for value in each.extremes]
    yield {}
    yield from singles
    # The model decides which other keys exist, so each key is also tried with every model in the search.
    for model in (keys for keys in singles if "model.name" in keys):
        yield from (keys | model for keys in singles if "model.name" not in keys)


def possible_settings(base: Base) -> Iterator[tuple[str, Settings]]:
    """Every row with each of its `alternatives`, the plain base first, and where in the study each comes from."""
    for row in base.rows:
        for searched in alternatives(base, row):
            for searching in (False, True) if base.search_scale else (False,):
                in_search = "In search.scale" if searching else "In search.space" if searched else ""
                with within(place := _place_of_row(row) or in_search):
                    settings = resolve(base.keys_of(row, searched, searching))
                yield place, settings


def _checked_base(base: Base, objective: str) -> Base:
    settings = resolve(base.settings)
    objective_of(settings, objective)  # refuses one that is not scored
    if base.search and settings.data.val == 0:
        raise UserError("A search compares trials on validation pairs, but data.val is 0. Raise it, to 0.15 say.")
    search, ablation = base.search and _checked_search(base.search, base.settings), base.ablation
    if ablation:
        if ablation.retune and not search:
            raise UserError("ablation.retune repeats the base's search, and there is none. Add a `search:`.")
        ablation = _checked_ablation(ablation, base.settings)
    base = base.model_copy(update={"settings": _plain(base.settings, {}), "search": search, "ablation": ablation})
    list(possible_settings(base))  # keys that are valid alone may still not fit together
    _check_presets(base)
    return base.model_copy(update={"twins": _twins(base)})


def _checked_ablation(ablation: Ablation, declared: Keys) -> Ablation:
    parts: dict[str, Keys] = {key: {} for key in (*NAMED_CHANGES, "sweep")}
    for key, noun in NAMED_CHANGES.items():
        before = declared
        for name, changes in getattr(ablation, key).items():
            with within(f"In the {noun} {name!r}"):
                if name == BASE:
                    raise UserError("that name belongs to the row without changes. Choose another.")
                _check_comparable(changes)
                parts[key][name] = _plain(changes, before)
            before = before | changes if key == "steps" else declared
    with within("In ablation.sweep"):
        _check_comparable(ablation.sweep)
        for key, values in ablation.sweep.items():
            parts["sweep"][key] = tuple(_plain({key: value}, declared)[key] for value in values)
    ablation = ablation.model_copy(update=parts)
    if (rows := len(ablation.questions({}).rows)) > MOST_ROWS:
        raise UserError(f"The ablation has {rows} rows, and the limit is {MOST_ROWS}. Split it into several bases.")
    return ablation


def _twins(base: Base) -> dict[str, str]:
    """For each row whose settings equal an earlier row's, whatever a search may choose: that row."""
    searched, firsts, twins = list(alternatives(base)), dict[str, str](), {}
    for row, changes in base.rows.items():
        settings = [resolve(base.settings | keys | changes).dotted() for keys in searched]
        if (first := firsts.setdefault(json.dumps(settings, sort_keys=True), row)) != row:
            twins[row] = first
    return twins


def _checked_search(search: Search, declared: Keys) -> Search:
    with within("In search.space"):
        _check_comparable(search.space)
        space = {key: _checked_dimension(key, dimension, declared) for key, dimension in search.space.items()}
    for key, dimension in space.items():
        if any(other in space and space[other].when for other in dimension.when):
            raise UserError(f"search.space.{key} depends on a key that is itself conditional. Put both in one `when`.")
    with within("In search.scale"):
        _check_comparable({key: value for key, value in search.scale.items() if key not in ("eval.every", "eval.size")})
        if both := search.scale.keys() & space.keys():
            raise UserError(f"{min(both)} is also searched. Remove it from one of the two.")
        return search.model_copy(update={"space": space, "scale": _plain(search.scale, declared)})


def _checked_dimension(key: str, dimension: Dimension, declared: Keys) -> Dimension:
    def typed(name: str, value: Any) -> Any:
        return resolve(declared | dimension.when | {name: value}).dotted()[name]

    values = tuple(typed(key, value) for value in dimension.extremes)
    if dimension.bounds and not all(type(value) in (int, float) for value in values):
        raise UserError(f"{key} is not a number, so it has no range. Use choice: [...].")
    if any(value in values[:index] for index, value in enumerate(values)):
        raise UserError(f"{key} has the same choice twice. Remove one.")
    when = {name: typed(name, value) for name, value in dimension.when.items()}
    return dimension.model_copy(update={"when": when} | ({"choice": values} if dimension.choice else {}))


def _plain(changes: Keys, declared: Keys) -> Keys:
    """Replaces each value whose meaning depends on its setting, such as an unquoted `1.10`, by what it means there."""
    meant = resolve(declared | changes).dotted()
    return {key: given if as_value(given) == given else meant[key] for key, given in changes.items()}


def _check_comparable(keys: Keys) -> None:
    if key := next((key for key in keys if key.startswith(SHARED_KEYS)), None):
        raise UserError(f"{key} decides how runs are compared, so it cannot differ between them. Set it in the base.")


def _check_presets(base: Base) -> None:
    """Refuses a `model.preset` unless at least one of the models that it applies to has presets."""
    for row, keys in (base.rows | {BASE: base.settings}).items():
        if keys.get("model.preset") is None or is_stored(keys):
            continue
        rows = [name for name, changes in base.rows.items() if "model.preset" not in changes] if row == BASE else [row]
        models = [model_name(base.keys_of(each, searched)) for each in rows for searched in alternatives(base, each)]
        if not any(family(model).has_presets for model in models):
            with within(_place_of_row(row)):
                raise UserError(
                    f"model.preset is {keys['model.preset']}, but {models[0]} has no presets. "
                    "Remove it (model.preset=null), or subclass a built-in generator such as sketchnets.panet.PANet."
                )


def _place_of_row(row: str) -> str:
    return "" if row == BASE else f"In the variant {row!r}"
