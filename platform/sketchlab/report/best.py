"""best/<base>/: the generator that is handed to the user. No generator is ever deleted here if it is the only copy."""

import hashlib

from sketchlab.analysis.search import best_run
from sketchlab.record.journal import Record
from sketchlab.record.run_files import GENERATOR, MODEL_FILES, ORIGIN
from sketchlab.storage import Folder


def write_best(record: Record) -> None:
    root, origins = record.folder / "best", record.best_origins()
    wanted = {base: run.id for base in record.state.declared.pairs if (run := best_run(record.state, base))}
    for base, origin in origins.items():
        if wanted.get(base) != origin and origin in record.state.runs:
            record.restore_generator(origin)
            _clear(root / base)
    for base, origin in wanted.items():
        target, source = root / base, record.run_folder(origin)
        if origins.get(base) == origin or not source.has(GENERATOR):
            continue
        if target.has(GENERATOR) and (unknown := target.read(GENERATOR)) != source.read(GENERATOR):
            record.run_folder(f"unknown-{hashlib.sha256(unknown).hexdigest()[:12]}").write(GENERATOR, unknown)
        target.remove(ORIGIN)
        for name in filter(source.has, MODEL_FILES):
            source.copy(name, target)
        target.write(ORIGIN, f"{origin}\n".encode())
    root.remove_if_empty()


def _clear(folder: Folder) -> None:
    for name in (*MODEL_FILES, ORIGIN):
        folder.remove(name)
    folder.remove_if_empty()
