"""Links into MLflow's pages, which open with the scores in view."""

import json
import math
from urllib.parse import quote

from sketchlab.metrics import metric_named
from sketchlab.tracking.mirror import Mirror
from sketchlab.tracking.table_view import VIEW

CLASSIC = "workflowType=machine_learning"  # a direct link does not look at the kind of experiment
MOST_COMPARED = 50  # the page fetches each run by itself


def runs_page(mirror: Mirror) -> str:
    return f"/#/experiments/{mirror.experiment}/runs?viewStateShareKey={VIEW}&{CLASSIC}"


def comparison_page(mirror: Mirror) -> str:
    """Of every trial, or of the best on validation where there are too many."""
    state = mirror.history.state
    objective = state.study.objective
    runs = [mirror.runs.logged[run.id] for run in state.active()]
    ranked = sorted(runs, key=lambda run: -metric_named(objective).merit(run.latest.get(f"best/{objective}", math.nan)))
    ids = [run.id for run in ranked[:MOST_COMPARED]]
    return f"/#/compare-runs?runs={_listed(ids)}&experiments={_listed([mirror.experiment])}&{CLASSIC}"


def _listed(items: list[str]) -> str:
    return quote(json.dumps(items, separators=(",", ":")), safe=",")
