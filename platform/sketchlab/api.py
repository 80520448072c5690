"""What the commands do, for Python callers too."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path

from sketchlab.analysis.search import best_run
from sketchlab.config.imports import look_again
from sketchlab.config.load import StudySource, load_study
from sketchlab.config.settings import Keys
from sketchlab.engine.single_run import TRAIN, SingleRun
from sketchlab.environment import DEFAULT_OUT
from sketchlab.errors import UserError
from sketchlab.hardware import choose_device
from sketchlab.inference.draw import draw_photos
from sketchlab.inference.predictor import Predictor
from sketchlab.preflight.checks import SwitchChecker
from sketchlab.preflight.setup import set_up
from sketchlab.preflight.stale import refuse_forgotten_data
from sketchlab.record.journal import Record, writing
from sketchlab.record.run_files import GENERATOR
from sketchlab.record.tensor_files import DamagedFileError
from sketchlab.report.results import Results
from sketchlab.report.views import write_views
from sketchlab.storage import DISK_FULL, Folder, cache_folder

Location = str | Path


def run(
    study: StudySource,
    data: Location | None = None,
    out: Location = DEFAULT_OUT,
    overrides: Keys | None = None,
    rerun: bool = False,
    keep_stale: bool = False,
) -> Results:
    """Runs a study, or what is missing of it. `study` is a YAML file, a shipped study's name or a dict."""
    spec, root = load_study(study, overrides), _durable_folder(out)
    if spec.name == TRAIN:
        raise UserError(f"The name {TRAIN!r} is kept for `sketchlab train`. Give the study another: name=NEW.")
    refuse_forgotten_data(Record(root / spec.name).state, data)
    setup = set_up(spec, _data_folder(data))
    SwitchChecker(setup).refuse_those_without_effect()

    from sketchlab.cluster.launch import run_on_cluster  # only now: Ray takes seconds to import, and `train` needs none

    with _open_record(root, spec.name) as record:
        halted = run_on_cluster(setup, record, rerun, keep_stale)
    return Results(record, halted)


def train(
    overrides: Keys | None = None,
    data: Location | None = None,
    out: Location = DEFAULT_OUT,
    device: str | None = None,
    test: bool = False,
) -> Results:
    """Trains one run in this process. The test set is opened only if `test` says so."""
    root, single = _durable_folder(out), SingleRun(overrides or {}, _data_folder(data), device, test)
    with _open_record(root, single.options.name) as record:
        single.train(record)
    return Results(record)


def draw(
    model: Location | Predictor,
    photos: Location,
    out: Location,
    *,
    masks: Location | None = None,
    mask_layout: str | None = None,
    batch: int = 8,
    device: str | None = None,
    store: Location = DEFAULT_OUT,
    overwrite: bool = False,
) -> list[Path]:
    """Draws a photo, or a folder of them, into `out`, and gives the pictures' paths. Finished ones are kept.

    Photos that cannot be drawn are named in a `UserError`, once all the others have been.
    """
    predictor = model if isinstance(model, Predictor) else load(model, device, store)
    return draw_photos(predictor, photos, out, masks, mask_layout, batch, overwrite)


def load(model: Location, device: str | None = None, store: Location = DEFAULT_OUT) -> Predictor:
    """A trained generator, from its folder or file, a study with one base, or an MLflow run in `store`."""
    look_again()
    name, device = str(model), str(choose_device(device))
    if re.fullmatch(r"(runs|models):/.*|[0-9a-f]{32}", name) and not Path(name).exists():
        from sketchlab.tracking.pyfunc import model_folder  # only now: MLflow is slow to import

        return Predictor.load(model_folder(name, Folder.at(store)), device)
    folder = Folder.at(model)
    if folder.filesystem.get_file_info(folder.path).is_file:
        parent, _, file = folder.path.rpartition("/")
        try:
            return Predictor.load(Folder(folder.filesystem, parent, folder.label.rpartition("/")[0]), device, name=file)
        except (DamagedFileError, KeyError):
            raise UserError(f"{folder} is no generator that this sketchlab can read. Name a {GENERATOR}.") from None
    if not folder.has(GENERATOR) and folder.path.split("/")[-2:-1] == ["runs"]:
        raise UserError(
            f"{folder} holds no generator. The study's `keep` says whose are kept: by default, those of a search's "
            "leaders and of the ablation. Name one of those runs, or the study's best/<base> folder."
        )
    if not folder.has(GENERATOR) and (record := Record(folder)).length:
        first, *others = bases = list(record.state.declared.pairs)
        if others:
            raise UserError(f"{folder} has the bases {', '.join(bases)}. Name one, as in {folder}/best/{first}.")
        if (run := best_run(record.state, first)) is None:
            raise UserError(f"No run in {folder} has finished. Run the study again to go on with it.")
        folder = record.run_folder(run.id)
    return Predictor.load(folder, device)


@contextmanager
def _open_record(out: Folder, name: str) -> Iterator[Record]:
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
    from sketchlab.tracking.sync import BackgroundSync

    return BackgroundSync(out, name)


def _data_folder(data: Location | None) -> Location | None:
    if data and "://" not in str(data) and _in_uploaded_copy(path := Path(data).expanduser()) and not path.exists():
        raise UserError(f"There is no {data} in the job's uploaded copy of the project. Give --data an absolute path.")
    return data


def _durable_folder(out: Location) -> Folder:
    folder = Folder.at(out)
    if folder.local and _in_uploaded_copy(folder.local):
        raise UserError(
            f"--out {out} is inside the job's uploaded copy of the project, which Ray deletes when the job ends. "
            "Give an absolute path, or a bucket."
        )
    return folder.patient()


def _in_uploaded_copy(path: Path) -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "runtime_resources" in path.absolute().parts
