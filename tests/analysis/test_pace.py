import pytest

from report.scripted import Script
from sketchlab.analysis.pace import present_leg, seconds_left


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path, ablation={"variants": {"plain": {"train.lr": 0.1}}, "seeds": 5})


def test_before_any_epoch_the_time_left_is_unknown(script):
    script.run("ablation", 1, status="running")
    assert seconds_left(script.record.state) is None
    assert present_leg(script.record.state).shares == {"run-1": 1 / 10}


def test_a_row_that_has_not_begun_borrows_its_base_s_pace(script):
    script.run("ablation", 1, 1.1)
    assert seconds_left(script.record.state) == pytest.approx(9 * 180)
    assert present_leg(script.record.state).done == pytest.approx(1 / 10)


def test_each_row_counts_for_the_time_that_its_own_runs_take(script):
    script.seeds("base", [1.1, 1.2])
    script.epoch_seconds = 15
    script.seeds("plain", [1.1])
    left = 3 * 180 + 4 * 30
    assert seconds_left(script.record.state) == pytest.approx(left)
    leg = present_leg(script.record.state)
    assert (leg.settled, leg.expected) == (3, 10)
    assert leg.done == pytest.approx(1 - left / (5 * 180 + 5 * 30))
