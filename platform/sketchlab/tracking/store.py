"""Opens MLflow's store.

Stores are used directly, since `MlflowClient` prints links and ties metrics to a notebook's active model.
"""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking import _get_store
from sqlalchemy import URL

from sketchlab.tracking.destination import DATABASE, Destination


@dataclass(frozen=True)
class Store:
    destination: Destination
    uri: str
    api: Any  # an AbstractStore, most of whose methods have no types

    @staticmethod
    def open(destination: Destination) -> "Store":
        """Creates the database if there is none."""
        _link_home(destination)
        if destination.named:
            return Store(destination, destination.named, _get_store(destination.named))
        with FileLock(destination.lock_file("creation")):
            if not destination.database.exists():
                # Under another name at first: MLflow cannot finish a database whose creation was broken off.
                partial = destination.home / ".mlflow.partial"
                for leftover in destination.home.glob(f"{partial.name}*"):
                    leftover.unlink()
                _connect(partial.name, destination).engine.dispose()
                partial.replace(destination.database)
            api = _connect(DATABASE, destination)
        return Store(destination, api.db_uri, api)

    def files(self, location: str) -> ArtifactRepository:
        return get_artifact_repository(location, tracking_uri=self.uri)

    def upload(self, location: str, contents: Mapping[str, bytes], folder: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in contents.items():
                (Path(scratch) / name).write_bytes(content)
            self.files(location).log_artifacts(scratch, folder)


def _connect(name: str, destination: Destination) -> SqlAlchemyStore:
    uri = URL.create("sqlite", database=str(destination.plain_home / name)).render_as_string()
    if engine := SqlAlchemyStore._engine_map.get(uri):
        engine.dispose()  # its connections may lead to a file that was deleted since
    return SqlAlchemyStore(uri, destination.artifacts.as_uri())


def _link_home(destination: Destination) -> None:
    if destination.plain_home != destination.home:
        destination.plain_home.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            destination.plain_home.symlink_to(destination.home)
