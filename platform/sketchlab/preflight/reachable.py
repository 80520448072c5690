"""Finds the definitions in the user's code that a run can reach, by reading the code and never running it.

A top-level statement counts if reachable code names it, or if running it at import may affect anything besides the
names that it binds. When in doubt it counts: needless retraining costs less than a result from other code.
"""

import ast
import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from sketchlab.config.imports import Source, Sources

# Calls and decorators that change nothing, draw no random numbers and call none of their arguments.
PURE = re.compile(
    r"builtins\.(abs|bool|classmethod|dict|float|int|len|list|property|range|round|set|staticmethod|str|tuple)"
    r"|(abc|contextlib|dataclasses|enum|math|os\.path|typing)\.\w+|collections\.namedtuple|logging\.getLogger"
    r"|functools\.(cache|cached_property|lru_cache|partial)|os\.environ\.get|pathlib\.Path|pydantic\.Field|re\.compile"
    r"|(numpy|torch)\.(arange|array|eye|full|linspace|ones|tensor|zeros)|numpy\.random\.default_rng"
    r"|torch\.(compile|cuda\.is_available|device|enable_grad|inference_mode|jit\.script|no_grad)"
)
PURE_METHODS = ("float", "reshape", "resolve", "setter", "unsqueeze", "view")  # of a call's result, or a property
# Libraries whose classes keep no registry of their subclasses.
PLAIN_BASES = {"pydantic", "sketchnets", "torch", "torchvision", *sys.stdlib_module_names}
# Ways to find a definition without naming it: in the module that uses them, and in any module.
SEARCHES_MODULE = re.compile(r"builtins\.(eval|exec|globals)")
SEARCHES_ANYWHERE = re.compile(
    r"(builtins\.__import__|cloudpickle|dill|gc\.get_\w+|importlib|inspect\.(currentframe|getmodule|stack)|joblib\.load"
    r"|pickle|pkgutil|pydoc|runpy|sys\.(_getframe|modules))(\..+)?"
)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
SCOPES = (*FUNCTIONS, ast.ClassDef)
BINDINGS = (*DEFINITIONS, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom)
INERT = (*BINDINGS, ast.If, ast.Try, ast.For, ast.Pass)


def reachable_definitions(sources: Sources, references: Iterable[str]) -> dict[str, str]:
    """A digest of each definition that these `module:Name` references can reach, by a name such as `nets.Generator`.

    `nets (module level)` stands for the module's other statements with effects, and for the order in which they run.
    """
    return dict(_digests(tuple(sorted(sources.items())), tuple(sorted(set(references)))))


def syntax_of(node: object) -> object:
    """The tree in a form that is alike on every Python, as `ast.dump` and `ast.unparse` are not."""
    if isinstance(node, list):
        return [syntax_of(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        return type(node).__name__, [
            (name, syntax_of(value)) for name, value in ast.iter_fields(node) if value not in (None, [])
        ]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@lru_cache(maxsize=64)
def _digests(sources: tuple[tuple[str, Source], ...], references: tuple[str, ...]) -> dict[str, str]:
    program = _Program({module: _parse(module, source) for module, source in sources})
    program.reach(reference.replace(":", ".") for reference in references)
    parts: dict[str, list[object]] = defaultdict(list)
    # Definitions may change places freely, but not across a barrier: a statement that may depend on what ran before it.
    barriers, since_barrier = 0, list[str]()
    for statement in (each for each in program.executed if each in program.reached):
        module_level = f"{statement.module} (module level)"
        is_named = isinstance(statement.node, BINDINGS) or statement not in program.effects
        labels = [f"{statement.module}.{name}" for name in sorted(statement.binds - {"*"}) if is_named]
        for label in labels or [module_level]:
            parts[label].append(statement.syntax)
        if program.is_barrier(statement):
            parts[module_level].append((barriers, labels, sorted(since_barrier)))
            barriers, since_barrier = barriers + 1, []
        else:
            since_barrier += labels
    return {label: hashlib.sha256(repr(parts[label]).encode()).hexdigest()[:12] for label in sorted(parts)}


class _Import(NamedTuple):
    name: str  # that it binds, or "*"
    target: str  # the path of what it binds
    loads: str  # the path whose modules it runs


class _Statement:
    """What one top-level statement binds and reads. Names are dotted as they are written, such as `nn.Conv2d`."""

    def __init__(self, module: str, package: str, node: ast.stmt) -> None:
        self.module, self.node, self.is_import = module, node, isinstance(node, ast.Import | ast.ImportFrom)
        self.at_import = list(_walk(node, closed=FUNCTIONS))  # the nodes that run when the module is imported
        self.imports = list(_imports(_walk(node), package))
        self.imports_at_once = list(_imports(self.at_import, package))
        self.syntax = self.imports[0][:2] if self.is_import else syntax_of(node)
        declared = {name for each in _walk(node) if isinstance(each, ast.Global) for name in each.names}
        self.binds = _assigned([node]) | declared | {each.name for each in _imports(_walk(node, SCOPES), package)}

        reads = dict(_reads(node, local=set(), never_local=declared | {each.name for each in self.imports}))
        self.reads_at_import = {reads[each] for each in self.at_import if each in reads}
        hints = [getattr(each, "annotation", None) or getattr(each, "returns", None) for each in _walk(node)]
        quoted = re.findall(r"[\w.]+", " ".join(text for hint in hints if hint for text in _strings(hint)))
        self.reads = sorted({*reads.values(), *declared, *quoted})
        # A library may import what a string names, and what a class body imports is read as `self.name`.
        self.paths = [text.replace(":", ".") for text in _strings(node) if re.fullmatch(r"\w+([.:]\w+)+", text)]
        seen = self.binds | {name.partition(".")[0] for name in self.reads}
        self.paths += [each.target for each in self.imports if each.name not in seen]


class _Program:
    """Follows names through the user's modules. A path is a dotted name that begins with its module's name."""

    def __init__(self, modules: dict[str, list[_Statement]]) -> None:
        self.modules = modules
        self.executed: dict[_Statement, int] = {}  # with each one's position in the order in which Python runs them
        self.effects: set[_Statement] = set()
        self.reached: set[_Statement | str] = set()  # a module's name is here if the whole module counts
        self._imported: set[str] = set()
        self._waiting: list[_Statement | str] = []

    def reach(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._import(path)
            self._waiting += self._resolve(path)
        while self._waiting:
            if (found := self._waiting.pop()) not in self.reached:
                self.reached.add(found)
                self._waiting += list(self._contents(found) if isinstance(found, str) else self._uses(found))

    def is_barrier(self, statement: _Statement) -> bool:
        is_read_early = any(self.executed.get(each, -1) > self.executed[statement] for each in self._needs(statement))
        return is_read_early or statement in self.effects or "*" in statement.binds or statement.module in self.reached

    def _import(self, path: str) -> None:
        for module in self.modules:  # sorted, so a package comes before its modules
            if _is_within(path, module) and module not in self._imported:
                self._imported.add(module)
                for statement in self.modules[module]:
                    for each in statement.imports_at_once:
                        self._import(each.loads)
                    self.executed[statement] = len(self.executed)
                    # What an effect made may run code when it is used, as a registry's base class or an iterator does.
                    uses_effect = self._needs(statement) & self.effects
                    if uses_effect or not all(self._is_inert(statement, node) for node in statement.at_import):
                        self.effects.add(statement)
                        self._waiting.append(statement)

    def _contents(self, path: str) -> Iterator[_Statement | str]:
        """A module that is used as a value, as in `getattr(parts, name)`, counts whole."""
        yield from (module for module in self.modules if _is_within(module, path.removesuffix(".__dict__")))
        for statement in self.modules.get(path, []):
            yield statement
            for each in statement.imports_at_once:
                yield from self._resolve(each.target)

    def _uses(self, statement: _Statement) -> Iterator[_Statement | str]:
        for path in (statement.module, *(each.loads for each in statement.imports)):
            self._import(path)
        for path in statement.paths:
            yield from self._resolve(path)
        if any(map(_searches_anywhere, _walk(statement.node))):
            yield from self.modules
        for name in statement.reads:
            found = self._look_up(statement, name)
            yield from found
            paths = [each for each in found if isinstance(each, str)]
            if any(map(SEARCHES_ANYWHERE.fullmatch, paths)):
                yield from self.modules
            if any(map(SEARCHES_MODULE.fullmatch, paths)) or name in statement.reads_at_import & {"locals", "vars"}:
                yield statement.module

    def _needs(self, statement: _Statement) -> set[_Statement]:
        found = (each for name in statement.reads_at_import for each in self._look_up(statement, name))
        return {each for each in found if isinstance(each, _Statement)}

    def _look_up(self, statement: _Statement, name: str) -> list[_Statement | str]:
        root, dot, rest = name.partition(".")
        paths = [f"{statement.module}.{name}", *(i.target + dot + rest for i in statement.imports if i.name == root)]
        if not any(root in each.binds for each in self.modules[statement.module]):
            paths.append(f"builtins.{name}")
        return [each for path in paths for each in self._resolve(path)]

    def _resolve(self, path: str, followed: tuple[_Statement, ...] = ()) -> Iterator[_Statement | str]:
        """The statements that bind this path, and every spelling that imports give it."""
        yield path
        for module in (module for module in self.modules if path.startswith(f"{module}.")):
            name, dot, rest = path.removeprefix(f"{module}.").partition(".")
            for statement in self.modules[module]:
                if statement.binds & {name, "*", "__getattr__"} and statement not in followed:
                    yield statement
                    targets = [each.target + dot + rest for each in statement.imports if each.name == name]
                    for star in (each.target for each in statement.imports if each.name == "*"):
                        targets += [f"{star}.{name}{dot}{rest}", f"{star}.__all__"]
                    for target in targets:
                        yield from self._resolve(target, (*followed, statement))

    def _is_inert(self, statement: _Statement, node: ast.AST) -> bool:
        """Whether running this node of the statement does no more than compute a value or bind a name."""
        if isinstance(node, ast.Attribute | ast.Subscript):
            return isinstance(node.ctx, ast.Load)
        if isinstance(node, ast.Call):
            return self._is_pure(statement, node.func)
        if not isinstance(node, DEFINITIONS):
            return isinstance(node, INERT) or _is_docstring(node) or not isinstance(node, ast.stmt | ast.GeneratorExp)
        callees = [each for each in node.decorator_list if not isinstance(each, ast.Call) or each.args]
        if isinstance(node, ast.ClassDef):
            callees += [keyword.value for keyword in node.keywords]
            bases = [each for base in node.bases for each in self._look_up(statement, _dotted(base) or "object")]
            libraries = {each.partition(".")[0] for each in bases if isinstance(each, str)}
            if libraries - PLAIN_BASES - {module.partition(".")[0] for module in self.modules}:
                return False
        return node.name != "__init_subclass__" and all(self._is_pure(statement, each) for each in callees)

    def _is_pure(self, statement: _Statement, callee: ast.expr) -> bool:
        if isinstance(callee, ast.Attribute) and (isinstance(callee.value, ast.Call) or callee.attr == "setter"):
            return callee.attr in PURE_METHODS
        found = self._look_up(statement, _dotted(callee))
        is_users = any(isinstance(each, _Statement) and not each.is_import for each in found)
        return not is_users and any(isinstance(each, str) and PURE.fullmatch(each) for each in found)


@lru_cache(maxsize=256)
def _parse(module: str, source: Source) -> list[_Statement]:
    package = module if source.path.name == "__init__.py" else module.rpartition(".")[0]
    nodes: list[ast.stmt] = []
    for node in ast.parse(source.text).body:
        if isinstance(node, ast.Import):
            nodes += [ast.Import([alias]) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            nodes += [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            node.body = []
            nodes += [node] if node.orelse else []
        elif nodes and isinstance(function := nodes[-1], ast.FunctionDef) and _sets_a_flag_of(function, node):
            function.body.append(node)  # so that it counts only where the function does
        elif not _is_docstring(node):
            nodes.append(node)
    statements = [_Statement(module, package, node) for node in nodes]
    latest: dict[str, object] = {}
    for statement in statements:
        if isinstance(statement.node, ast.Import) and latest.get(statement.imports[0].name) == statement.syntax:
            statement.binds = set()  # `import torch.fft` after `import torch` binds nothing new
        latest |= dict.fromkeys(statement.binds, statement.syntax)
    return statements


def _sets_a_flag_of(function: ast.FunctionDef, node: ast.stmt) -> bool:
    """As in `error.lower_is_better = True`."""
    match node:
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id=function.name))], value=ast.Constant()):
            return not function.decorator_list
    return False


def _imports(nodes: Iterable[ast.AST], package: str) -> Iterator[_Import]:
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield _Import(alias.asname or top, alias.name if alias.asname else top, alias.name)
        elif isinstance(node, ast.ImportFrom):
            start = package.rsplit(".", node.level - 1)[0] if node.level else None
            for alias in node.names:
                path = ".".join(part for part in (start, node.module, alias.name) if part and part != "*")
                yield _Import(alias.asname or alias.name, path, path)


def _walk(node: ast.AST, closed: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """Like `ast.walk`, but in the order of the text, and without the bodies of `closed` nodes."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, closed) and _is_in_body(child, node)):
            yield from _walk(child, closed)


def _reads(node: ast.AST, local: set[str], never_local: set[str]) -> Iterator[tuple[ast.AST, str]]:
    """The dotted names in this node that may mean something at module level, each with its own node."""
    if name := _dotted(node):
        if name.partition(".")[0] not in local - never_local and not _is_assignment(node):
            yield node, name
        return
    inner = local
    if isinstance(node, FUNCTIONS):
        arguments = {each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)}
        inner = local | arguments | _assigned(node.body if isinstance(node.body, list) else [node.body])
    elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        yield from _reads(node.generators[0].iter, local, never_local)
        local = local | _assigned([each.target for each in node.generators])
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield from _reads(ast.Name(node.target.id, ast.Load()), local, never_local)
    for child in ast.iter_child_nodes(node):
        is_inside = isinstance(node, FUNCTIONS) and _is_in_body(child, node)
        yield from _reads(child, inner if is_inside else local, never_local)


def _assigned(body: Iterable[ast.AST]) -> set[str]:
    """The names that assignments and definitions bind in this scope."""
    nodes = [each for node in body for each in _walk(node, SCOPES)]
    private = {name for each in nodes if isinstance(each, ast.comprehension) for name in _walk(each.target)}
    names = {_dotted(each) for each in nodes if _is_assignment(each) and each not in private}
    return names | {each.name for each in nodes if isinstance(each, DEFINITIONS)}


def _dotted(node: ast.AST) -> str:
    """The text of `a` or `a.b.c`, and an empty string for any other expression."""
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _strings(node: ast.AST) -> list[str]:
    docstrings = {child for each in _walk(node) if _is_docstring(each) for child in ast.iter_child_nodes(each)}
    constants = [each for each in _walk(node) if isinstance(each, ast.Constant) and each not in docstrings]
    return [each.value for each in constants if isinstance(each.value, str)]


def _searches_anywhere(node: ast.AST) -> bool:
    if isinstance(node, ast.keyword) and node.arg == "weights_only":  # without it, `torch.load` finds classes by name
        return getattr(node.value, "value", None) is not True
    return isinstance(node, ast.Attribute) and node.attr in ("__globals__", "__subclasses__")


def _is_assignment(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _is_in_body(child: ast.AST, node: ast.AST) -> bool:
    return child is node.body if isinstance(node, ast.Lambda) else isinstance(child, ast.stmt)


def _is_within(path: str, module: str) -> bool:
    return f"{path}.".startswith(f"{module}.")
