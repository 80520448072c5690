"""A study's folder, and the numbered files in it that are each written once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import TypeAdapter, ValidationError

from sketchlab.errors import UserError
from sketchlab.record.events import FORMAT, Chosen, Ended, Event, Reported, Retired
from sketchlab.record.lease import Lease
from sketchlab.record.run_files import remove_checkpoints
from sketchlab.record.state import Scored, State
from sketchlab.storage import Folder

_EVENTS: TypeAdapter[Event] = TypeAdapter(Event)


class Record:
    """One job writes it. Anyone may read it meanwhile, and `refresh` to catch up."""

    def __init__(self, folder: Folder, lease: Lease | None = None) -> None:
        self.folder, self._lease = folder, lease
        self.state = State()
        self.length = 0
        self._entries = folder / "record"
        self.refresh()

    def refresh(self) -> None:
        while self._entries.has(name := f"{self.length + 1:07d}.json"):
            self._take(self._parse(name))

    def append(self, event: Event) -> None:
        if self._lease:
            self._lease.check()
        stem = f"{self.length + 1:07d}"
        if isinstance(event, Reported) and event.samples:
            self._entries.write(f"{stem}.png", event.samples)
        self._entries.write(f"{stem}.json", event.model_dump_json().encode())
        self._take(event)
        for run in self._never_resumed_after(event):
            remove_checkpoints(self.run_folder(run))

    def _never_resumed_after(self, event: Event) -> list[str]:
        match event:
            case Ended(status="finished" | "pruned" | "diverged"):
                return [event.run]
            case Chosen():
                return [
                    run.id for run in self.state.runs_of(event.base, event.variant, "search") if run.status == "failed"
                ]
            case Retired():
                return [run for run in event.runs if self.state.runs[run].lacks_work(test=False)]
        return []

    def samples(self, scored: Scored) -> bytes:
        """An evaluation's sample strip, as a PNG."""
        return self._entries.read(f"{scored.entry:07d}.png")

    def run_folder(self, run: str) -> Folder:
        """Where a run keeps its checkpoint, and then its generator."""
        return self.folder / "runs" / run

    def check_whole(self) -> None:
        """Refuses a record with a hole, which new entries would fill with the wrong history."""
        if sum(name.endswith(".json") for name in self._entries.names()) > self.length:
            raise UserError(
                f"{self._entries}/{self.length + 1:07d}.json is missing, though later entries exist. "
                "Copy it back, or give the study another name."
            )

    def _take(self, event: Event) -> None:
        self.length += 1
        self.state.apply(self.length, event)

    def _parse(self, name: str) -> Event:
        try:
            document = json.loads(self._entries.read(name))
            if document["format"] > FORMAT:
                raise UserError(f"{self.folder} was written by a newer sketchlab. Upgrade to read it.")
            return _EVENTS.validate_python(document)
        except (ValueError, KeyError, ValidationError):
            raise UserError(f"{self._entries}/{name} is damaged. Restore it, or give the study another name.") from None


@contextmanager
def writing(folder: Folder) -> Iterator[Record]:
    """The study's record, for the one job that may add to it."""
    with Lease(folder) as lease:
        record = Record(folder, lease)
        record.check_whole()
        (folder / "runs").sweep()
        yield record


def holds_a_study(folder: Folder) -> bool:
    return folder.has("record/0000001.json")


def studies_in(out: Folder) -> list[str]:
    names = out.names() if out.local is None or out.local.is_dir() else []
    return [name for name in names if holds_a_study(out / name)]
