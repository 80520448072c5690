"""Digests of the code that decides weights and scores. Comments, docstrings and layout do not count."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import sketchnets
from sketchlab.planning.own_code import own_sources

TRAINING = ("adam", "batches", "checkpoint", "gan", "loop", "perceptual", "replay", "team")
SCORING = ("training/artist.py", "training/evaluation.py", "data/canvas.py", "exact.py", "images.py")

_PACKAGE = Path(__file__).parents[1]


@cache
def training_code(own: tuple[str, ...] = ()) -> str:
    """`own` names the user's model and loss term."""
    networks = sorted(Path(sketchnets.__file__).parent.glob("*.py"))
    ours = [_PACKAGE / "training" / f"{name}.py" for name in TRAINING]
    return digest_of([*networks, *ours, _PACKAGE / "data/canvas.py", *own_sources(own).values()])


@cache
def scoring_code(own: tuple[str, ...] = ()) -> str:
    ours = [*sorted((_PACKAGE / "metrics").glob("*.py")), *(_PACKAGE / name for name in SCORING)]
    return digest_of([*ours, *own_sources(own).values()])


def digest_of(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(repr(_shape(ast.parse(path.read_bytes()))).encode())
    return digest.hexdigest()[:12]


def _shape(node: object) -> object:
    """The tree in a form that is alike on every Python, as `ast.dump` and `ast.unparse` are not."""
    if isinstance(node, list):
        return [_shape(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        return type(node).__name__, [
            (name, _shape(value)) for name, value in ast.iter_fields(node) if value not in (None, [])
        ]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
