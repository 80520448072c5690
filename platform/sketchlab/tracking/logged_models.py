"""Logs a run's generator as an MLflow model."""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import numpy as np
from mlflow.entities import LoggedModelOutput, LoggedModelParameter, LoggedModelStatus, LoggedModelTag
from mlflow.models import Model, ModelSignature
from mlflow.types import Schema, TensorSpec

from sketchlab.config.generators import outline
from sketchlab.config.imports import own_sources, top_of
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Settings
from sketchlab.data.components import COMPONENTS
from sketchlab.errors import UserError, counted
from sketchlab.progress import say
from sketchlab.record.run_files import GENERATOR, SETTINGS
from sketchlab.record.state import Run
from sketchlab.tracking.history import History
from sketchlab.tracking.runs import Logged
from sketchlab.tracking.store import Store

DATA = "data/generator"  # inside a logged model
REQUIREMENTS = ("sketchlab", "torch")
LEFT_OUT = "files_left_out"
# The user's package is copied whole, and any other file in it may hold faces: data, a notebook, a study's report.
SOURCES = (".py", ".so", ".c", ".cpp", ".cu", ".h", ".json", ".toml", ".txt", ".yaml", ".yml")


def log_generator(store: Store, experiment: str, history: History, run: Run, logged: Logged, faces: bool) -> None:
    """Does nothing if it is there already, and finishes one that was broken off."""
    api = store.api
    found = api.search_logged_models([experiment], f"source_run_id = '{logged.id}'")
    name = "generator-" + run.proposal.base.replace(".", "-")
    model = next((model for model in found if model.name == name), None)
    if model and model.status == LoggedModelStatus.READY and not (faces and LEFT_OUT in model.tags):
        return
    try:
        # Drawing needs no other settings, nor the code of a loss term or metric.
        keys = {key: value for key, value in run.proposal.settings.items() if key.startswith(("model.", "data."))}
        settings = resolve(keys)
        outline(settings)  # the user's constructor may no longer accept them
    except UserError as error:  # as when `sketchlab ui` is started far from the user's module
        say(f"The generator of {history.state.study.name} is not logged to MLflow as a model: {error}")
        return
    params = [LoggedModelParameter(*param) for param in logged.params.items()]
    model = model or api.create_logged_model(experiment, name, logged.id, [], params)

    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch) / "model"
        (empty := Path(scratch) / Path(DATA).name).mkdir()
        mlflow.pyfunc.save_model(
            str(saved),
            loader_module="sketchlab.tracking.pyfunc",
            data_path=str(empty),
            code_paths=_own_code(settings) or None,
            mlflow_model=Model(
                artifact_path=model.artifact_location,
                run_id=logged.id,
                model_id=model.model_id,
                signature=_signature(settings),
            ),
            pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in REQUIREMENTS],
        )
        if not faces and (removed := _keep_sources(saved / "code")):
            note = f"{counted(removed, 'file')} of your package may hold faces. upload_faces=true adds them."
            api.set_logged_model_tags(model.model_id, [LoggedModelTag(LEFT_OUT, note)])
        # Only now, which spares a copy of hundreds of megabytes.
        history.run_folder(run.id).download(GENERATOR, saved / DATA / GENERATOR)
        (saved / DATA / SETTINGS).write_text(json.dumps(run.proposal.settings, indent=2))
        store.files(model.artifact_location).log_artifacts(str(saved))

    if faces and LEFT_OUT in model.tags:
        api.delete_logged_model_tag(model.model_id, LEFT_OUT)
    outputs = api.get_run(logged.id).outputs
    if not outputs or all(output.model_id != model.model_id for output in outputs.model_outputs):
        api.log_outputs(logged.id, [LoggedModelOutput(model.model_id, 0)])
    api.finalize_logged_model(model.model_id, LoggedModelStatus.READY)


def _own_code(settings: Settings) -> list[str]:
    modules = own_sources([settings.model.name] if ":" in settings.model.name else [])
    return sorted({str(top) for module in modules if (top := top_of(module))})


def _keep_sources(code: Path) -> int:
    """Removes all other files, and returns their number."""
    others = [path for path in code.rglob("*") if path.is_file() and path.suffix not in SOURCES]
    for path in others:
        path.unlink()
    return len(others)


def _signature(settings: Settings) -> ModelSignature:
    def images(channels: int, name: str | None = None) -> TensorSpec:
        return TensorSpec(np.dtype(np.uint8), (-1, -1, -1, channels), name)

    reads_masks = outline(settings).reads_masks
    inputs = [images(-1, "images"), images(len(COMPONENTS), "masks")] if reads_masks else [images(-1)]
    return ModelSignature(Schema(list(inputs)), Schema([images(settings.data.channels[1])]))
