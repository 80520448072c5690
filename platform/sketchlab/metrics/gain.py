"""Gain: how much better a model does than handing its input back."""

import math
from collections.abc import Mapping

from sketchlab.metrics import GAIN_PARTS


def gain(scores: Mapping[str, float], untouched: Mapping[str, float]) -> float:
    """The geometric mean of its parts, each over the untouched input's. 1 is no better, and NaN stays NaN."""
    texture, structure = GAIN_PARTS
    return math.sqrt(scores[texture] / untouched[texture] * scores[structure] / untouched[structure])
