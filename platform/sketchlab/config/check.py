"""Finds mistakes in a study before anything runs. Checks that need the data or a built model are in `preflight`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sketchlab.config.generators import family
from sketchlab.config.plugins import objective_of
from sketchlab.config.resolve import is_stored, model_name, resolve
from sketchlab.config.settings import Keys, Settings
from sketchlab.config.study import BASE, Base, Dimension, Search, Study
from sketchlab.config.values import as_value
from sketchlab.errors import UserError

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
        variants = {}
        for name, changes in ablation.variants.items():
            with within(f"In the variant {name!r}"):
                if name == BASE:
                    raise UserError("that name belongs to the row without changes. Choose another.")
                _check_comparable(changes)
                variants[name] = _plain(changes, base.settings)
        ablation = ablation.model_copy(update={"variants": variants})
    base = base.model_copy(update={"settings": _plain(base.settings, {}), "search": search, "ablation": ablation})
    list(possible_settings(base))  # keys that are valid alone may still not fit together
    _check_presets(base)
    return base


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
