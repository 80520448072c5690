"""Where a data set lies: on a disk, or in a bucket that is mirrored into the cache."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from sketchlab.data.mask_files import MASK_SUFFIXES
from sketchlab.data.readers.name_lists import TEXT_SUFFIXES
from sketchlab.errors import UserError
from sketchlab.progress import tracked
from sketchlab.storage import Folder, bare_uri, cache_folder, writing_to_cache

MIRRORED_SUFFIXES = MASK_SUFFIXES | TEXT_SUFFIXES | {".parquet"}
DOWNLOAD_THREADS = 16


def label(root: Path | str) -> str:
    """An absolute path, or a URI without its credentials and options."""
    scheme, separator, _ = str(root).partition("://")
    if not separator:
        return str(Path(root).expanduser().resolve())
    if scheme == "file":
        return Folder.at(root).label
    return f"{scheme}://{bare_uri(str(root)).partition('://')[2].rstrip('/')}"


def on_disk(root: Path | str) -> Path:
    """The local path of the folder or list. A bucket's mirror is brought up to date first."""
    if "://" not in str(root):
        return Path(root).expanduser()
    folder = Folder.at(root)
    if folder.local:
        return folder.local
    mirror = cache_folder() / "buckets" / str(root).partition("://")[0]
    try:
        kind = folder.filesystem.get_file_info(folder.path).type
        if kind == fs.FileType.NotFound:
            raise UserError(f"There is nothing at {label(root)}. Check the bucket's name and the path.")
        # The paths in a list start from its folder, so that whole folder is mirrored.
        whole = replace(folder, path=folder.path.rpartition("/")[0]) if kind == fs.FileType.File else folder
        with writing_to_cache():
            mirror.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{mirror}.lock"):
                _update(mirror / whole.path.lstrip("/"), whole)
    except (pa.ArrowException, OSError):
        # The store's own message may quote the access key.
        raise UserError(
            f"{label(root)} cannot be copied into {mirror}. Check the credentials and the network."
        ) from None
    return mirror / folder.path.lstrip("/")


def _update(mirror: Path, folder: Folder) -> None:
    wanted = {}
    for entry in folder.filesystem.get_file_info(fs.FileSelector(folder.path, recursive=True)):
        name = PurePosixPath(entry.path).relative_to(folder.path)
        hidden = any(part.startswith(".") for part in name.parts)  # ".." too, which would leave the mirror
        if entry.is_file and name.suffix.lower() in MIRRORED_SUFFIXES and not hidden:
            wanted[mirror / name] = entry
    for path in list(mirror.rglob("*")):
        if path not in wanted and path.is_file():
            path.unlink()
    present = {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in wanted if path.is_file()}
    stale = {path: entry for path, entry in wanted.items() if present.get(path) != (entry.size, entry.mtime_ns)}
    with ThreadPoolExecutor(DOWNLOAD_THREADS) as pool:
        for _ in tracked(pool.map(partial(_download, folder), stale, stale.values()), "Downloading", len(stale)):
            pass


def _download(folder: Folder, path: Path, entry: fs.FileInfo) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    folder.download(entry.path.removeprefix(f"{folder.path}/"), path)
    if entry.mtime_ns is not None:  # set last, so that an interrupted download never looks current
        os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))
