"""Where files are kept: a folder on a local disk or in a bucket, and this machine's cache."""

import errno
import os
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from sketchlab.errors import UserError
from sketchlab.progress import say

T = TypeVar("T")

OUTAGE_SECONDS = 30 * 60  # how long a study waits for its bucket
RETRY_SECONDS = 2
DISK_FULL = re.compile(f"{os.strerror(errno.ENOSPC)}|{os.strerror(errno.EDQUOT)}")
# Arrow raises one class for all that a bucket can do wrong. These are the errors that waiting will not mend.
REFUSED = re.compile(
    "ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|PERMISSION_DENIED|UNAUTHENTICATED"
)


@dataclass(frozen=True)
class Folder:
    filesystem: fs.FileSystem = field(repr=False)
    path: str
    label: str  # what people are shown; never holds credentials
    patience: float = 0  # seconds for which a bucket that does not answer is tried again

    @staticmethod
    def at(location: str | Path) -> "Folder":
        if "://" not in str(location):
            path = str(Path(location).expanduser().resolve())
            return Folder(fs.LocalFileSystem(), path, path)
        scheme = urlsplit(str(location)).scheme
        try:
            filesystem, path = fs.FileSystem.from_uri(str(location))
        except (pa.ArrowException, OSError):
            # Arrow's message quotes the URI, and with it any credentials.
            raise UserError(
                f"The {scheme}:// location cannot be opened. Check the bucket's name and the connection. "
                "A location is a folder, s3://BUCKET/PATH or gs://BUCKET/PATH."
            ) from None
        path = path.rstrip("/")
        return Folder(filesystem, path, path if scheme == "file" else f"{scheme}://{path}")

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, path=f"{self.path}/{name}", label=f"{self.label}/{name}")

    def __str__(self) -> str:
        return self.label

    @property
    def local(self) -> Path | None:
        return Path(self.path) if isinstance(self.filesystem, fs.LocalFileSystem) else None

    def patient(self) -> "Folder":
        """The same folder, but its requests are retried during an outage. A wrong address is still refused at once."""
        self.names()
        return replace(self, patience=OUTAGE_SECONDS)

    def names(self) -> list[str]:
        selector = fs.FileSelector(self.path, allow_not_found=True)
        entries = self._with_retries(lambda: self.filesystem.get_file_info(selector))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    def has(self, name: str) -> bool:
        info = self._with_retries(lambda: self.filesystem.get_file_info(f"{self.path}/{name}"))
        return bool(info.type != fs.FileType.NotFound)

    def read(self, name: str) -> bytes:
        def whole() -> bytes:
            with self.filesystem.open_input_stream(f"{self.path}/{name}", compression=None) as stream:
                return bytes(stream.read())

        return self._with_retries(whole)

    def write(self, name: str, content: bytes) -> None:
        with self.staged(name) as path:
            path.write_bytes(content)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._with_retries(lambda: self.filesystem.delete_file(f"{self.path}/{name}"))

    def remove_if_empty(self) -> None:
        if self.local:
            with suppress(OSError):
                self.local.rmdir()

    def copy(self, name: str, target: "Folder") -> None:
        with target.staged(name) as path:
            self.download(name, path)

    def download(self, name: str, target: Path) -> None:
        self._with_retries(
            lambda: fs.copy_files(f"{self.path}/{name}", str(target), self.filesystem, fs.LocalFileSystem())
        )

    @contextmanager
    def fetched(self, name: str) -> Iterator[Path]:
        """The file on a local disk, for a library that reads only paths."""
        if self.local:
            yield self.local / name
            return
        with tempfile.TemporaryDirectory() as scratch:
            self.download(name, Path(scratch) / "file")
            yield Path(scratch) / "file"

    @contextmanager
    def staged(self, name: str) -> Iterator[Path]:
        """A local path to write. The file gets its real name only once it is whole, so a crash leaves no part of it."""
        if self.local is None:
            with tempfile.TemporaryDirectory() as scratch:
                source, target = f"{scratch}/file", f"{self.path}/{name}"
                yield Path(source)
                self._with_retries(lambda: fs.copy_files(source, target, fs.LocalFileSystem(), self.filesystem))
            return
        final = self.local / name
        final.parent.mkdir(parents=True, exist_ok=True)
        partial = final.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            yield partial
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)

    def sweep(self) -> None:
        """Removes the partial files that killed writers left. Call it only while nothing is writing to the folder."""
        for pattern in (".*.partial", ".tmp*"):  # ours, and safetensors' own
            for partial in self.local.rglob(pattern) if self.local else ():
                partial.unlink(missing_ok=True)

    def _with_retries(self, request: Callable[[], T]) -> T:
        deadline, attempt = None, 0
        while True:
            try:
                return request()
            except OSError as error:
                if isinstance(error, FileNotFoundError) or DISK_FULL.search(str(error)):
                    raise
                deadline = deadline or time.monotonic() + self.patience
                if self.local or REFUSED.search(str(error)) or time.monotonic() >= deadline:
                    advice = "Check the location and its permissions."
                    raise UserError(f"{self} cannot be used: {error}\n{advice}") from None
                if attempt == 0:
                    waiting = f"The bucket does not answer. Waiting for it, up to {self.patience / 60:.0f} minutes."
                    _say_once_a_minute(waiting, int(time.time() // 60))
                attempt += 1
                time.sleep(RETRY_SECONDS)


def make_writable_folder(folder: Path) -> None:
    """Creates a local output folder and tries writing to it, so that a command fails before its slow work."""
    with _writing_output(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write_file(path: Path, content: bytes) -> None:
    """Writes a local output file whole, or not at all."""
    with _writing_output(path):
        Folder.at(path.parent).write(path.name, content)


@contextmanager
def _writing_output(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} cannot be written ({error.strerror}). Choose another folder with --out.") from error


def bare_uri(text: str) -> str:
    """The URI without its credentials and options. Text that holds no URI is left as it is."""
    start, separator, rest = text.partition("://")
    return start + separator + rest.rpartition("@")[2].partition("?")[0]


@lru_cache(maxsize=1)
def _say_once_a_minute(message: str, minute: int) -> None:
    """Several threads meet the same outage. The cache drops repeats within the same `minute`."""
    say(message)


def cache_folder() -> Path:
    return Path(os.environ.get("SKETCHLAB_CACHE", "~/.cache/sketchlab")).expanduser()


def cached_file(name: str, write: Callable[[Path], object]) -> Path:
    """The cache's file of this name. If it is missing, one process writes it while the others wait."""
    path = cache_folder() / name
    if os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises in a folder that may not be entered)
        return path
    with writing_to_cache(), ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(f"{path}.lock"))
        except OSError as error:
            if DISK_FULL.search(str(error)):
                raise
            raise UserError(
                f"The cache in {cache_folder()} cannot be written ({error.strerror}). "
                "Set SKETCHLAB_CACHE to a folder that you may write to."
            ) from None
        if not path.exists():
            partial = Path(f"{path}.partial")
            try:
                write(partial)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    return path


@contextmanager
def writing_to_cache() -> Iterator[None]:
    """Reports a full disk as the cache's. Libraries wrap that error in their own, so it is recognised by its text."""
    try:
        yield
    except Exception as error:
        if not DISK_FULL.search(str(error)):
            raise
        # This message must not match DISK_FULL, or a study would report that its own disk is full.
        raise UserError(
            f"The disk that holds the cache in {cache_folder()} is full. Free some space (the cache can be deleted "
            "while nothing is running), or set SKETCHLAB_CACHE to a folder on another disk. Then run the command again."
        ) from None
