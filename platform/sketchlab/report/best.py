"""best/<base>/: the generator that is handed to the user."""

from sketchlab.analysis.search import best_run
from sketchlab.record.journal import Record
from sketchlab.record.run_files import GENERATOR, SETTINGS
from sketchlab.storage import Folder

ORIGIN = "run.txt"  # names the run that the other files are from; written last, so it vouches for them
MODEL_FILES = (GENERATOR, SETTINGS)


def write_best(record: Record) -> None:
    root, bases = record.folder / "best", record.state.study.bases
    for base in {*root.names(), *bases}:
        target = root / base
        run = best_run(record.state, base) if base in bases else None
        if run and _holds(target, run.id):
            continue
        for name in (ORIGIN, *MODEL_FILES):
            target.remove(name)
        # Users may clear runs/ to win disk space.
        if run and all(map(record.run_folder(run.id).has, MODEL_FILES)):
            for name in MODEL_FILES:
                record.run_folder(run.id).copy(name, target)
            target.write(ORIGIN, f"{run.id}\n".encode())
        else:
            target.remove_if_empty()
    root.remove_if_empty()


def _holds(target: Folder, run: str) -> bool:
    return all(map(target.has, (ORIGIN, *MODEL_FILES))) and target.read(ORIGIN) == f"{run}\n".encode()
