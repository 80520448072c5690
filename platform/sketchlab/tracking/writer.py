"""Makes a study's MLflow experiment match its record. Any step may be interrupted, and is safe to repeat."""

import json
import math
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from sketchlab.analysis.search import best_run
from sketchlab.record.events import BASE
from sketchlab.record.run_files import GENERATOR
from sketchlab.report.views import PAGE, TABLE_BY_SET, TABLES
from sketchlab.tracking import contents
from sketchlab.tracking.contents import RECORD_TAG, RUN_TAG, STUDY_TAG, History, RunContents, row_key
from sketchlab.tracking.pyfunc import log_generator
from sketchlab.tracking.store import Store, digest

KEY_TAG = "sketchlab.key"  # by which an experiment is found again
WRITER_TAG = "sketchlab.writer"  # who last wrote to the experiment
VERSION_TAG = "sketchlab.stamp"  # written last, so a run that has it is complete up to that version
SAMPLES_TAG = "sketchlab.entry"  # the record's length when the run's sample strips were last uploaded
REPORT_TAG = "sketchlab.documents"  # a digest of the report and tables that the run holds
SUPERSEDED_TAG = "sketchlab.superseded"
VIEW = "sketchlab"  # the name of our saved view of the runs table
MOST_COMPARED = 50  # the comparison page fetches each run by itself


class LoggedRun:
    """What the store holds of a run."""

    def __init__(self, run: Run) -> None:
        self.id, self.start, self.deleted = run.info.run_id, run.info.start_time, run.info.lifecycle_stage == "deleted"
        self.params, self.tags, self.latest = run.data.params, run.data.tags, run.data.metrics
        self.points: dict[tuple[str, int], float] | None = None  # by metric and step; read only when needed


class ExperimentWriter:
    """It remembers what the store holds, which is unknown after an error. So then make a new one."""

    def __init__(self, store: Store, history: History, on_progress: Callable[[float], object] = lambda _: None) -> None:
        self._store, self._client, self._history, self._on_progress = store, store.connect(), history, on_progress
        self._name, self._lock = uuid.uuid4().hex, store.lock(history.fingerprint)
        self._runs: dict[str, LoggedRun] = {}  # by the key of their contents
        with self._lock:
            self._experiment = self._find_or_create_experiment()

    def sync(self, results: bool = False, job_over: bool = False) -> None:
        """`results` adds the report and the best generators. With `job_over`, unfinished runs were interrupted."""
        with self._lock:
            self._history.refresh()  # under the lock, so it is never behind what another writer has logged
            tags = self._client.get_experiment(self._experiment).tags
            if tags.get(WRITER_TAG) != self._name:  # a job and `sketchlab ui` may take turns
                self._client.set_experiment_tag(self._experiment, WRITER_TAG, self._name)
                self._read_runs()
            if tags.get(name := f"mlflow.sharedViewState.{VIEW}") != (view := contents.table_view(self._history.state)):
                self._client.set_experiment_tag(self._experiment, name, view)
            self._sync_rows(job_over)
            self._sync_trials(job_over)
            if results:
                self._sync_results()

    def links(self) -> tuple[str, str]:
        """The paths of the runs table and of the page that compares the trials (the best, if there are too many)."""
        state, experiment = self._history.state, self._experiment
        runs = [self._runs[run.id] for run in state.active()]
        runs.sort(key=lambda run: -state.objective.merit(run.latest.get(f"best/{state.objective.name}", math.nan)))
        ids = quote(json.dumps([run.id for run in runs[:MOST_COMPARED]], separators=(",", ":")), safe=",")
        layout = "workflowType=machine_learning"  # a direct link ignores the experiment's kind
        return (
            f"/#/experiments/{experiment}/runs?viewStateShareKey={VIEW}&{layout}",
            f"/#/compare-runs?runs={ids}&experiments={quote(json.dumps([experiment]))}&{layout}",
        )

    def _find_or_create_experiment(self) -> str:
        client, store, history, name = self._client, self._store, self._history, self._history.state.study.name
        # A database holds the absolute paths of its artifacts, so a folder that was moved needs a new experiment.
        key = digest(history.fingerprint + ("" if store.named else str(store.artifacts)))
        if found := client.search_experiments(ViewType.ALL, 1, f"tags.`{KEY_TAG}` = '{key}'"):
            if found[0].lifecycle_stage == "deleted":
                client.restore_experiment(found[0].experiment_id)
            return str(found[0].experiment_id)
        tags = {KEY_TAG: key, STUDY_TAG: name, RECORD_TAG: history.fingerprint}
        tags["mlflow.experimentKind"] = "custom_model_development"  # or it opens in the view for language models
        if other := client.get_experiment_by_name(name):
            if store.named or STUDY_TAG not in other.tags or other.lifecycle_stage == "deleted":
                # It may be someone else's, so it keeps its name.
                name += f" ({datetime.fromtimestamp(history.state.declarations[0].time):%Y-%m-%d} {key[:6]})"
            else:
                client.rename_experiment(other.experiment_id, f"{name} (earlier, {other.experiment_id})")
        return client.create_experiment(name, None if store.is_server else (store.artifacts / key).as_uri(), tags)

    def _read_runs(self) -> None:
        self._runs, token = {}, None
        while True:
            page = self._client.search_runs([self._experiment], "", ViewType.ALL, max_results=500, page_token=token)
            ours = (run for run in page if RUN_TAG in run.data.tags and SUPERSEDED_TAG not in run.data.tags)
            self._runs |= {run.data.tags[RUN_TAG]: LoggedRun(run) for run in ours}
            if not (token := page.token):
                return

    def _sync_rows(self, job_over: bool) -> None:
        rows = {row.key: row for row in contents.of_rows(self._history, job_over)}
        for key, row in rows.items():
            # The record does not say that a job was interrupted, so such a row stays KILLED until the next job starts.
            jobs = len(self._history.state.declarations)
            version = digest(repr(row if row.status == "FINISHED" else (replace(row, status="", end=None), jobs)))
            if row.status == "KILLED" or not self._is_current(key, version):
                self._write(row, version)
        for key, logged in self._runs.items():
            if logged.tags.get("kind") == "variant" and key not in rows:
                self._delete(key)

    def _sync_trials(self, job_over: bool) -> None:
        runs = self._history.state.runs
        for count, run in enumerate(runs.values(), 1):
            if run.retired:
                self._delete(run.id)
                continue
            row = self._runs.get(row_key(run.proposal.base, run.proposal.variant))
            parent = row.id if row and run.proposal.phase == "ablation" else None
            faces = self._may_upload_faces(run.id)
            version = f"{run.last_entry} {parent or ''}".strip() + ("" if faces else " without faces")
            if (job_over and not run.ended) or not self._is_current(run.id, version):
                self._write(contents.of_trial(self._history, run, parent, job_over, faces), version)
                self._on_progress(count / len(runs))

    def _sync_results(self) -> None:
        """Each base's row gets the report and the tables. Without an ablation, the best run gets them."""
        history, state = self._history, self._history.state
        faces = all(self._may_upload_faces(run.id) for run in state.active())
        files = {name: history.folder.read(name) for name in (PAGE, *TABLES, TABLE_BY_SET) if history.folder.has(name)}
        version, page_has_faces = digest(repr(files)) + ("" if faces else " without faces"), PAGE in files
        for base in dict.fromkeys(run.proposal.base for run in state.active()):
            best = best_run(state, base) if base in state.declared.pairs else None
            holders = (self._runs.get(key) for key in (row_key(base, BASE), best.id if best else ""))
            holder = next((logged for logged in holders if logged and not logged.deleted), None)
            if files and holder and holder.tags.get(REPORT_TAG) != version:
                if page_has_faces and not faces:
                    from sketchlab.report.page import render  # only now: Matplotlib is slow to import

                    files[PAGE], page_has_faces = render(history, faces=False)[0].encode(), False
                self._upload(holder, files)
                self._set_tags(holder, {REPORT_TAG: version})
                self._on_progress(1)
            if best and history.run_folder(best.id).has(GENERATOR):
                log_generator(self._client, self._runs[best.id].id, history, best, self._may_upload_faces(best.id))
            self._on_progress(1)

    def _may_upload_faces(self, run: str) -> bool:
        """Only our own store is known to be private. Even a named database may belong to a server."""
        return not self._store.named or self._history.upload_faces.get(run, self._history.state.study.upload_faces)

    def _is_current(self, key: str, version: str) -> bool:
        logged = self._runs.get(key)
        return logged is not None and not logged.deleted and logged.tags.get(VERSION_TAG) == version

    def _delete(self, key: str) -> None:
        if (logged := self._runs.get(key)) and not logged.deleted:
            self._client.delete_run(logged.id)
            logged.deleted = True

    def _write(self, wanted: RunContents, version: str) -> None:
        logged = self._find_or_create_run(wanted)
        params = [Param(name, value) for name, value in wanted.params.items() if name not in logged.params]
        metrics = self._missing_metrics(logged, wanted)
        self._client.log_batch(logged.id, metrics, params, synchronous=True)
        logged.params |= wanted.params
        logged.latest |= {metric.key: metric.value for metric in metrics}

        strips = {}
        for name, scored in wanted.strips.items():
            if scored.entry > int(logged.tags.get(SAMPLES_TAG, 0)):
                with suppress(FileNotFoundError):  # a record copied without its pictures still has its scores
                    strips[name] = self._history.samples(scored)
        if strips:
            self._upload(logged, strips, "samples")

        if wanted.end:
            self._client.set_terminated(logged.id, wanted.status, _milliseconds(wanted.end))
            logged.points = None  # frees the memory
        elif logged.tags.get("status") != "running":  # a parent, or a trial that was resumed
            self._client.update_run(logged.id, wanted.status)
        # Not set while strips are held back, since the study may ask for them later.
        uploaded = {SAMPLES_TAG: str(self._history.length)} if wanted.strips else {}
        self._set_tags(logged, {**wanted.tags, **uploaded, VERSION_TAG: version})

    def _find_or_create_run(self, wanted: RunContents) -> LoggedRun:
        if logged := self._runs.get(wanted.key):
            if logged.deleted:
                self._client.restore_run(logged.id)
                logged.deleted = False
            if not self._contradicts(logged, wanted):
                return logged
            # MLflow can neither change nor remove a parameter or a point, so a new run replaces this one.
            self._set_tags(logged, {SUPERSEDED_TAG: "true"})
            self._delete(wanted.key)
        tags = {name: value for name, value in wanted.tags.items() if value}
        tags |= {RUN_TAG: wanted.key, "mlflow.user": "sketchlab"}
        run = self._client.create_run(self._experiment, _milliseconds(wanted.start), tags)
        self._runs[wanted.key] = LoggedRun(run)
        return self._runs[wanted.key]

    def _contradicts(self, logged: LoggedRun, wanted: RunContents) -> bool:
        if any(wanted.params.get(name, value) != value for name, value in logged.params.items()):
            return True
        if wanted.summary is not None:
            return False
        return logged.start != _milliseconds(wanted.start) or any(  # a run that is trained again has a later start
            place not in wanted.curves or not _same(value, wanted.curves[place][0])
            for place, value in self._points(logged).items()
        )

    def _points(self, logged: LoggedRun) -> dict[tuple[str, int], float]:
        if logged.points is None:
            ours = [name for name in logged.latest if name.startswith(("loss/", "val/", "best/", "test/", "searched/"))]
            points = (point for name in ours for point in self._client.get_metric_history(logged.id, name))
            logged.points = {(point.key, point.step): point.value for point in points}
        return logged.points

    def _missing_metrics(self, logged: LoggedRun, wanted: RunContents) -> list[Metric]:
        if wanted.summary is not None:  # a metric cannot be removed, so one that no longer holds becomes NaN
            return [
                Metric(name, value, _milliseconds(time.time()), self._history.length)
                for name, value in (dict.fromkeys(logged.latest, math.nan) | wanted.summary).items()
                if name not in logged.latest or not _same(logged.latest[name], value)
            ]
        known = self._points(logged)
        new = {place: point for place, point in wanted.curves.items() if place not in known}
        known |= {place: value for place, (value, _) in new.items()}
        return [Metric(name, value, _milliseconds(moment), epoch) for (name, epoch), (value, moment) in new.items()]

    def _set_tags(self, logged: LoggedRun, tags: Mapping[str, str | None]) -> None:
        """A tag without a value is removed."""
        for name in [name for name, value in tags.items() if not value and name in logged.tags]:
            self._client.delete_tag(logged.id, name)
            del logged.tags[name]
        changed = {name: value for name, value in tags.items() if value and logged.tags.get(name) != value}
        self._client.log_batch(logged.id, tags=[RunTag(*tag) for tag in changed.items()], synchronous=True)
        logged.tags |= changed

    def _upload(self, logged: LoggedRun, files: Mapping[str, bytes], folder: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in files.items():
                (Path(scratch) / name).write_bytes(content)
            self._client.log_artifacts(logged.id, scratch, folder)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _same(stored: float, value: float) -> bool:
    if math.isinf(value):  # MLflow stores infinity as the largest float
        return stored in (value, math.copysign(sys.float_info.max, value))
    return stored == value or (math.isnan(stored) and math.isnan(value))
