"""What stands for code in a run's identity: a declared version for ours, and a digest for the user's."""

import ast
import hashlib
from collections.abc import Iterable
from functools import lru_cache

from sketchlab.config.imports import sources_of

# Raise one when the same settings and data would give other weights, or other scores. It makes users' runs stale.
# tests/test_declared_versions.py fails if the behaviour changes and the version does not.
TRAINING_VERSION = 1
SCORING_VERSION = 1


def code_identity(version: int, own: Iterable[str] = ()) -> str:
    """`own` names the user's classes and functions."""
    texts = tuple(source.text for source in sources_of(own).values())
    return f"v{version}+{digest_of(texts)}" if texts else f"v{version}"


@lru_cache(maxsize=32)
def digest_of(texts: tuple[bytes, ...]) -> str:
    """Comments, docstrings and layout do not count."""
    digest = hashlib.sha256()
    for text in texts:
        digest.update(repr(_shape(ast.parse(text))).encode())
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
