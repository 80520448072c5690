"""The record, with the facts about its past that MLflow shows and `State` does not keep."""

from sketchlab.record.events import Event, Proposed, Reported
from sketchlab.record.journal import Record
from sketchlab.storage import Folder
from sketchlab.tracking.destination import digest


class History(Record):
    def __init__(self, folder: Folder) -> None:
        self.started: dict[str, float] = {}  # by run: a retry does not move it
        self.workers: dict[str, int] = {}  # by run: as the study had it when the run got its settings
        self.epoch_times: dict[str, dict[int, float]] = {}  # by run, then epoch
        self._upload_faces: dict[str, bool] = {}  # by run of `sketchlab train`: as its latest command had it
        super().__init__(folder)

    @property
    def fingerprint(self) -> str:
        """Tells this study from an earlier one of the same name."""
        first = self.state.declarations[0]
        return digest(f"{first.study.name} {first.time!r}")

    def uploads_faces(self, run: str) -> bool:
        """Runs of `sketchlab train` share a record but not their data, so no command speaks for another's run."""
        return self._upload_faces.get(run, self.state.study.upload_faces)

    def _take(self, event: Event) -> None:
        if isinstance(event, Proposed):
            self.started.setdefault(event.run, event.time)
            if event.phase == "train":
                self._upload_faces[event.run] = self.state.study.upload_faces
            known = self.state.runs.get(event.run)
            if known is None or known.proposal.settings != event.settings:
                self.workers[event.run] = self.state.declared.allocation.workers
        elif isinstance(event, Reported):
            self.epoch_times.setdefault(event.run, {}).update(dict.fromkeys(event.losses, event.time))
        super()._take(event)
