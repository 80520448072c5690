"""Finds the files of the user's own code: workers must be sent them, and they belong to a run's identity."""

import ast
import site
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path

OURS = ("sketchlab", "sketchnets")


def own_sources(references: Iterable[str]) -> dict[str, Path]:
    """By module name: the named modules, and all that they import from their own package or from outside a library."""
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
    spec = None if top in (*OURS, "__main__", *sys.stdlib_module_names) else find_spec(top)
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
