import pytest

from report.scripted import SEARCH, Script
from sketchlab.analysis.progress import present_segment, seconds_left
from sketchlab.report.status import ProgressTracker


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path, ablation={"variants": {"plain": {"train.lr": 0.1}}, "seeds": 5})


def test_before_any_epoch_the_time_left_is_unknown(script):
    script.run("ablation", 1, status="running")
    assert seconds_left(script.record.state) is None
    assert present_segment(script.record.state).shares == {"run-1": 1 / 10}


def test_a_row_that_has_not_begun_borrows_its_base_s_pace(script):
    script.run("ablation", 1, 1.1)
    assert seconds_left(script.record.state) == pytest.approx(9 * 180)
    assert present_segment(script.record.state).shares == pytest.approx({"run-1": 1 / 10})


def test_each_row_counts_for_the_time_that_its_own_runs_take(script):
    script.seeds("base", [1.1, 1.2])
    script.epoch_seconds = 15
    script.seeds("plain", [1.1])
    left = 3 * 180 + 4 * 30
    assert seconds_left(script.record.state) == pytest.approx(left)
    segment = present_segment(script.record.state)
    assert (segment.settled, segment.expected) == (3, 10)
    assert sum(segment.shares.values()) == pytest.approx(1 - left / (5 * 180 + 5 * 30))


@pytest.mark.parametrize("epoch_seconds", [15, 450])
def test_a_resumed_study_is_paced_by_what_this_job_has_done(script, epoch_seconds):
    script.seeds("base", [1.1] * 5)
    tracker = ProgressTracker(script.record.state)
    script.epoch_seconds = epoch_seconds
    script.seeds("plain", [1.1])
    tracker.count()
    reading = tracker.read({})
    assert (1 - reading.done) / (reading.done - reading.done_before) == pytest.approx(4)


def test_the_best_validation_of_the_runs_under_way_is_shown(script):
    script.seeds("base", [1.5])
    names = [script.run("ablation", seed, gain, status="running") for seed, gain in [(2, 1.1), (3, 1.3), (4, None)]]
    state = script.record.state
    assert (
        ProgressTracker(state).read({state.runs[name]: 0 for name in names}).detail
        == "1 of 10 runs, validation gain 1.3000"
    )


def test_a_small_search_with_no_usable_trial_is_followed_no_longer(tmp_path):
    search = SEARCH | {"trials": 2, "confirm": {"top": 2}, "scale": {"model.width": 2}}
    script = Script(tmp_path, search=search, ablation={"seeds": 1})
    script.run("search", 1, status="diverged")
    assert present_segment(script.record.state).name == "the search"
    script.run("search", 2, status="diverged")
    assert present_segment(script.record.state).name == ""
