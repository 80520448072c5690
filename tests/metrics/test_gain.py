import math

import pytest

from sketchlab.metrics import gain

UNTOUCHED = {"scoot": 0.4, "fsim": 0.5}


def test_gain_is_the_geometric_mean_of_the_two_ratios():
    assert gain({"scoot": 0.9, "fsim": 0.32, "fid": 80}, UNTOUCHED) == pytest.approx(1.2)
    assert gain(UNTOUCHED, UNTOUCHED) == pytest.approx(1)


def test_nan_stays_nan():
    assert math.isnan(gain({"scoot": math.nan, "fsim": 0.5}, UNTOUCHED))
