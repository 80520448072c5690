import math

import pytest

from sketchlab.metrics import METRICS, gain

UNTOUCHED = {"scoot": 0.4, "fsim": 0.5, "ssim": 0.5, "lpips": 0.4}
TWO, THREE = ([METRICS[name] for name in names] for names in (("scoot", "fsim"), ("scoot", "ssim", "lpips")))


def test_gain_is_the_geometric_mean_of_the_two_ratios():
    assert gain({"scoot": 0.9, "fsim": 0.32, "fid": 80}, UNTOUCHED, TWO) == pytest.approx(1.2)
    assert gain(UNTOUCHED, UNTOUCHED, THREE) == pytest.approx(1)


def test_a_part_where_lower_is_better_enters_the_other_way_up():
    assert gain(UNTOUCHED | {"lpips": 0.05}, UNTOUCHED, THREE) == pytest.approx(2)


def test_a_perfect_or_negative_part_gives_a_number():
    assert gain(UNTOUCHED | {"lpips": 0}, UNTOUCHED, THREE) == pytest.approx(400 ** (1 / 3))
    assert 0 < gain(UNTOUCHED | {"ssim": -0.1}, UNTOUCHED, THREE) < 0.2


def test_nan_stays_nan():
    assert math.isnan(gain({"scoot": math.nan, "fsim": 0.5}, UNTOUCHED, TWO))
    assert math.isnan(gain(UNTOUCHED | {"lpips": math.nan}, UNTOUCHED, THREE))
    assert math.isnan(gain(UNTOUCHED | {"scoot": math.nan}, UNTOUCHED, [METRICS["lpips"]]))  # a blank drawing
