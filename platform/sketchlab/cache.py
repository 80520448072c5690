"""Files that are costly to make, and shared by every process on a machine."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from sketchlab.errors import UserError
from sketchlab.storage import DISK_FULL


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
