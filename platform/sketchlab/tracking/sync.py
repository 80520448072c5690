"""The two times when MLflow is updated: in the background of a job, and when `sketchlab ui` is about to show it."""

import errno
import shlex
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sketchlab.errors import UserError
from sketchlab.progress import Progress, say
from sketchlab.record.journal import holds_a_study, studies_in
from sketchlab.storage import Folder
from sketchlab.tracking.contents import History
from sketchlab.tracking.internals import quiet_mlflow, web_app
from sketchlab.tracking.store import Store

if TYPE_CHECKING:
    from sketchlab.tracking.writer import ExperimentWriter

INTERVAL_SECONDS = 2
LONGEST_PAUSE_SECONDS = 30  # between attempts, while they fail
STALL_SECONDS = 60  # the last sync is abandoned after so long without progress
HOST = "127.0.0.1"  # MLflow asks for no password


class BackgroundSync(threading.Thread):
    """A `with` block in which MLflow is kept up to date. Training never waits for it, and never fails because of it."""

    def __init__(self, out: Folder, study: str) -> None:
        super().__init__(name="sketchlab-mlflow", daemon=True)
        self._out = out
        self._store = Store.of(out)  # not later, since HOME changes while Ray starts
        self._history = History(out / study)
        self._length_at_start = self._length_synced = self._history.length
        self._writer: ExperimentWriter | None = None
        self._job_over = threading.Event()
        self._error: str | None = None
        self._last_progress = time.monotonic()

    def run(self) -> None:
        pause = INTERVAL_SECONDS
        while not self._job_over.wait(pause):
            was_failing = self._error is not None
            self._attempt(last=False)
            if self._error and self._job_over.is_set():
                return  # it failed a moment ago, so another attempt would only delay the job's end
            if self._error and not was_failing:
                say(f"MLflow at {self._store} cannot be updated ({self._error}). The study goes on.")
            elif was_failing and not self._error:
                say(f"MLflow at {self._store} is up to date again.")
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if self._error else INTERVAL_SECONDS
        self._attempt(last=True)

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._note_progress()
        self._job_over.set()
        while self.is_alive() and time.monotonic() - self._last_progress < STALL_SECONDS:
            self.join(1)
        if error := "it does not answer" if self.is_alive() else self._error:
            say(
                f"MLflow at {self._store} is behind ({error}). Nothing is lost: "
                f"`sketchlab ui --out {shlex.quote(str(self._out))}` will catch up."
            )

    def _attempt(self, last: bool) -> None:
        history = self._history
        try:
            history.refresh()
            if history.length > (self._length_at_start if last else self._length_synced) and history.state.declarations:
                with quiet_mlflow():
                    from sketchlab.tracking.writer import ExperimentWriter

                    self._note_progress()
                    self._writer = self._writer or ExperimentWriter(self._store, history, self._note_progress)
                    self._writer.sync(results=last, job_over=last)
                self._length_synced = history.length
            self._error = None
        except Exception as error:  # whatever it is, training must not notice
            self._writer, self._error = None, self._store.explain(error)

    def _note_progress(self, _share: float = 0) -> None:
        self._last_progress = time.monotonic()


def read_studies(out: Folder) -> list[History]:
    """A damaged study is skipped with a message."""
    if holds_a_study(out):
        raise UserError(f"{out} is one study's folder. Give --out the folder that holds it.")
    histories = []
    for name in studies_in(out):
        try:
            histories.append(History(out / name))
        except UserError as error:
            say(f"{name} is left out: {error}")
    if not histories:
        raise UserError(f"There is no study in {out}. Give the --out that a study was run with, or run one first.")
    return histories


def catch_up(store: Store, histories: list[History]) -> list[tuple[str, str, str]]:
    """Brings the store up to date with these studies, creating it if need be. Returns each one's name and links."""
    with quiet_mlflow():
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        from sketchlab.tracking.writer import ExperimentWriter

        links = []
        try:
            for history in histories:
                with Progress(f"Updating MLflow from {history.state.study.name}") as progress:
                    writer = ExperimentWriter(store, history, progress.update)
                    writer.sync(results=True)
                links.append((history.state.study.name, *writer.links()))
        except (MlflowException, SQLAlchemyError, OSError) as error:
            advice = (
                "Check MLFLOW_TRACKING_URI and its server, or unset it to use a local store."
                if store.named
                else "Check that its folder can be written. If it is damaged, delete it: it is rebuilt from the record."
            )
            raise UserError(f"MLflow at {store} cannot be updated ({store.explain(error)}). {advice}") from None
    return links


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "may not be opened"
        raise UserError(f"Port {port} {cause}. Choose another with --port, or any free one with --port 0.") from None


def serve(store: Store, listener: socket.socket, on_ready: Callable[[], object]) -> None:
    """Serves MLflow's pages until Ctrl-C or SIGTERM."""
    import uvicorn

    with quiet_mlflow():
        uri = store.connect().tracking_uri
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), web_app(uri, store.artifacts.as_uri()) as app:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))
        on_ready()  # the socket already queues requests
        server.run([listener])
