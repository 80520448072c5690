"""What the commands do, for Python callers too."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from sketchlab.cache import cache_folder
from sketchlab.config.imports import look_again
from sketchlab.config.settings import Keys
from sketchlab.defaults import DEFAULT_OUT
from sketchlab.errors import UserError
from sketchlab.planning.setup import set_up
from sketchlab.planning.solo import train_here
from sketchlab.planning.stale import refuse_forgotten_data
from sketchlab.planning.switches import Switches
from sketchlab.record.journal import Record, writing
from sketchlab.report.results import Results
from sketchlab.report.views import write_views
from sketchlab.storage import DISK_FULL, Folder
from sketchlab.study.load import StudySource, load_study
from sketchlab.training.artist import Artist
from sketchlab.training.hardware import choose_device, fastest_precision

Location = str | Path

TRAIN = "train"  # the study folder of single runs


def run(
    study: StudySource,
    data: Location | None = None,
    out: Location = DEFAULT_OUT,
    overrides: Keys | None = None,
    rerun: bool = False,
) -> Results:
    """Runs a study, or what is missing of it. `study` is a YAML file, a shipped study's name or a dict."""
    spec, root = load_study(study, overrides), _lasting(out)
    if spec.name == TRAIN:
        raise UserError(f"The name {TRAIN!r} is kept for `sketchlab train`. Give the study another: name=NEW.")
    refuse_forgotten_data(Record(root / spec.name).state, data)
    setup = set_up(spec, _data_folder(data))
    Switches(setup).refuse_dead_ones()

    from sketchlab.cluster.conduct import conduct  # only now: Ray takes seconds to import, and `train` needs none

    with _recording(root, spec.name) as record:
        halted = conduct(setup, record, rerun)
    return Results(record, halted)


def train(
    overrides: Keys | None = None,
    data: Location | None = None,
    out: Location = DEFAULT_OUT,
    device: str | None = None,
    test: bool = False,
) -> Results:
    """Trains one run in this process. The test set is opened only if `test` says so."""
    study = load_study({"name": TRAIN}, overrides)
    [base] = study.bases.values()
    if base.search or base.ablation or study.resources.workers > 1 or study.budget.gpu_hours:
        raise UserError("`train` is one run in one process. For a search, an ablation, a budget or DDP, use `run`.")
    if device is None and study.resources.gpus is not None:
        device = "cuda" if study.resources.gpus else "cpu"
    chosen, root = choose_device(device), _lasting(out)
    setup = replace(set_up(study, _data_folder(data), test), precision=fastest_precision(chosen))
    with _recording(root, study.name) as record:
        train_here(setup, record, chosen, test)
    return Results(record)


def load(model: Location, device: str | None = None) -> Artist:
    """A trained generator, from a study's `best/<base>` folder."""
    look_again()
    return Artist.load(model, device)


@contextmanager
def _recording(out: Folder, name: str) -> Iterator[Record]:
    """The study's record, with MLflow following it. Its views are written however the work ends."""
    try:
        with writing(out / name) as record, _tracking(out, name):
            length = record.length
            try:
                yield record
            except BaseException:
                if record.length > length:
                    with suppress(Exception):  # the first error is the one to show
                        write_views(record)
                raise
            write_views(record)
    except Exception as error:
        if not DISK_FULL.search(str(error)):
            raise
        if not out.local:  # such a study keeps its log in the cache, and stages its files in the temporary folder
            raise UserError(
                f"A local disk is full, so the study in {out / name} stopped. Its results so far are whole. "
                f"Free some space in the cache, {cache_folder()}, and in the temporary folder, or move them with "
                "SKETCHLAB_CACHE and TMPDIR. Then run the same command again."
            ) from error
        raise UserError(
            f"The disk is full, so the study in {out / name} stopped. Its results so far are whole. "
            "Free some space, or move the folder and name it with --out, then run the same command again."
        ) from error


def _tracking(out: Folder, name: str) -> AbstractContextManager[object]:
    if find_spec("mlflow") is None:  # `train` also works on a machine with torch alone
        return nullcontext()
    from sketchlab.tracking.follow import following

    return following(out, name)


def _data_folder(data: Location | None) -> Location | None:
    if data and "://" not in str(data) and _in_uploaded_copy(path := Path(data).expanduser()) and not path.exists():
        raise UserError(f"There is no {data} in the job's uploaded copy of the project. Give --data an absolute path.")
    return data


def _lasting(out: Location) -> Folder:
    folder = Folder.at(out)
    if folder.local and _in_uploaded_copy(folder.local):
        raise UserError(
            f"--out {out} is inside the job's uploaded copy of the project, which Ray deletes when the job ends. "
            "Give an absolute path, or a bucket."
        )
    return folder.patient()


def _in_uploaded_copy(path: Path) -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "runtime_resources" in path.absolute().parts
