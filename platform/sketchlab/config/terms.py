"""The user's own loss term and metrics."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sketchlab.config import plugins
from sketchlab.config.settings import LossSettings, Section, Settings
from sketchlab.errors import UserError, suggest
from sketchlab.metrics import GAIN, GAIN_PARTS, METRICS, Metric

IMAGES = 2  # a function's first arguments are the two images; the rest are its settings


def loss_option_types(reference: object) -> type[Section]:
    if reference is None:
        return Section
    term = plugins.load(str(reference), "loss.own")
    options = plugins.options_of(term, skip=0 if isinstance(term, type) else IMAGES)
    if taken := options.model_fields.keys() & LossSettings().model_dump().keys():
        raise UserError(
            f"{reference} takes an argument {min(taken)}, but loss.{min(taken)} is sketchlab's own. Rename it."
        )
    return options


def build_own_loss(loss: LossSettings) -> Callable[..., Any] | None:
    if loss.own is None:
        return None
    term = plugins.load(loss.own, "loss.own")
    built: Callable[..., Any] = term(**loss.options) if isinstance(term, type) else partial(term, **loss.options)
    return built


def metrics_of(settings: Settings) -> dict[str, Metric]:
    """All that a run is scored on, by name. Gain follows from these."""
    ours = [*GAIN_PARTS, *(name for name in settings.eval.metrics if name in METRICS)]
    own = settings.eval.own_metrics.items()
    return {name: METRICS[name] for name in ours} | {name: _own_metric(name, reference) for name, reference in own}


def objective_of(settings: Settings, name: str) -> Metric:
    scored = metrics_of(settings) | {GAIN.name: GAIN}
    if name not in scored:
        hint = "Add it to eval.metrics." if name in METRICS else suggest(name, scored)
        raise UserError(f"The objective is {name}, which is not scored. {hint}")
    return scored[name]


def _own_metric(name: str, reference: str) -> Metric:
    found = plugins.load(reference, "eval.metrics")
    function = found() if isinstance(found, type) else found
    lower_is_better, over_set = (bool(getattr(function, flag, False)) for flag in ("lower_is_better", "over_set"))
    return Metric(name, name, lower_is_better=lower_is_better, over_set=over_set, function=function)


def references(settings: Settings) -> list[str]:
    """All of the user's code that decides this run's weights."""
    return [name for name in (settings.model.name, settings.loss.own) if name and ":" in name]
