"""FSIM: likeness of edges and of phase congruency, in grey (Zhang et al., IEEE TIP 2011). 1 means identical."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from sketchlab.images import Pixels
from sketchlab.metrics.planes import grey_plane, is_flat

Plane = NDArray[np.floating]
Features = NDArray[np.floating]  # phase congruency and gradient, of shape (2, height, width); NaN for a flat image

WAVELENGTHS = (6, 12, 24, 48)
ORIENTATIONS = 4
RADIAL_SPREAD = math.log(0.55)
ANGULAR_SPREAD = math.pi / ORIENTATIONS / 1.2

# Noise energy follows a Rayleigh law. This is its mean plus two deviations, over the authors' empirical 1.7.
NOISE_THRESHOLD = (math.sqrt(math.pi / 2) + 2 * math.sqrt(2 - math.pi / 2)) / 1.7

CONGRUENCY_STABILISER = 0.85
GRADIENT_STABILISER = 160


def features(image: Pixels, dtype: type[np.floating] = np.float32) -> Features:
    """float32 takes half the time. It moves a score by under 1e-6, or 1e-4 if an image is all but blank."""
    levels = grey_plane(image)
    plane = _downsample(levels).astype(dtype)
    if is_flat(levels):
        return np.full((2, *plane.shape), np.nan, dtype)
    return np.stack([_phase_congruency(plane), _gradient(plane)])


def compare(reference: Features, candidate: Features) -> float:
    weight = np.maximum(reference[0], candidate[0])
    likeness = _similarity(reference[0], candidate[0], CONGRUENCY_STABILISER)
    likeness *= _similarity(reference[1], candidate[1], GRADIENT_STABILISER)
    total = weight.sum(dtype=np.float64)
    return float((weight * likeness).sum(dtype=np.float64) / total) if total > 0 else math.nan


def _similarity(first: Plane, second: Plane, stabiliser: float) -> Plane:
    return (2 * first * second + stabiliser) / (first * first + second * second + stabiliser)


def _downsample(levels: Pixels) -> Plane:
    """Box means that bring the short side near 256. The windows are MATLAB's: offset, and zero beyond the edge."""
    factor = (min(levels.shape) + 128) // 256
    if factor <= 1:
        return levels.astype(np.float64)
    height, width = (math.ceil(side / factor) for side in levels.shape)
    padded = np.pad(levels, ((factor - 1) // 2, factor))[: height * factor, : width * factor]
    means: Plane = padded.reshape(height, factor, width, factor).mean(1).mean(2)
    return means


def _gradient(plane: Plane) -> Plane:
    """The magnitude of the Scharr gradient, with zeros beyond the edge."""
    padded = np.pad(plane, 1)
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    across = 3 * (across[:-2] + across[2:]) + 10 * across[1:-1]
    down = 3 * (down[:, :-2] + down[:, 2:]) + 10 * down[:, 1:-1]
    magnitude: Plane = np.sqrt(across * across + down * down) / 16
    return magnitude


def _phase_congruency(plane: Plane) -> Plane:
    spectrum = fft.fft2(plane - plane.mean())  # no filter passes the mean, and it would only add rounding
    energy, amplitude = np.zeros_like(plane), np.zeros_like(plane)
    responses = np.empty((len(WAVELENGTHS), *plane.shape), spectrum.dtype)
    for filters, noise_gain in _filter_bank(*plane.shape, plane.dtype):
        responses = fft.ifft2(np.multiply(spectrum, filters, out=responses), overwrite_x=True)
        noise = math.sqrt(noise_gain * _median_square(np.abs(responses[0])) / math.log(2))
        energy += np.maximum(_local_energy(responses) - NOISE_THRESHOLD * noise, 0)
        for response in responses:
            amplitude += np.abs(response)
    with np.errstate(invalid="ignore"):  # where no filter responds, the authors' result is NaN too
        return energy / amplitude


def _local_energy(responses: NDArray[np.complexfloating]) -> Plane:
    """The sum over scales of each response's part along the mean phase, less its part across it."""
    total = responses.sum(0)
    length = np.abs(total)
    conjugate = np.conjugate(total, out=total)
    energy: Plane = length * length  # the parts along the total add up to the total itself
    for response in responses:
        energy -= np.abs((response * conjugate).imag)
    energy /= length + 1e-4
    return energy


def _median_square(values: Plane) -> float:
    """np.median(values**2) for values of one sign. Selecting one rank is vectorised; np.median's three are not."""
    middle = values.size // 2
    ordered = np.partition(values, middle, axis=None)
    lower = ordered[middle] if values.size % 2 else ordered[:middle].max()
    return float(lower**2 + ordered[middle] ** 2) / 2


@lru_cache(maxsize=8)
def _filter_bank(height: int, width: int, dtype: np.dtype[np.floating]) -> list[tuple[Plane, float]]:
    """For each orientation, its log-Gabor filters of shape (scales, height, width), and their gain on noise."""
    vertical, horizontal = _frequencies(height)[:, None], _frequencies(width)
    radius, angle = np.hypot(horizontal, vertical), np.arctan2(-vertical, horizontal)
    radius[0, 0] = 1  # keeps the logarithm finite; the filters are zero there
    radial = np.exp(-(np.log(np.multiply.outer(WAVELENGTHS, radius)) ** 2) / (2 * RADIAL_SPREAD**2))
    radial /= 1 + (radius / 0.45) ** 30
    radial[:, 0, 0] = 0

    bank = []
    for orientation in range(ORIENTATIONS):
        turn = (angle - orientation * math.pi / ORIENTATIONS + math.pi) % math.tau - math.pi
        filters = radial * np.exp(-(turn**2) / (2 * ANGULAR_SPREAD**2))
        noise_gain = height * width * np.square(fft.ifft2(filters.sum(0)).real).sum() / np.square(filters[0]).sum()
        filters[filters < 1e-20] = 0  # they would become subnormal, and slow, in float32
        bank.append((filters.astype(dtype), float(noise_gain)))
    return bank


def _frequencies(count: int) -> Plane:
    """Zero comes first. An odd axis reaches 0.5 at both ends, as the authors' does and `fftfreq` does not."""
    return np.fft.ifftshift((np.arange(count) - count // 2) / (count - count % 2))
