"""Brings one study's experiment up to date with its record."""

import uuid
from collections.abc import Callable
from dataclasses import replace

from filelock import FileLock
from mlflow.entities import ExperimentTag

from sketchlab.analysis.search import best_run
from sketchlab.record.run_files import GENERATOR
from sketchlab.record.study import BASE
from sketchlab.report.views import PAGE, TABLE_BY_SET, TABLES
from sketchlab.tracking.destination import digest
from sketchlab.tracking.experiments import experiment_for
from sketchlab.tracking.history import History
from sketchlab.tracking.logged_models import log_generator
from sketchlab.tracking.runs import Logged, Runs
from sketchlab.tracking.sheets import row_key, row_sheets, trial_sheet
from sketchlab.tracking.store import Store
from sketchlab.tracking.table_view import VIEW_TAG, table_view

DOCUMENTS = (PAGE, *TABLES, TABLE_BY_SET)
_DOCUMENTS_TAG = "sketchlab.documents"
_WRITER = "sketchlab.writer"


class Mirror:
    """It remembers what the store holds, so after an error it must make way for a new one."""

    def __init__(self, store: Store, history: History, on_progress: Callable[[float], object] = lambda _: None) -> None:
        self.store, self.history, self._on_progress = store, history, on_progress
        self._name = uuid.uuid4().hex
        self._lock = FileLock(store.destination.lock_file(history.fingerprint))
        with self._lock:
            self.experiment = experiment_for(store, history)
            self._take_over()

    def sync(self, results: bool = False, job_over: bool = False) -> None:
        """`results` adds the report and the winners. With `job_over`, runs that have not ended were interrupted."""
        with self._lock:
            self.history.refresh()  # under the lock, so never behind what another writer has logged
            tags = self.store.api.get_experiment(self.experiment).tags
            if tags.get(_WRITER) != self._name:
                self._take_over()
            if tags.get(VIEW_TAG) != (view := table_view(self.history.state)):
                self.store.api.set_experiment_tag(self.experiment, ExperimentTag(VIEW_TAG, view))
            self._sync_rows(job_over)
            self._sync_trials(job_over)
            if results:
                self._sync_documents()
                self._sync_models()

    def _take_over(self) -> None:
        """A job and `sketchlab ui` may take turns. Each leaves its name, so the other knows to read the runs anew."""
        self.store.api.set_experiment_tag(self.experiment, ExperimentTag(_WRITER, self._name))
        self.runs = Runs(self.store, self.experiment, self.history)

    def _sync_rows(self, job_over: bool) -> None:
        sheets = {sheet.key: sheet for sheet in row_sheets(self.history, job_over)}
        for key, sheet in sheets.items():
            # The record does not say that a job was interrupted, so such a row stays marked until the next job.
            jobs = len(self.history.state.declarations)
            stamp = digest(repr(sheet if sheet.status == "FINISHED" else (replace(sheet, status="", end=None), jobs)))
            if sheet.status == "KILLED" or not self.runs.is_current(key, stamp):
                self.runs.write(sheet, stamp)
        for key, logged in self.runs.logged.items():
            if logged.tags.get("kind") == "variant" and key not in sheets:
                self.runs.hide(key)

    def _sync_trials(self, job_over: bool) -> None:
        state = self.history.state
        for count, run in enumerate(state.runs.values(), 1):
            if run.retired:
                self.runs.hide(run.id)
                continue
            parent = None
            if run.proposal.phase == "ablation":
                row = self.runs.logged.get(row_key(run.proposal.base, run.proposal.variant))
                parent = row.id if row else None
            faces = self._takes_faces_of(run.id)
            stamp = f"{run.last_entry} {parent or ''}".strip() + ("" if faces else " without faces")
            if (job_over and not run.ended) or not self.runs.is_current(run.id, stamp):
                self.runs.write(trial_sheet(self.history, run, parent, job_over, faces), stamp)
                self._on_progress(count / len(state.runs))

    def _sync_documents(self) -> None:
        study, folder = self.history.state.study, self.history.folder
        faces = self.store.destination.takes_faces(study.upload_faces)
        documents = {name: folder.read(name) for name in DOCUMENTS if folder.has(name)}
        version = digest(repr(documents)) + ("" if faces else " without faces")
        holders = [self._holder_of_documents(base) for base in study.bases]
        behind = [holder for holder in holders if documents and holder and holder.tags.get(_DOCUMENTS_TAG) != version]
        if behind and PAGE in documents and not faces:
            from sketchlab.report.page import render  # only now: Matplotlib is slow to import

            documents[PAGE] = render(self.history, faces=False)[0].encode()
        for holder in behind:
            self.store.upload(holder.artifacts, documents)
            self.runs.tag(holder, {_DOCUMENTS_TAG: version})
            self._on_progress(1)

    def _holder_of_documents(self, base: str) -> Logged | None:
        best = best_run(self.history.state, base)
        holders = (self.runs.logged.get(key) for key in (row_key(base, BASE), best.id if best else ""))
        return next((logged for logged in holders if logged and not logged.deleted), None)

    def _sync_models(self) -> None:
        for base in self.history.state.declared.pairs:
            best = best_run(self.history.state, base)
            if best and self.history.run_folder(best.id).has(GENERATOR):
                logged, faces = self.runs.logged[best.id], self._takes_faces_of(best.id)
                log_generator(self.store, self.experiment, self.history, best, logged, faces)
            self._on_progress(1)

    def _takes_faces_of(self, run: str) -> bool:
        return self.store.destination.takes_faces(self.history.uploads_faces(run))
