"""Where MLflow's store is, and a client for it. MLflow takes seconds to import, so only `connect` does that."""

import hashlib
import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from sketchlab.storage import Folder, cache_folder
from sketchlab.tracking.internals import close_connections

if TYPE_CHECKING:
    from mlflow import MlflowClient


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def without_credentials(text: str) -> str:
    """Drops the user, password and query from every URI in the text."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://\S*@", "://", text))


@dataclass(frozen=True)
class Store:
    home: Path  # the folder of the database and the artifacts, unless a server keeps them
    cache: Path
    named: str | None = field(repr=False)  # the value of MLFLOW_TRACKING_URI; without it, the store is our own

    @staticmethod
    def of(out: Folder) -> "Store":
        cache = cache_folder().absolute() / "mlflow"
        return Store(out.local or cache / digest(out.label), cache, os.environ.get("MLFLOW_TRACKING_URI") or None)

    def __str__(self) -> str:
        return without_credentials(self.named).rstrip("/") if self.named else str(self.database)

    @property
    def is_server(self) -> bool:
        return bool(self.named and self.named.startswith(("http://", "https://", "databricks")))

    @property
    def database(self) -> Path:
        return self.home / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self._uri_safe_home / "mlflow-artifacts"

    @property
    def _uri_safe_home(self) -> Path:
        """`home`, or a link to it if its path has characters that MLflow would read as URI syntax."""
        return self.cache / f"link-{digest(str(self.home))}" if re.search("[%?#;]", str(self.home)) else self.home

    def connect(self) -> "MlflowClient":
        """Creates our own database if there is none. Call it, and use the client, inside `quiet_mlflow`."""
        from mlflow import MlflowClient
        from sqlalchemy import URL

        def client_of(name: str) -> MlflowClient:
            uri = URL.create("sqlite", database=str(self._uri_safe_home / name)).render_as_string()
            close_connections(uri)
            return MlflowClient(uri, uri)

        if self._uri_safe_home != self.home:
            self.cache.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self._uri_safe_home.symlink_to(self.home)
        if self.named:
            return MlflowClient(self.named, self.named)
        with self.lock("creation"):
            if not self.database.exists():
                # MLflow cannot finish a database whose creation was interrupted, so it is made under another name.
                # The name is new each time, since a process creates the tables only once for each URI.
                for leftover in self.home.glob(".mlflow.partial*"):
                    leftover.unlink()
                client_of(partial := f".mlflow.partial-{uuid.uuid4().hex}")
                (self.home / partial).replace(self.database)
            return client_of(self.database.name)

    def lock(self, purpose: str) -> FileLock:
        folder = self.cache / digest(str(self)) if self.named else self.home
        return FileLock(folder / ".mlflow-locks" / digest(purpose))

    def explain(self, error: BaseException) -> str:
        """The root cause of an error, in one line and without credentials."""
        seen = {id(error)}
        while (cause := error.__cause__ or error.__context__) and id(cause) not in seen:
            error = cause
            seen.add(id(error))
        line = without_credentials(str(error)).strip().partition("\n")[0]
        if password := re.search(r"://[^:/]*:(.+)@", self.named or ""):
            line = line.replace(password[1], "***")
        return line[:200] or type(error).__name__
