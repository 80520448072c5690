"""Makes an experiment's runs match their sheets. Any step may be broken off, and is safe to repeat."""

import math
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field

from mlflow.entities import Metric, Param, Run, RunStatus, RunTag, ViewType

from sketchlab.tracking.history import History
from sketchlab.tracking.sheets import Sheet
from sketchlab.tracking.store import Store

KEY = "sketchlab.run"
STAMP = "sketchlab.stamp"  # written last: a run that has it holds all that it stands for
ENTRY = "sketchlab.entry"  # how far into the record its sample strips reach
SUPERSEDED = "sketchlab.superseded"
PASSING_TAGS = ("message", "verdict", "lost_seeds", "changes", "samples")  # may stop being true

METRICS_PER_BATCH, PARAMS_PER_BATCH = 1000, 100  # MLflow's limits


@dataclass
class Logged:
    """What the store holds of a run."""

    id: str
    artifacts: str
    deleted: bool
    params: dict[str, str]
    tags: dict[str, str]
    latest: dict[str, float]
    points: dict[tuple[str, int], float] | None = field(default=None, repr=False)  # read when needed

    @staticmethod
    def of(run: Run) -> "Logged":
        info, data = run.info, run.data
        return Logged(
            info.run_id, info.artifact_uri, info.lifecycle_stage == "deleted", data.params, data.tags, data.metrics
        )


class Runs:
    def __init__(self, store: Store, experiment: str, history: History) -> None:
        self._store, self._api, self._experiment, self._history = store, store.api, experiment, history
        self.logged: dict[str, Logged] = {}  # by the key of their sheet
        token = None
        while True:
            page = self._api.search_runs([experiment], "", ViewType.ALL, max_results=500, page_token=token)
            for run in page:
                if KEY in run.data.tags and SUPERSEDED not in run.data.tags:
                    self.logged[run.data.tags[KEY]] = Logged.of(run)
            if not (token := page.token):
                break

    def is_current(self, key: str, stamp: str) -> bool:
        logged = self.logged.get(key)
        return logged is not None and not logged.deleted and logged.tags.get(STAMP) == stamp

    def hide(self, key: str) -> None:
        if (logged := self.logged.get(key)) and not logged.deleted:
            self._api.delete_run(logged.id)
            logged.deleted = True

    def write(self, sheet: Sheet, stamp: str) -> None:
        logged = self._open(sheet)
        self._write_params(logged, sheet)
        self._write_metrics(logged, sheet)
        self._write_strips(logged, sheet)
        end = _milliseconds(sheet.end) if sheet.end else None
        self._api.update_run_info(logged.id, RunStatus.from_string(sheet.status), end, sheet.name)
        for name in PASSING_TAGS:
            if name in logged.tags and name not in sheet.tags:
                self._api.delete_tag(logged.id, name)
                del logged.tags[name]
        reached = {ENTRY: str(self._history.length)} if sheet.strips else {}  # strips held back may be asked for later
        self.tag(logged, sheet.tags | reached | {STAMP: stamp})
        if sheet.end:
            logged.points = None

    def tag(self, logged: Logged, tags: dict[str, str]) -> None:
        if changed := [RunTag(name, value) for name, value in tags.items() if logged.tags.get(name) != value]:
            self._api.log_batch(logged.id, [], [], changed)
            logged.tags |= tags

    def _open(self, sheet: Sheet) -> Logged:
        if logged := self.logged.get(sheet.key):
            if logged.deleted:
                self._api.restore_run(logged.id)
                logged.deleted = False
            if not self._contradicts(logged, sheet):
                return logged
            # MLflow can neither change nor remove a parameter or a point, so the run makes way for a new one.
            self._api.log_batch(logged.id, [], [], [RunTag(SUPERSEDED, "true")])
            self.hide(sheet.key)
        tags = [RunTag(name, value) for name, value in (sheet.tags | {KEY: sheet.key}).items()]
        run = self._api.create_run(self._experiment, "sketchlab", _milliseconds(sheet.start), tags, sheet.name)
        self.logged[sheet.key] = Logged.of(run)
        return self.logged[sheet.key]

    def _contradicts(self, logged: Logged, sheet: Sheet) -> bool:
        if any(sheet.params.get(name, value) != value for name, value in logged.params.items()):
            return True
        return sheet.tags["kind"] == "trial" and any(
            place not in sheet.curves or not _same(value, sheet.curves[place][0])
            for place, value in self._points(logged).items()
        )

    def _points(self, logged: Logged) -> dict[tuple[str, int], float]:
        if logged.points is None:
            ours = [name for name in logged.latest if name.startswith(("loss/", "val/", "best/", "test/", "searched/"))]
            logged.points = {
                (name, point.step): point.value
                for name in ours
                for point in self._api.get_metric_history(logged.id, name)
            }
        return logged.points

    def _write_params(self, logged: Logged, sheet: Sheet) -> None:
        params = [Param(name, value) for name, value in sheet.params.items() if name not in logged.params]
        for start in range(0, len(params), PARAMS_PER_BATCH):
            self._api.log_batch(logged.id, [], params[start : start + PARAMS_PER_BATCH], [])
        logged.params |= sheet.params

    def _write_metrics(self, logged: Logged, sheet: Sheet) -> None:
        if sheet.standing:
            standing = dict.fromkeys(logged.latest, math.nan) | sheet.standing
            now = _milliseconds(time.time())
            metrics = [
                Metric(name, value, now, self._history.length)
                for name, value in standing.items()
                if name not in logged.latest or not _same(logged.latest[name], value)
            ]
        else:
            known = self._points(logged)
            metrics = [
                Metric(name, value, _milliseconds(moment), epoch)
                for (name, epoch), (value, moment) in sheet.curves.items()
                if (name, epoch) not in known
            ]
            known |= {(metric.key, metric.step): metric.value for metric in metrics}
        for start in range(0, len(metrics), METRICS_PER_BATCH):
            self._api.log_batch(logged.id, metrics[start : start + METRICS_PER_BATCH], [], [])
        logged.latest |= {metric.key: metric.value for metric in metrics}

    def _write_strips(self, logged: Logged, sheet: Sheet) -> None:
        reached = int(logged.tags.get(ENTRY, 0))
        pictures = {}
        for name, scored in sheet.strips.items():
            if scored.entry > reached:
                with suppress(FileNotFoundError):  # a record copied without its pictures still has its scores
                    pictures[name] = self._history.samples(scored)
        if pictures:
            self._store.upload(logged.artifacts, pictures, "samples")


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _same(stored: float, value: float) -> bool:
    if math.isinf(value):  # which MLflow stores as the largest float
        return stored in (value, math.copysign(sys.float_info.max, value))
    return stored == value or (math.isnan(stored) and math.isnan(value))
