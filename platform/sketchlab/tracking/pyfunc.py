"""A generator as an MLflow model: how it is logged, found and loaded.

Stored models name this module as their loader, so it must keep its name.
"""

import json
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlparse

import numpy as np

from sketchlab.config.generators import outline
from sketchlab.config.imports import own_sources, top_of
from sketchlab.config.resolve import resolve
from sketchlab.config.settings import Settings
from sketchlab.data.components import COMPONENTS
from sketchlab.errors import UserError, counted
from sketchlab.images import Pixels
from sketchlab.inference.predictor import Predictor
from sketchlab.progress import say
from sketchlab.record.run_files import GENERATOR, SETTINGS
from sketchlab.record.state import Run
from sketchlab.storage import Folder, cached_file
from sketchlab.tracking.contents import RECORD_TAG, RUN_TAG, STUDY_TAG, History
from sketchlab.tracking.internals import quiet_mlflow
from sketchlab.tracking.store import Store, digest

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import LoggedModel

DATA = "data/generator"  # the folder of the weights, inside a logged model
LEFT_OUT_TAG = "files_left_out"
# The user's package is copied whole, and any other file in it may hold faces: data, a notebook, a study's report.
SOURCES = (".py", ".so", ".c", ".cpp", ".cu", ".h", ".json", ".toml", ".txt", ".yaml", ".yml")


@dataclass(frozen=True)
class PyfuncModel:
    predictor: Predictor

    def predict(self, model_input: Pixels | dict[str, Pixels], params: object = None) -> Pixels:
        """Images of shape (count, height, width, 1 or 3), alone or as `images` beside their `masks`."""
        named = model_input if isinstance(model_input, dict) else {"images": model_input}
        images = named["images"]
        masks = named.get("masks", [None] * len(images))
        if not len(images) or images.shape[3] not in (1, 3):
            raise UserError(f"The images have shape {images.shape}. Pass (count, height, width, 1 or 3).")
        if len(masks) != len(images):
            raise UserError(f"There are {len(images)} images and {len(masks)} masks. Pass masks for each image.")
        return np.stack([self.predictor.draw(*inputs) for inputs in zip(images, masks, strict=True)])


def _load_pyfunc(path: str) -> PyfuncModel:
    """What `mlflow.pyfunc.load_model` calls."""
    return PyfuncModel(Predictor.load(path))


def log_generator(client: "MlflowClient", run_id: str, history: History, run: Run, faces: bool) -> None:
    """Does nothing if the model is there already, and completes one whose upload was interrupted."""
    from mlflow.entities import LoggedModelOutput

    logged, name = client.get_run(run_id), "generator-" + run.proposal.base.replace(".", "-")
    found = client.search_logged_models([logged.info.experiment_id], f"source_run_id = '{run_id}'")
    model = next((model for model in found if model.name == name), None)
    if model and model.status == "READY" and not (faces and LEFT_OUT_TAG in model.tags):
        return
    try:
        # Drawing needs no other settings, nor the code of a loss term or metric.
        keys = {key: value for key, value in run.proposal.settings.items() if key.startswith(("model.", "data."))}
        settings = resolve(keys)
        outline(settings)  # the user's constructor may no longer accept them
    except UserError as error:  # for example, `sketchlab ui` was started where the user's module cannot be found
        say(f"The generator of {history.state.study.name} is not logged to MLflow as a model: {error}")
        return
    model = model or client.create_logged_model(logged.info.experiment_id, name, run_id, params=logged.data.params)

    with tempfile.TemporaryDirectory() as scratch:
        saved = _save_without_weights(model, settings, Path(scratch))
        if not faces and (others := [p for p in saved.glob("code/**/*") if p.is_file() and p.suffix not in SOURCES]):
            for path in others:
                path.unlink()
            note = f"{counted(len(others), 'file')} of your package may hold faces. upload_faces=true adds them."
            client.set_logged_model_tags(model.model_id, {LEFT_OUT_TAG: note})
        history.run_folder(run.id).download(GENERATOR, saved / DATA / GENERATOR)
        (saved / DATA / SETTINGS).write_text(json.dumps(run.proposal.settings, indent=2))
        client.log_model_artifacts(model.model_id, str(saved))

    if faces and LEFT_OUT_TAG in model.tags:
        client.delete_logged_model_tag(model.model_id, LEFT_OUT_TAG)
    if not logged.outputs or all(output.model_id != model.model_id for output in logged.outputs.model_outputs):
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    client.finalize_logged_model(model.model_id, "READY")


def _save_without_weights(model: "LoggedModel", settings: Settings, scratch: Path) -> Path:
    """MLflow copies the data that it is given, so it gets an empty folder and not hundreds of megabytes."""
    from mlflow.models import Model, ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types import Schema, TensorSpec

    def images(channels: int, name: str | None = None) -> TensorSpec:
        return TensorSpec(np.dtype(np.uint8), (-1, -1, -1, channels), name)

    inputs = [images(-1, "images"), images(len(COMPONENTS), "masks")] if outline(settings).reads_masks else [images(-1)]
    signature = ModelSignature(Schema(list(inputs)), Schema([images(settings.data.channels[1])]))
    modules = own_sources([settings.model.name] if ":" in settings.model.name else [])
    (empty := scratch / Path(DATA).name).mkdir()
    save_model(
        str(scratch / "model"),
        loader_module=__name__,
        data_path=str(empty),
        code_paths=sorted({str(top) for module in modules if (top := top_of(module))}) or None,
        mlflow_model=Model(model.artifact_location, model.source_run_id, model_id=model.model_id, signature=signature),
        pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in ("sketchlab", "torch")],
    )
    return scratch / "model"


def model_folder(reference: str, out: Folder) -> Folder:
    """A folder with the generator of a run id, `runs:/ID`, `models:/ID` or `models:/NAME/VERSION`."""
    store = Store.of(out)
    if not store.named and not store.database.exists():
        raise UserError(
            f"There is no MLflow store for {out} in which to find {reference}. Give the study's --out, "
            "or name its best/<base> folder."
        )
    with quiet_mlflow():
        from mlflow.exceptions import MlflowException

        try:
            if reference.startswith("models:/"):
                return _of_model(store.connect(), reference.removeprefix("models:").strip("/"), out)
            return _of_run(store.connect(), reference.removeprefix("runs:").strip("/").partition("/")[0], out)
        except (MlflowException, OSError) as error:
            raise UserError(
                f"{reference} was not found in MLflow at {store} ({store.explain(error)}). "
                "Copy the id from `sketchlab ui`, and give the same --out."
            ) from None


def _of_model(client: "MlflowClient", reference: str, out: Folder) -> Folder:
    name, _, number = reference.partition("/")
    if "@" in name:
        source = client.get_model_version_by_alias(*name.rsplit("@", 1)).source
    elif number == "latest":
        if not (versions := client.get_registered_model(name).latest_versions):
            raise UserError(f"The registered model {name} has no version. Register one in `sketchlab ui`.")
        source = max(versions, key=lambda each: int(each.version)).source
    elif number:
        source = client.get_model_version(name, number).source
    else:
        source = client.get_logged_model(name).artifact_location
    location = str(source)
    if location.startswith(("models:/", "runs:/")):
        return model_folder(location, out)
    if location.startswith("file:") and (folder := Folder.at(unquote(urlparse(location).path)) / DATA).has(GENERATOR):
        return folder

    def download(target: Path) -> None:
        from mlflow.artifacts import download_artifacts

        uri = f"{location}/{DATA}/{GENERATOR}"
        Path(download_artifacts(uri, dst_path=str(target.parent), tracking_uri=client.tracking_uri)).replace(target)

    return Folder.at(cached_file(f"mlflow/models/{digest(location)}/{GENERATOR}", download).parent)


def _of_run(client: "MlflowClient", run_id: str, out: Folder) -> Folder:
    run = client.get_run(run_id)
    tags, title = run.data.tags, f"The MLflow run {run_id} ({run.info.run_name})"
    if tags.get("kind") == "variant":
        raise UserError(f"{title} stands for a row of the table. Name one of the seeds under it.")
    study = client.get_experiment(run.info.experiment_id).tags
    if RUN_TAG in tags and STUDY_TAG in study:
        history = History(out / study[STUDY_TAG])
        folder = history.run_folder(tags[RUN_TAG])
        if history.length and history.fingerprint == study[RECORD_TAG] and folder.has(GENERATOR):
            return folder
    if run.outputs and run.outputs.model_outputs:
        return _of_model(client, run.outputs.model_outputs[0].model_id, out)
    if (status := tags.get("status", "finished")) != "finished":
        raise UserError(f"{title} has no generator, as its status is {status}. Name a finished run.")
    raise UserError(
        f"{title} has no generator in {out}. Give the --out of its study, or name a run whose generator is kept. "
        "The study's `keep` says which: by default, a search's leaders and the ablation's runs."
    )
