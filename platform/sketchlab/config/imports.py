"""Imports the user's modules as they are when a study is loaded, whatever this process imported before.

The source read at that moment is what enters a run's identity and what workers run. Later edits change neither.
"""

import importlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

import psutil

from sketchlab.config.own_code import OURS, own_sources


@dataclass(frozen=True)
class Source:
    path: Path
    text: bytes


Sources = Mapping[str, Source]  # by module name

_imported: dict[str, Source] = {}  # as this process last imported each
_checked: dict[str, Sources] = {}  # by named module, since the last `look_again`: it, and the own code that it imports
_folders: list[str] = []  # that were added to sys.path here


def look_again(*folders: Path) -> None:
    """Makes the next import of each module heed edits. Modules may lie in these folders, or else in the current one."""
    _checked.clear()
    importlib.invalidate_caches()
    latest = dict.fromkeys([*(str(folder.resolve()) for folder in (*folders, Path.cwd())), *_folders])
    sys.path[:] = [entry for entry in sys.path if entry not in _folders]
    _folders[:] = [entry for entry in latest if entry not in sys.path]
    sys.path += _folders  # last, so that nothing in them hides an installed package


def import_current(module: str) -> None:
    if module in _checked or module.partition(".")[0] in OURS:
        return
    if str(Path.cwd().resolve()) not in sys.path:
        look_again()
    loaded = set(sys.modules)
    # A module that has not changed is not imported twice, since its side effects would be repeated.
    if any(_is_outdated(name, source.path) for name, source in _imported.items() if name in loaded):
        _forget({name: source.path for name, source in _imported.items()})
    paths = own_sources([module])
    if any(_is_outdated(name, path) for name, path in paths.items() if name in loaded and name in sys.modules):
        _forget(paths)
    importlib.import_module(module)
    _checked[module] = {name: Source(path, path.read_bytes()) for name, path in own_sources([module]).items()}
    _imported.update(_checked[module])


def sources_of(references: Iterable[str]) -> Sources:
    """The user's code behind these `module:Name` references, in the order of its modules' names."""
    found: dict[str, Source] = {}
    for module in (reference.partition(":")[0] for reference in references):
        import_current(module)
        found |= _checked.get(module, {})
    return dict(sorted(found.items()))


def import_only_from(sources: Sources) -> None:
    """For a process that serves one run: these modules come from this source, and not from their files."""
    _checked.update(dict.fromkeys(sources, sources))
    sys.meta_path.insert(0, _SourceFinder(sources))


def _is_outdated(name: str, path: Path) -> bool:
    if "." not in name and (spec := PathFinder.find_spec(name)) and spec.origin not in (None, str(path)):
        return True  # another study's folder has a module of the same name
    if not path.exists():
        return True
    if name in _imported:
        return path.read_bytes() != _imported[name].text
    return path.stat().st_ctime >= psutil.Process().create_time() - 1  # the user imported it, at an unknown time


def _forget(paths: Mapping[str, Path]) -> None:
    _checked.clear()
    for name, path in paths.items():
        sys.modules.pop(name, None)
        _imported.pop(name, None)
        with suppress(OSError):  # Python would trust it after an edit within the same second
            Path(cache_from_source(str(path))).unlink()


@dataclass(frozen=True)
class _SourceFinder:
    sources: Sources

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (source := self.sources.get(name)) is None:
            return None
        # This machine's copy gives the module its `__file__`, beside which its data files lie.
        copy = PathFinder.find_spec(name, path)
        origin = copy.origin if copy and copy.origin else str(source.path)
        return spec_from_file_location(name, origin, loader=_SourceLoader(name, origin, source.text))


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._text, self.path)
