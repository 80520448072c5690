"""A saved view of the runs table. MLflow's own shows no metric and no parameter until they are picked."""

import json

from sketchlab.metrics import METRICS, in_order
from sketchlab.record.state import State
from sketchlab.report.frames import evaluations_of

VIEW = "sketchlab"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"


def table_view(state: State) -> str:
    study = state.study
    scored = evaluations_of(*state.active())
    metrics = dict.fromkeys(["gain", *in_order([*METRICS, *(metric for each in scored for metric in each.scores)])])
    scores = [f"{group}/{metric}" for group in ("best", "test") for metric in metrics]
    searched = {key: None for base in study.bases.values() for search in base.searches.values() for key in search.space}
    columns = [
        *(f"metrics.`{name}`" for name in (*scores, f"difference/{study.objective}")),
        *(f"params.`{key}`" for key in searched),
        *(f"tags.`{name}`" for name in ("status", "verdict")),
    ]
    # No order is set, since MLflow nests runs only in its own. Without SHOW_ALL, charts draw the first ten runs.
    return json.dumps({"selectedColumns": columns, "runsHiddenMode": "SHOW_ALL"})
