"""Finds, before anything runs, the mistakes that a study would otherwise meet hours later."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import yaml

from sketchlab.config.generators import family
from sketchlab.config.resolve import is_stored, model_name, resolve
from sketchlab.config.scalars import as_text, unquoted_in
from sketchlab.config.settings import Keys, metric_name
from sketchlab.config.study import BASE, Base, Dimension, Search, Study
from sketchlab.errors import UserError, suggest
from sketchlab.metrics import METRICS

# These decide how runs are compared, so all runs of a base must agree on them.
YARDSTICKS = ("eval.", "data.val", "data.direction", "data.mask_layout", "data.sets", "train.seed")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Says where in the study a mistake is."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}" if place else str(error)) from None


def place_of(study: Study, base: str) -> str:
    return f"In the base {base!r}" if len(study.bases) > 1 else ""


def checked(study: Study) -> Study:
    """The study, with each value read by the type of its setting."""
    bases = {}
    for name, base in study.bases.items():
        with within(place_of(study, name)):
            bases[name] = _settled_base(_checked_base(base, study.objective))
    return study.model_copy(update={"bases": bases})


def alternatives(base: Base, row: str = BASE) -> Iterator[Keys]:
    """Values that a search could hand this row: none, then each key at each of its extremes."""
    space = {
        key: values for key, values in (base.search.space if base.search else {}).items() if key not in base.rows[row]
    }
    singles = [dimension.when | {key: value} for key, dimension in space.items() for value in dimension.extremes]
    yield {}
    yield from singles
    # The model decides which other keys exist, so each is paired with every model that it could meet.
    for model in (keys for keys in singles if "model.name" in keys):
        yield from (keys | model for keys in singles if "model.name" not in keys)


def _checked_base(base: Base, objective: str) -> Base:
    settings = resolve(base.settings)
    scored = {"gain", "scoot", "fsim", *map(metric_name, settings.eval.metrics)}
    if objective not in scored:
        hint = "Add it to eval.metrics." if objective in METRICS else suggest(objective, scored)
        raise UserError(f"The objective is {objective}, which is not scored. {hint}")
    if base.search:
        if settings.data.val == 0:
            raise UserError("A search chooses on validation pairs, and data.val is 0. Raise it, to 0.15 say.")
        with within("In search.space"):
            _check_comparable(base.search.space)
            space = {key: _typed(key, dimension, base.settings) for key, dimension in base.search.space.items()}
            for searched in alternatives(base):
                resolve(base.settings | searched)
        if base.search.scale:
            with within("In search.scale"):
                _check_scale(base, base.search)
        for key, dimension in space.items():
            if any(other in space and space[other].when for other in dimension.when):
                raise UserError(
                    f"search.space.{key} depends on a key that is itself conditional. Put both in one `when`."
                )
        base = base.model_copy(update={"search": base.search.model_copy(update={"space": space})})
    if base.ablation:
        if base.ablation.retune and not base.search:
            raise UserError("ablation.retune repeats the base's search, and there is none. Add a `search:`.")
        for name, changes in base.ablation.variants.items():
            with within(f"In the variant {name!r}"):
                if name == BASE:
                    raise UserError("that name belongs to the row without changes. Choose another.")
                _check_comparable(changes)
                for searched in alternatives(base, name):
                    resolve(base.keys_of(name, searched))
                    if base.search_scale and base.search_of(name):
                        resolve(base.keys_of(name, searched, searching=True))
    _check_presets(base)
    return base


def _check_presets(base: Base) -> None:
    """A preset must reach a model that has one. A variant with a model of the user's may ignore its base's."""
    for row, keys in (base.rows | {BASE: base.settings}).items():
        if keys.get("model.preset") is None or is_stored(keys):
            continue
        reached = (
            [other for other, changes in base.rows.items() if "model.preset" not in changes] if row == BASE else [row]
        )
        models = [model_name(base.keys_of(each, searched)) for each in reached for searched in alternatives(base, each)]
        if not any(family(model).has_presets for model in models):
            with within("" if row == BASE else f"In the variant {row!r}"):
                raise UserError(
                    f"model.preset is {keys['model.preset']}, but {models[0]} has no presets. "
                    "Remove it (model.preset=null), or subclass a built-in generator such as sketchnets.panet.PANet."
                )


def _settled_base(base: Base) -> Base:
    """With values that mean the same when the record gives them back as JSON, where none is unquoted."""
    parts: Keys = {"settings": _settled(base.settings, {})}
    if base.search:
        parts["search"] = base.search.model_copy(update={"scale": _settled(base.search.scale, base.settings)})
    if base.ablation:
        variants = {name: _settled(changes, base.settings) for name, changes in base.ablation.variants.items()}
        parts["ablation"] = base.ablation.model_copy(update={"variants": variants})
    return base.model_copy(update=parts)


def _settled(changes: Keys, declared: Keys) -> Keys:
    def settled(key: str, given: Any) -> Any:
        value = resolve(declared | changes).dotted()[key]
        # Records hold 2e-4 as text, as YAML 1.1 reads it, and a study that is resumed must equal its record.
        if isinstance(given, str) and yaml.safe_load(given) == given:
            with suppress(UserError):
                if resolve(declared | changes | {key: as_text(given)}).dotted()[key] == value:
                    return as_text(given)
        return value

    return {key: settled(key, given) if any(unquoted_in(given)) else given for key, given in changes.items()}


def _check_scale(base: Base, search: Search) -> None:
    _check_comparable({key: value for key, value in search.scale.items() if key not in ("eval.every", "eval.size")})
    if both := search.scale.keys() & search.space.keys():
        raise UserError(f"{min(both)} is also searched. Remove it from one of the two.")
    for searched in alternatives(base):
        resolve(base.keys_of(BASE, searched, searching=True))


def _check_comparable(keys: Keys) -> None:
    for key in keys:
        if key.startswith(YARDSTICKS):
            raise UserError(
                f"{key} decides how runs are compared, so it cannot differ between them. Set it in the base."
            )


def _typed(key: str, dimension: Dimension, declared: Keys) -> Dimension:
    def typed(name: str, value: Any) -> Any:
        return resolve(declared | dimension.when | {name: value}).dotted()[name]

    values = tuple(typed(key, value) for value in dimension.extremes)
    if dimension.bounds and not all(type(value) in (int, float) for value in values):
        raise UserError(f"{key} is not a number, so it has no range. Use choice: [...].")
    if any(value in values[:index] for index, value in enumerate(values)):
        raise UserError(f"{key} has the same choice twice. Remove one.")
    when = {name: typed(name, value) for name, value in dimension.when.items()}
    return dimension.model_copy(update={"when": when} | ({"choice": values} if dimension.choice else {}))
