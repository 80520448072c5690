"""A study's folder, and the numbered files in it that are each written once."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import dropwhile
from typing import NoReturn

from pyarrow import ArrowException, BufferReader
from pyarrow.parquet import ParquetFile
from pydantic import TypeAdapter

from sketchlab.errors import UserError
from sketchlab.record.events import FORMAT, Chosen, Ended, Event, Reported, Retired
from sketchlab.record.lease import Lease
from sketchlab.record.migration import migrated
from sketchlab.record.run_files import GENERATOR, MODEL_FILES, ORIGIN, remove_checkpoints
from sketchlab.record.state import Scored, State
from sketchlab.storage import Folder

_EVENTS: TypeAdapter[Event] = TypeAdapter(Event)
ENTRY = re.compile(r"\d{7}\.json")
RUN_ID = re.compile(r".+-\d{3,}-[0-9a-f]{8}")
LENGTH = "entries.txt"  # how many entries the record had when the last job began or ended
RESULTS = "results.parquet"


class Record:
    """One job writes it. Anyone may read it meanwhile, and `refresh` to catch up."""

    def __init__(self, folder: Folder, lease: Lease | None = None) -> None:
        self.folder, self._lease = folder, lease
        self.state = State()
        self.length = 0
        self._entries = folder / "record"
        # These are looked at before the entries are read, since a running job may add to them meanwhile.
        names, seconds = set(self._entries.names()), self._seconds_in_results()
        numbers = [int(name[:7]) for name in names if ENTRY.fullmatch(name)]
        if folder.has(LENGTH) and (text := folder.read(LENGTH).strip()).isdigit():
            numbers.append(int(text))
        runs = filter(RUN_ID.fullmatch, {*(folder / "runs").names(), *self.best_origins().values(), *seconds})
        self.refresh()
        known = self.state.runs
        if self.length < max(numbers, default=0) or any(
            run not in known or known[run].seconds < seconds.get(run, 0) for run in runs
        ):
            self._refuse_without(f"{self.length + 1:07d}.json")
        # A record may be shared without any sample strips, and be resumed after that.
        scored = sorted(each.entry for run in known.values() for each in (*run.validations.values(), *run.tests))
        for strip in dropwhile(lambda name: name not in names, (f"{entry:07d}.png" for entry in scored)):
            if strip not in names and not self._entries.has(strip):
                self._refuse_without(strip)

    def _refuse_without(self, name: str) -> NoReturn:
        raise UserError(
            f"{self._entries}/{name} is missing, so the study's record is incomplete. "
            "Nothing was changed. Copy the record again, or give a new study another name."
        )

    def refresh(self) -> None:
        while self._entries.has(name := f"{self.length + 1:07d}.json"):
            try:
                self._take(self._parse(name))
            except (ValueError, LookupError, TypeError):
                raise UserError(
                    f"{self._entries}/{name} is damaged. Restore it, or give a new study another name."
                ) from None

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

    def best_origins(self) -> dict[str, str]:
        """By folder in best/: the run whose generator it holds."""
        root = self.folder / "best"
        whole = (name for name in root.names() if (root / name).has(ORIGIN) and (root / name).has(GENERATOR))
        return {name: (root / name).read(ORIGIN).decode(errors="replace").strip() for name in whole}

    def find_generator(self, run: str) -> Folder | None:
        """The folder that holds a run's generator. Users may clear runs/, and best/ then has the only copy."""
        if self.run_folder(run).has(GENERATOR):
            return self.run_folder(run)
        return next((self.folder / "best" / name for name, of in self.best_origins().items() if of == run), None)

    def restore_generator(self, run: str) -> bool:
        """Copies a run's generator back from best/ if need be. Returns whether the run's own folder now has it."""
        source, target = self.find_generator(run), self.run_folder(run)
        if source and source.path != target.path:
            for name in filter(source.has, MODEL_FILES):
                source.copy(name, target)
        return source is not None

    def _seconds_in_results(self) -> dict[str, float]:
        """Earlier releases left no count of their entries. The time of each run in their results stands in for it."""
        if self.folder.has(LENGTH) or not self.folder.has(RESULTS):
            return {}
        with suppress(ArrowException):  # it is only a view, and will be rebuilt
            columns = ParquetFile(BufferReader(self.folder.read(RESULTS))).read(["run", "seconds"]).to_pydict()
            return dict(zip(columns["run"], columns["seconds"], strict=True))
        return {}

    def _take(self, event: Event) -> None:
        self.length += 1
        self.state.apply(self.length, event)

    def _parse(self, name: str) -> Event:
        document = json.loads(self._entries.read(name))
        if document["format"] > FORMAT:
            raise UserError(f"{self.folder} was written by a newer sketchlab. Upgrade to read it.")
        return _EVENTS.validate_python(migrated(document))


@contextmanager
def writing(folder: Folder) -> Iterator[Record]:
    """The study's record, for the one job that may add to it."""
    with Lease(folder) as lease:
        record = Record(folder, lease)
        (folder / "runs").sweep()
        _write_length(record)
        try:
            yield record
        finally:
            _write_length(record)


def _write_length(record: Record) -> None:
    if record.length:
        with suppress(OSError, UserError):  # if this fails, an earlier count stays
            replace(record.folder, patience=0).write(LENGTH, f"{record.length}\n".encode())


def holds_a_study(folder: Folder) -> bool:
    """True also if the first entry is missing, so that such a study is refused as damaged and not ignored."""
    return any(folder.has(name) for name in ("record/0000001.json", "record/0000002.json", LENGTH))


def studies_in(out: Folder) -> list[str]:
    names = out.names() if out.local is None or out.local.is_dir() else []
    return [name for name in names if holds_a_study(out / name)]
