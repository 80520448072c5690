"""Where MLflow's store is. This is settled without MLflow, which takes seconds to import."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from sketchlab.cache import cache_folder
from sketchlab.storage import Folder

DATABASE = "mlflow.db"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def without_credentials(text: str) -> str:
    """Drops the user, password and query from every URI in the text."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://\S*@", "://", text))


@dataclass(frozen=True)
class Destination:
    home: Path  # of the database and the artifacts, unless a server keeps them
    cache: Path
    named: str | None = field(repr=False)  # by MLFLOW_TRACKING_URI

    @staticmethod
    def of(out: Folder) -> "Destination":
        cache = cache_folder().absolute() / "mlflow"
        return Destination(out.local or cache / digest(out.label), cache, os.environ.get("MLFLOW_TRACKING_URI") or None)

    def __str__(self) -> str:
        return without_credentials(self.named).rstrip("/") if self.named else str(self.database)

    @property
    def is_server(self) -> bool:
        return bool(self.named and self.named.startswith(("http://", "https://", "databricks")))

    def takes_faces(self, upload_faces: bool) -> bool:
        """Only our own store is known to be private: a database too may be a server's, with its files anywhere."""
        return upload_faces or not self.named

    @property
    def database(self) -> Path:
        return self.home / DATABASE

    @property
    def plain_home(self) -> Path:
        """`home`, or a link to it where MLflow would take a part of its path for the syntax of a URI."""
        return self.cache / f"link-{digest(str(self.home))}" if re.search("[%?#;]", str(self.home)) else self.home

    @property
    def artifacts(self) -> Path:
        return self.plain_home / "mlflow-artifacts"

    def lock_file(self, purpose: str) -> Path:
        folder = self.cache / digest(str(self)) if self.named else self.home
        return folder / ".mlflow-locks" / digest(purpose)

    def explain(self, error: BaseException) -> str:
        """The root of an error in one line, fit to be shown."""
        seen = {id(error)}
        while (cause := error.__cause__ or error.__context__) and id(cause) not in seen:
            error = cause
            seen.add(id(error))
        line = without_credentials(str(error)).strip().partition("\n")[0]
        if password := re.search(r"://[^:/]*:(.+)@", self.named or ""):
            line = line.replace(password[1], "***")
        return line[:200] or type(error).__name__
