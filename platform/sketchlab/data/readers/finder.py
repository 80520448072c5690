"""Finds the files that a list names, though it was written on another system or for another copy of the data."""

from collections import defaultdict
from pathlib import Path

from sketchlab.data.components import MASK_SUFFIXES
from sketchlab.data.pairing import folded
from sketchlab.errors import UserError, some


def folded_without_suffix(name: str) -> str:
    """Unlike a stem, it keeps the end of a name such as `anna.2`."""
    return folded(Path(name).stem if Path(name).suffix.lower() in MASK_SUFFIXES else name)


class Finder:
    """Letter case, the direction of slashes and the extension may differ, as long as only one file fits."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._contents: dict[Path, dict[str, list[str]]] = {}

    def file(self, written: str) -> Path:
        path = self._root / written.replace("\\", "/")
        if path.is_file():
            return path
        found = [each for each in self._like(path) if each.suffix.lower() in MASK_SUFFIXES]
        found = [each for each in found if folded(each.name) == folded(path.name)] or found
        if not found:
            raise UserError(f"there is no file {path}. Correct the path, which starts from the list's folder.")
        if len(found) > 1:
            raise UserError(f"{written} could be any of {some(found)}. Remove the spare files.")
        return found[0]

    def _like(self, path: Path) -> list[Path]:
        parents = [path.parent] if path.parent.is_dir() else filter(Path.is_dir, self._like(path.parent))
        key = folded_without_suffix(path.name)
        return [parent / name for parent in parents for name in self._content(parent).get(key, [])]

    def _content(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._contents:
            self._contents[folder] = defaultdict(list)
            for name in sorted(path.name for path in folder.iterdir()):
                self._contents[folder][folded_without_suffix(name)].append(name)
        return self._contents[folder]
