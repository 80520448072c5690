"""SSIM: likeness of brightness, contrast and structure in small windows (Wang et al., TIP 2004). 1 means identical."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from sketchlab.images import Pixels
from sketchlab.metrics.planes import grey_plane

Plane = NDArray[np.float64]

SIGMA, RADIUS = 1.5, 5
C1, C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2


def features(image: Pixels) -> Plane:
    """The grey levels, and each window's mean and variance."""
    plane = grey_plane(image).astype(np.float64)
    mean = _local_mean(plane)
    return np.stack([plane, mean, _local_mean(plane**2) - mean**2])


def compare(reference: Plane, candidate: Plane) -> float:
    (x, mean_x, variance_x), (y, mean_y, variance_y) = reference, candidate
    covariance = _local_mean(x * y) - mean_x * mean_y
    luminance = (2 * mean_x * mean_y + C1) / (mean_x**2 + mean_y**2 + C1)
    structure = (2 * covariance + C2) / (variance_x + variance_y + C2)
    return float((luminance * structure)[RADIUS:-RADIUS, RADIUS:-RADIUS].mean())  # only windows that lie inside


def _local_mean(plane: Plane) -> Plane:
    return np.asarray(gaussian_filter(plane, SIGMA, radius=RADIUS))
