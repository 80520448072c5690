"""What makes two runs, or two scores, the same. Names of studies, bases and rows are labels, and are in neither key."""

import hashlib
import json
from collections.abc import Mapping, Sequence

from sketchlab.metrics import GAIN, metric_named
from sketchlab.record.events import Keys

# Raise it when the same settings and data would give other weights. All users' runs must then be trained again.
# tests/training/test_declared_version.py fails if the behaviour changes and this does not.
TRAINING_VERSION = 1

_NO_EFFECT_ON_WEIGHTS = (
    "model.preset",  # it only supplies other settings
    "train.batch",  # it counts as "workers x batch"
    "train.cuda_graph",
    "train.checkpoint_seconds",
    "data.mask_layout",  # the digests of the pairs cover this and the next
    "data.sets",
    "eval.metrics",
)


def training_key(facts: Keys, versions: Mapping[str, int]) -> Keys:
    """All that decides a run's weights, apart from the user's code.

    `facts` are the run's settings, with the objective, the effective batch and the digests of its pairs. `versions` has
    the version of the training code, and that of each metric.
    """
    key = {name: value for name, value in facts.items() if name not in _NO_EFFECT_ON_WEIGHTS}
    key["training version"] = versions["training"]
    if not facts["data.val"]:  # the last epoch is kept, so scoring chooses nothing
        return {name: value for name, value in key.items() if not name.startswith(("eval.", "objective"))}
    parts = objective_parts(facts["objective"], facts["eval.gain"])
    unused = {"eval.fid_network", "eval.vgg_network"} - {f"eval.{metric_named(name).network}" for name in parts}
    unused |= set() if facts["objective"] == GAIN.name else {"eval.gain"}
    key = {name: value for name, value in key.items() if name not in unused}
    return key | {"objective's version": [versions[name] for name in parts]}


def objective_parts(objective: str, gain: Sequence[str]) -> Sequence[str]:
    """The metrics that the objective is made of."""
    return gain if objective == GAIN.name else [objective]


def score_key(metric: str, version: int | str, facts: Keys) -> str:
    """How a metric is taken. A score is reused if this, the run and the references are all the same."""
    if metric == GAIN.name:
        return f"of {', '.join(facts['eval.gain'])}"
    network = facts.get(f"eval.{metric_named(metric).network}")
    return f"version {version}, size {facts['eval.size']}, network {network}"


def changed_definitions(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The names of the user's definitions that were edited, added or removed."""
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
