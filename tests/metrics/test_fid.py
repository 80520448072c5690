import numpy as np
import pytest
from scipy.linalg import sqrtm

from sketchlab.metrics.fid import compare


@pytest.mark.parametrize(("width", "expected"), [(16, 0.067270464), (2048, 283.527998087)])
def test_known_distances(width, expected):
    i, j = np.ogrid[:100, :width]
    first = (3 * i**2 + j**2 + 7 * i * j + i) % 1009 / 1009
    second = (5 * i**2 + j**2 + 7 * i * j + i) % 1013 / 1013
    assert compare(first, second[:80]) == pytest.approx(expected, abs=1e-9)


def test_many_images_match_the_textbook_formula():
    random = np.random.default_rng(0)
    first, second = (random.normal(size=(count, 8)) @ random.normal(size=(8, 8)) for count in (50_000, 40_000))
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert compare(first, second) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_a_set_is_at_no_distance_from_itself(seed):
    features = np.random.default_rng(seed).normal(size=(12, 64))
    assert 0 <= compare(features, features) < 1e-10


def test_one_image_or_broken_features_give_nan():
    assert np.isnan(compare(np.eye(3), np.ones((1, 3))))
    assert np.isnan(compare(np.eye(3), np.full((3, 3), np.inf)))
