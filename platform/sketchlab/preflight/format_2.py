"""Formats 1 and 2 identify the user's code by one digest of whole files. This checks such a digest."""

import ast
import hashlib
import lzma
from functools import cache
from pathlib import Path

from sketchlab.config.imports import Source, sources_of
from sketchlab.config.plugins import references
from sketchlab.config.settings import Settings
from sketchlab.preflight.inputs import BaseInputs
from sketchlab.preflight.reachable import syntax_of
from sketchlab.record.events import Proposed
from sketchlab.record.keys import score_key
from sketchlab.record.migration import SCORING_FILES, TRAINING_FILES


def comparable(old: Proposed, new: Proposed, inputs: BaseInputs, settings: Settings) -> tuple[Proposed, Proposed]:
    """If the files are unchanged, the recorded run gets their definitions, and its scores keep their keys."""
    if old.score_keys == new.score_keys and not old.code.keys() & {TRAINING_FILES, SCORING_FILES}:
        return old, new
    digests = {
        TRAINING_FILES: _digest(0, *sources_of(references(settings)).values()),
        SCORING_FILES: _digest(1, *sources_of(settings.eval.own_metrics.values()).values()),
    }
    if old.code and old.code.items() <= digests.items():
        old = old.model_copy(update={"code": new.code, "probe": inputs.probe(settings)})
    earlier = {name: score_key(name, digests[SCORING_FILES], settings.dotted()) for name in settings.eval.own_metrics}
    return old, new.model_copy(update={"score_keys": new.score_keys | dict(earlier.items() & old.score_keys.items())})


@cache
def _digest(line: int, *sources: Source) -> str:
    """It began with the syntax trees of that release's own training or scoring code, which the archive holds."""
    ours = lzma.decompress(Path(__file__).with_name("format-2-code.xz").read_bytes()).splitlines()[line]
    theirs = (repr(syntax_of(ast.parse(source.text))).encode() for source in sources)
    return hashlib.sha256(b"".join([ours, *theirs])).hexdigest()[:12]
