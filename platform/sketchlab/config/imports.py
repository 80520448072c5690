"""Finds the user's modules, and imports them as they are when a study is loaded, even if they were imported before.

The text that is read at that moment is what enters a run's keys and what workers run. Later edits change neither.
"""

import ast
import importlib
import site
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import cache_from_source, find_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

import psutil

OUR_PACKAGES = ("sketchlab", "sketchnets")


@dataclass(frozen=True)
class Source:
    path: Path
    text: bytes


Sources = Mapping[str, Source]  # by module name

_imported: dict[str, Source] = {}  # each module's text when this process last imported it
_checked: dict[str, Sources] = {}  # for each module named since the last `look_again`: it, and what it imports
_folders: list[str] = []  # the entries that `look_again` added to sys.path


def look_again(*folders: Path) -> None:
    """Makes the next import of each module check for edits. Modules are sought in these folders, then the current."""
    _checked.clear()
    importlib.invalidate_caches()
    latest = dict.fromkeys([*(str(folder.resolve()) for folder in (*folders, Path.cwd())), *_folders])
    sys.path[:] = [entry for entry in sys.path if entry not in _folders]
    _folders[:] = [entry for entry in latest if entry not in sys.path]
    sys.path += _folders  # last, so that nothing in them hides an installed package


def import_current(module: str) -> None:
    if module in _checked or module.partition(".")[0] in OUR_PACKAGES:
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
    """Makes this process, which trains one run, import these modules from the given text and not from their files."""
    _checked.update(dict.fromkeys(sources, sources))
    sys.meta_path.insert(0, _SourceFinder(sources))


def own_sources(references: Iterable[str]) -> dict[str, Path]:
    """The files of the named modules and of all that they import, without installed libraries other than their own."""
    waiting = [reference.partition(":")[0] for reference in references]
    named, found = {name.partition(".")[0] for name in waiting}, {}
    while waiting:
        name = waiting.pop()
        if name not in found and (name.partition(".")[0] in named or top_of(name)) and (path := _source_of(name)):
            found[name] = path
            waiting += _imports(name, path)
    return dict(sorted(found.items()))


def top_of(module: str) -> Path | None:
    """The module's top-level package or file. None if that is installed, and so expected on workers too."""
    top = module.partition(".")[0]
    spec = None if top in (*OUR_PACKAGES, "__main__", *sys.stdlib_module_names) else find_spec(top)
    if spec is None:
        return None
    path = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).resolve()
    libraries = [Path(folder).resolve() for folder in (*site.getsitepackages(), site.getusersitepackages())]
    return None if any(map(path.is_relative_to, libraries)) else path


def _source_of(module: str) -> Path | None:
    try:
        spec = find_spec(module)
    except ImportError:  # `from module import name` may name no module at all
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _imports(module: str, path: Path) -> Iterator[str]:
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    if package:
        yield package
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))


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
        with suppress(OSError):  # Python would use a stale .pyc file after an edit within the same second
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
