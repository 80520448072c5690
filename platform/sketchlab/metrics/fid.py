"""FID: the Fréchet distance between two sets of features (Heusel et al., NeurIPS 2017). 0 means alike."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compare(references: ArrayLike, candidates: ArrayLike) -> float:
    """Each argument has a row per image. The result is NaN if either has fewer than two.

    With covariances AᵀA and BᵀB, the trace of the square root of their product is the sum of the singular values
    of ABᵀ. That is exact at any rank, so it needs no regulariser and no square root of a 2048 x 2048 matrix.
    """
    first, second = np.asarray(references, np.float64), np.asarray(candidates, np.float64)
    if min(len(first), len(second)) < 2 or not (np.isfinite(first).all() and np.isfinite(second).all()):
        return math.nan
    a, b = _covariance_factor(first), _covariance_factor(second)
    between_means = np.square(first.mean(0) - second.mean(0)).sum()
    between_spreads = np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.svdvals(a @ b.T).sum()
    return max(0.0, float(between_means + between_spreads))


def _covariance_factor(features: NDArray[np.float64]) -> NDArray[np.float64]:
    """A matrix A whose AᵀA is the unbiased covariance, and that has no more rows than columns."""
    count, width = features.shape
    centred: NDArray[np.float64] = (features - features.mean(0)) / math.sqrt(count - 1)
    return np.asarray(np.linalg.qr(centred, mode="r")) if count > width else centred
