"""KID: the squared maximum mean discrepancy between two sets of features (Bińkowski et al., ICLR 2018). 0 is alike."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compare(references: ArrayLike, candidates: ArrayLike) -> float:
    """The unbiased estimate on the whole sets, which is what an average over random subsets tends to."""
    x, y = np.asarray(references, np.float64), np.asarray(candidates, np.float64)
    if min(len(x), len(y)) < 2:
        return math.nan
    within = ((kernel.sum() - kernel.trace()) / (kernel.size - len(kernel)) for kernel in map(_kernel, (x, y), (x, y)))
    return float(sum(within) - 2 * _kernel(x, y).mean())


def _kernel(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((x @ y.T / x.shape[1] + 1) ** 3)
