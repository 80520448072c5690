import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sketchlab.analysis.verdicts import Decision, Design, LostRuns, Verdict, compare, interval

NAN = math.nan
DESIGN = Design(comparisons=6, min_seeds=5, max_seeds=10, margin=0.5)
BASE = [50.0, 53.0, 47.0, 51.0, 49.0, 55.0, 45.0, 52.0, 48.0, 50.0]
NOISE = [0.3, -1.1, 0.8, 1.2, -0.9, -0.3, 1.0, -1.3, 0.5, -0.2]  # mean 0


def shifted(effect: float, spread: float = 1.0) -> list[float]:
    return [score + effect + spread * noise for score, noise in zip(BASE, NOISE, strict=True)]


def losing(scores: Sequence[float], *seeds: int) -> list[float]:
    return [NAN if seed in seeds else score for seed, score in enumerate(scores)]


def follow_looks(base: Sequence[float], variant: Sequence[float], design: Design) -> Decision:
    row = compare([], [], design)
    while row.next_look is not None:
        row = compare(base[: row.next_look], variant[: row.next_look], design)
    return row


def test_one_row_and_one_look_give_the_paired_t_interval() -> None:
    variant = shifted(1)
    row = compare(BASE, variant, Design(comparisons=1, min_seeds=10, max_seeds=10, margin=0))
    assert (row.low, row.high) == pytest.approx(stats.ttest_rel(variant, BASE).confidence_interval(0.95))
    assert row.difference == pytest.approx(1)


@pytest.mark.parametrize(("rows", "tabled_t"), [(5, 3.250), (25, 4.297), (50, 4.781)])
def test_one_look_gives_the_tabled_bonferroni_t_on_nine_degrees_of_freedom(rows: int, tabled_t: float) -> None:
    difference, _, high = interval(BASE, shifted(1), Design(comparisons=rows, min_seeds=10, max_seeds=10, margin=0))
    assert (high - difference) / stats.sem(NOISE) == pytest.approx(tabled_t, abs=5e-4)


@pytest.mark.parametrize(("min_seeds", "max_seeds", "samples"), [(5, 10, 200_000), (3, 20, 100_000), (3, 200, 20_000)])
def test_levels_spend_the_error_on_schedule(min_seeds: int, max_seeds: int, samples: int) -> None:
    design = Design(comparisons=1, min_seeds=min_seeds, max_seeds=max_seeds, margin=0, error_rate=0.1)
    differences = np.random.default_rng(0).standard_normal((samples, max_seeds))
    looks = np.array(design.looks)
    sums, squares = (np.cumsum(differences**power, axis=1)[:, looks - 1] for power in (1, 2))
    t = np.abs(sums) / np.sqrt((looks * squares - sums**2) / (looks - 1))
    crossed = np.logical_or.accumulate(t > stats.t.isf(np.array(design.levels) / 2, looks - 1), axis=1)
    planned = 0.1 * (looks / max_seeds) ** 2
    assert np.all(np.abs(crossed.mean(axis=0) - planned) < 4 * np.sqrt(planned / samples))


@pytest.mark.slow
@pytest.mark.parametrize("scores", ["normal", "skewed", "diverging"])
@pytest.mark.parametrize(("min_seeds", "max_seeds"), [(5, 10), (3, 12)])
def test_at_most_one_null_study_in_twenty_holds_a_finding(scores: str, min_seeds: int, max_seeds: int) -> None:
    design = Design(comparisons=6, min_seeds=min_seeds, max_seeds=max_seeds, margin=0)
    rng = np.random.default_rng(0)
    shape = (2000, 1 + design.comparisons, max_seeds)
    studies = -rng.standard_exponential(shape) if scores == "skewed" else rng.standard_normal(shape)
    if scores == "diverging":
        studies[rng.random(shape) < 0.3] = NAN
    rate = np.mean(
        [
            any(follow_looks(base, variant, design).verdict in (Verdict.BETTER, Verdict.WORSE) for variant in variants)
            for base, *variants in studies.tolist()
        ]
    )
    sampling_error = math.sqrt(0.05 * 0.95 / len(studies))
    assert rate <= 0.05 + 2 * sampling_error
    if scores == "normal":
        assert rate >= 0.03, "the error rate is going unused, which costs power"


@pytest.mark.parametrize(
    ("min_seeds", "max_seeds", "looks"),
    [(5, 10, (5, 6, 7, 8, 10)), (1, 4, (3, 4)), (1, 1, (1,)), (1, 2, (2,)), (12, 20, (12, 15, 18, 20))],
)
def test_looks(min_seeds: int, max_seeds: int, looks: tuple[int, ...]) -> None:
    assert replace(DESIGN, min_seeds=min_seeds, max_seeds=max_seeds).looks == looks


@pytest.mark.parametrize(
    ("field", "value"), [("comparisons", 0), ("min_seeds", 0), ("max_seeds", 4), ("margin", NAN), ("error_rate", 5)]
)
def test_an_impossible_design_is_refused_by_name(field: str, value: int) -> None:
    with pytest.raises(ValueError, match=f"{field} (is )?{value}"):
        replace(DESIGN, **{field: value})


@pytest.mark.parametrize(
    ("effect", "spread", "verdict"),
    [
        (10, 1, Verdict.BETTER),
        (-10, 1, Verdict.WORSE),
        (0, 1, Verdict.UNDECIDED),
        (0.2, 0.01, Verdict.SAME),  # consistent, but too small to matter
        (0.45, 0.1, Verdict.UNDECIDED),  # surely positive, but perhaps too small to matter
        (0.55, 0.1, Verdict.BETTER),
        (0, 0, Verdict.SAME),
        (1, 0, Verdict.BETTER),
    ],
)
def test_verdicts_against_the_margin(effect: float, spread: float, verdict: Verdict) -> None:
    assert compare(BASE, shifted(effect, spread), DESIGN).verdict is verdict


def test_identical_runs_are_the_same_even_without_a_margin() -> None:
    row = compare(BASE, BASE, replace(DESIGN, margin=0))
    assert (row.verdict, row.low, row.high) == (Verdict.SAME, 0, 0)


@pytest.mark.parametrize("effect", [-10, -1.5, 0, 1.5, 10])
def test_sign_scale_and_sides_are_symmetric(effect: float) -> None:
    variant = shifted(effect)
    row = compare(BASE, variant, DESIGN)
    opposite = {Verdict.BETTER: Verdict.WORSE, Verdict.WORSE: Verdict.BETTER}.get(row.verdict, row.verdict)
    assert compare(BASE, variant, DESIGN, higher_is_better=False) == replace(row, verdict=opposite)
    assert compare(variant, BASE, DESIGN) == replace(
        row, verdict=opposite, difference=-row.difference, low=-row.high, high=-row.low
    )
    small = compare([x / 1000 + 7 for x in BASE], [x / 1000 + 7 for x in variant], replace(DESIGN, margin=0.0005))
    assert (small.verdict, small.seeds, small.more_seeds) == (row.verdict, row.seeds, row.more_seeds)
    assert small.high == pytest.approx(row.high / 1000)


def test_seeds_after_the_deciding_look_change_nothing() -> None:
    row = compare(BASE, shifted(10)[:5] + [-100.0] * 5, DESIGN)
    assert (row.verdict, row.seeds, row.next_look, row.more_seeds) == (Verdict.BETTER, 5, None, None)


@pytest.mark.parametrize("effect", [0, 1.5, 2, 10])
def test_a_replay_agrees_with_following_the_looks_and_with_interval(effect: float) -> None:
    variant = shifted(effect)
    row = follow_looks(BASE, variant, DESIGN)
    assert row == compare(BASE, variant, DESIGN)
    assert interval(BASE, variant[: row.seeds], DESIGN) == (row.difference, row.low, row.high)


@pytest.mark.parametrize(
    ("ended", "verdict", "seeds", "next_look"),
    [
        (0, Verdict.TOO_FEW, 0, 5),
        (4, Verdict.TOO_FEW, 4, 5),
        (5, Verdict.UNDECIDED, 5, 6),
        (9, Verdict.UNDECIDED, 8, 10),
        (10, Verdict.UNDECIDED, 10, None),
    ],
)
def test_a_row_waits_for_its_next_look(ended: int, verdict: Verdict, seeds: int, next_look: int | None) -> None:
    row = compare(BASE, shifted(0)[:ended], DESIGN)
    assert (row.verdict, row.seeds, row.next_look) == (verdict, seeds, next_look)
    assert math.isnan(row.low) == (verdict is Verdict.TOO_FEW)


@pytest.mark.parametrize("seeds", [1, 2])
def test_one_or_two_seeds_are_run_but_give_no_verdict(seeds: int) -> None:
    row = follow_looks(BASE, shifted(10, 0), replace(DESIGN, min_seeds=seeds, max_seeds=seeds))
    assert (row.verdict, row.seeds, row.difference) == (Verdict.TOO_FEW, seeds, 10)
    assert math.isnan(row.low)


def test_the_forecast_is_near_the_seeds_that_it_takes() -> None:
    variant = shifted(0.7)
    row = compare(BASE, variant, DESIGN)
    assert row.more_seeds is not None
    total = row.seeds + row.more_seeds
    verdicts = [compare(BASE * 4, variant * 4, replace(DESIGN, max_seeds=total + slack)).verdict for slack in (-4, 2)]
    assert verdicts == [Verdict.UNDECIDED, Verdict.BETTER]


def test_there_is_no_forecast_for_a_difference_that_sits_on_the_margin() -> None:
    assert compare(BASE, shifted(0), replace(DESIGN, margin=0)).more_seeds is None


@pytest.mark.parametrize("effect", [10, 0])
def test_survivors_cannot_make_a_diverging_side_better_or_the_same(effect: float) -> None:
    fragile = losing(shifted(effect, 0.01), 0, 6)
    row, mirrored = compare(BASE, fragile, DESIGN), compare(fragile, BASE, DESIGN)
    assert (row.verdict, row.lost_runs, row.pairs, row.treatment_lost) == (Verdict.UNDECIDED, LostRuns.BLOCKED, 8, 2)
    assert (mirrored.verdict, mirrored.lost_runs, mirrored.control_lost) == (Verdict.UNDECIDED, LostRuns.BLOCKED, 2)


def test_lost_runs_do_not_block_a_verdict_that_they_support() -> None:
    row = compare(BASE, losing(shifted(-10, 0.01), 0), DESIGN)
    assert (row.verdict, row.lost_runs, row.seeds, row.pairs) == (Verdict.WORSE, LostRuns.NO_EFFECT, 5, 4)


def test_one_lost_run_is_forgiven_at_ten_seeds() -> None:
    row = compare(losing(BASE, 0), shifted(-10), DESIGN)
    assert (row.verdict, row.seeds, row.pairs, row.control_lost) == (Verdict.WORSE, 10, 9, 1)


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize("lost", [NAN, math.inf])
def test_a_side_that_always_diverges_loses(higher_is_better: bool, lost: float) -> None:
    row = compare(BASE, [lost] * 10, DESIGN, higher_is_better)
    assert (row.verdict, row.lost_runs, row.pairs, row.next_look) == (Verdict.WORSE, LostRuns.DECIDED, 0, None)
    assert compare([lost] * 10, BASE, DESIGN, higher_is_better).verdict is Verdict.BETTER


def test_two_sides_that_always_diverge_give_no_verdict() -> None:
    row = compare([NAN] * 10, [NAN] * 10, DESIGN)
    assert (row.verdict, row.lost_runs, row.next_look) == (Verdict.TOO_FEW, LostRuns.BLOCKED, None)
