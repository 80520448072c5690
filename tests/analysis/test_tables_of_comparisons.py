"""Several comparisons at once: the variance and the error rate that they share."""

import math
import sys

import numpy as np
import pytest
from scipy import stats

from machines import ROOT
from sketchlab.analysis.estimates import estimates, highest_rate, residual_squares
from sketchlab.analysis.faces import by_face, shares_of_gain
from sketchlab.analysis.looks import Design
from sketchlab.analysis.power import sensitivity
from sketchlab.analysis.verdicts import FINDINGS, Verdict, judge, seeds_needed
from sketchlab.metrics import METRICS, gain
from sketchlab.record.events import Evaluation

sys.path.append(str(ROOT / "benchmarks"))
from verdicts import SCENARIOS, USUAL, finish, simulate

FIXED = Design(5, 5, margin=0)


def variants(count):
    return [{row: 1, 0: -1} for row in range(1, count + 1)]


def table(values):
    return dict(enumerate(np.asarray(values).tolist()))


@pytest.mark.parametrize("seed", range(10))
def test_residuals_are_those_of_a_regression_on_rows_and_seeds(seed):
    random = np.random.default_rng(seed)
    scores = {
        row: np.where(random.random(8) < 0.2, np.nan, random.normal(size=8))[: random.integers(9)] for row in range(5)
    }
    cells = [(row, at, x) for row, each in scores.items() for at, x in enumerate(each) if math.isfinite(x)]
    design, values = np.array([[*np.eye(5)[row], *np.eye(8)[at]] for row, at, _ in cells]), [x for *_, x in cells]
    fit, _, rank, _ = np.linalg.lstsq(design, values)
    assert residual_squares(scores) == pytest.approx((np.square(values - design @ fit).sum(), len(cells) - rank))


def test_rows_that_are_alike_pool_their_variance_and_a_noisy_one_keeps_its_own():
    spread = np.eye(5)
    squares, degrees = residual_squares(table(spread))
    for each in estimates(table(spread), variants(4), FIXED):
        assert (each.degrees, each.deviation) == pytest.approx((16, math.sqrt(2 * squares / degrees)))
    spread[1] = [30, -30, 15, -15, 0]
    noisy, *quiet = judge(table(spread), variants(4), FIXED)
    assert noisy.degrees < 6
    assert noisy.high >= stats.ttest_1samp(spread[1] - spread[0], 0).confidence_interval().high
    assert all(each.high < noisy.high / 5 for each in quiet)


def test_a_finding_passes_its_share_on_and_every_interval_agrees_with_its_verdict():
    random, stepped = np.random.default_rng(0), 0
    for _ in range(100):
        scores = table(random.normal(size=(5, 5)) + np.array([0, 0, 2, 2.5, 9])[:, None])
        decisions = judge(scores, variants(4), FIXED)
        left = sum(each.verdict not in FINDINGS for each in decisions)
        for each in decisions:
            assert (each.verdict in FINDINGS) == (each.low * each.high > 0) or each.pairs < 5
            assert each.sharers > left if each.verdict in FINDINGS else each.sharers == left
            stepped += each.verdict in FINDINGS and math.prod(each.interval(FIXED, 4)) < 0
    assert stepped > 0


def test_a_comparison_that_is_declared_twice_counts_once():
    scores = table(np.random.default_rng(0).normal(size=(3, 5)))
    assert judge(scores, variants(2) * 2, FIXED) == judge(scores, variants(2), FIXED) * 2
    assert [each.sharers for each in judge(scores, [*variants(2), {0: 1, 1: -1}], FIXED)] == [2] * 3


@pytest.mark.parametrize("seed", range(10))
def test_the_seeds_that_a_study_ends_with_do_not_depend_on_the_order_of_its_runs(seed):
    random = np.random.default_rng(seed)
    scores = table(random.normal(size=(5, 10)) + np.array([0, 0, 1, 1.5, 2])[:, None])
    comparisons, ended = [*variants(4), {3: 1, 2: -1}], dict.fromkeys(scores, 0)
    while True:
        needed = seeds_needed({row: scores[row][:count] for row, count in ended.items()}, comparisons, USUAL)
        if not (waiting := [row for row in scores if ended[row] < needed[row]]):
            break
        ended[random.choice(waiting)] += 1
    assert ended == finish(scores, comparisons, USUAL, {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "all skewed (exponential)",
        "only the variants collapse",
        "all diverge in 30% of runs",
        "one variant is 3 times as noisy",
        "the base is 3 times as noisy",
        "variants, steps, factors and a pair",
    ],
)
def test_at_most_one_study_in_twenty_holds_a_false_finding(name):
    assert simulate(SCENARIOS[name], USUAL, 2000).false_findings <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / 2000)


@pytest.mark.slow
def test_the_error_rate_covers_a_raised_maximum_and_is_used():
    rate = simulate(SCENARIOS["the same, with a single variant"], USUAL, 2000).false_findings
    assert 0.03 <= rate <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / 2000)


@pytest.mark.parametrize(("lost", "runs", "rate"), [(0, 5, 0.4507), (0, 10, 0.2589), (1, 10, 0.3942), (3, 3, 1)])
def test_the_highest_rate_of_collapses_is_the_exact_binomial_bound(lost, runs, rate):
    assert highest_rate(lost, runs) == pytest.approx(rate, abs=1e-4)


def test_the_interval_over_faces_holds_for_other_faces_where_the_seeds_own_does_not():
    random, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(500):
        differences = random.normal(0, 0.1, (5, 1)) + random.normal(0, 1, 20) + random.normal(0, 0.3, (5, 20))
        [decision] = judge({0: [0] * 5, 1: differences.mean(1).tolist()}, variants(1), FIXED)
        faces = by_face(differences, differences, decision, FIXED)
        assert (faces.faces, faces.wins) == (20, (differences.mean(0) > 0).sum())
        misses += decision.low * decision.high > 0, faces.low * faces.high > 0
    assert misses[0] > 100
    assert 2 <= misses[1] <= 25


def test_the_planned_effect_is_found_four_times_in_five_and_half_of_it_with_the_planned_seeds():
    planned, random = sensitivity(variants(4), FIXED, deviation=2), np.random.default_rng(0)
    for seeds, effect in ((5, planned.effect), (planned.seeds_to_halve, planned.effect / 2)):
        studies = random.normal(0, 2, (500, 5, seeds)) + effect * np.eye(5)[1, :, None]
        found = [judge(table(each), variants(4), Design(5, seeds, margin=0))[0].verdict for each in studies]
        assert 0.72 < found.count(Verdict.BETTER) / len(found) < 0.87


def test_a_faces_share_of_gain_is_what_gain_loses_without_it():
    parts = [METRICS[name] for name in ("scoot", "fsim", "lpips")]
    faces = {part.name: np.random.default_rng(at).uniform(0.2, 0.6, 200) for at, part in enumerate(parts)}

    def gain_from(first):
        return gain({name: each[first:].mean() for name, each in faces.items()}, dict.fromkeys(faces, 0.3), parts)

    scores = {name: each.mean() for name, each in faces.items()} | {"gain": gain_from(0)}
    shares = shares_of_gain(Evaluation.model_construct(faces=faces, scores=scores), parts)
    assert np.mean(shares) == pytest.approx(gain_from(0))
    assert shares[0] == pytest.approx(200 * gain_from(0) - 199 * gain_from(1), abs=0.005)
