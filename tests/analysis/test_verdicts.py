import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sketchlab.analysis.looks import Design
from sketchlab.analysis.verdicts import Decision, LostRuns, Verdict, judge, more_seeds, seeds_needed

NAN = math.nan
DESIGN = Design(min_seeds=5, max_seeds=10, margin=0.5, error_rate=0.05 / 6)
VARIANT = {"variant": 1, "base": -1}
BASE = [50.0, 53.0, 47.0, 51.0, 49.0, 55.0, 45.0, 52.0, 48.0, 50.0]
NOISE = [0.3, -1.1, 0.8, 1.2, -0.9, -0.3, 1.0, -1.3, 0.5, -0.2]  # mean 0


def shifted(effect: float, spread: float = 1.0) -> list[float]:
    return [score + effect + spread * noise for score, noise in zip(BASE, NOISE, strict=True)]


def losing(scores: Sequence[float], *seeds: int) -> list[float]:
    return [NAN if seed in seeds else score for seed, score in enumerate(scores)]


def judged(base: Sequence[float], variant: Sequence[float], design: Design) -> Decision:
    return judge({"base": base, "variant": variant}, [VARIANT], design)[0]


def compare(base: Sequence[float], variant: Sequence[float], design: Design, higher_is_better: bool = True) -> Decision:
    """As a study ends that is given these scores, each only when it asks for it."""
    design, scores, seeds = replace(design, higher_is_better=higher_is_better), {"base": base, "variant": variant}, 0
    while (
        needed := seeds_needed({row: each[:seeds] for row, each in scores.items()}, [VARIANT], design)["base"]
    ) > seeds:
        seeds = needed
    return judged(base[:seeds], variant[:seeds], design)


def test_one_row_and_one_look_give_the_paired_t_interval() -> None:
    variant = shifted(1)
    row = compare(BASE, variant, Design(min_seeds=10, max_seeds=10, margin=0))
    # Ten seeds spend ten twelfths of the error.
    assert (row.low, row.high) == pytest.approx(stats.ttest_rel(variant, BASE).confidence_interval(1 - 0.05 * 10 / 12))
    assert row.difference == pytest.approx(1)


@pytest.mark.parametrize(("rows", "tabled_t"), [(5, 3.250), (25, 4.297), (50, 4.781)])
def test_one_look_gives_the_tabled_bonferroni_t_on_nine_degrees_of_freedom(rows: int, tabled_t: float) -> None:
    design = Design(min_seeds=10, max_seeds=10, margin=0, error_rate=0.06)
    _, high = judged(BASE, shifted(1), design).interval(design, sharers=rows)
    assert (high - 1) / stats.sem(NOISE) == pytest.approx(tabled_t, abs=5e-4)


@pytest.mark.parametrize(
    ("min_seeds", "max_seeds", "history", "samples"),
    [(5, 10, (), 200_000), (3, 20, (), 100_000), (3, 200, (), 20_000), (5, 20, ((5, 10),), 100_000)],
)
def test_levels_spend_the_error_on_schedule(min_seeds, max_seeds, history, samples) -> None:
    design = Design(min_seeds=min_seeds, max_seeds=max_seeds, margin=0, error_rate=0.1, history=history)
    differences = np.random.default_rng(0).standard_normal((samples, max_seeds))
    looks = np.array(design.looks)
    sums, squares = (np.cumsum(differences**power, axis=1)[:, looks - 1] for power in (1, 2))
    t = np.abs(sums) / np.sqrt((looks * squares - sums**2) / (looks - 1))
    crossed = np.logical_or.accumulate(
        t > stats.t.isf(np.array(list(map(design.level, design.looks))) / 2, looks - 1), axis=1
    )
    planned = 0.1 * max_seeds / (max_seeds + 2) * (looks / max_seeds) ** 2
    if history:
        later = 10 / 12 + (20 / 22 - 10 / 12) * (looks**2 - 100) / 300
        planned = 0.1 * np.where(looks <= 10, 10 / 12 * (looks / 10) ** 2, later)
    assert np.all(np.abs(crossed.mean(axis=0) - planned) < 4 * np.sqrt(planned / samples))


@pytest.mark.parametrize(
    ("min_seeds", "max_seeds", "looks"),
    [(5, 10, (5, 6, 7, 8, 10)), (1, 4, (3, 4)), (1, 1, (1,)), (1, 2, (2,)), (12, 20, (12, 15, 18, 20))],
)
def test_looks(min_seeds: int, max_seeds: int, looks: tuple[int, ...]) -> None:
    assert replace(DESIGN, min_seeds=min_seeds, max_seeds=max_seeds).looks == looks


@pytest.mark.parametrize(("field", "value"), [("min_seeds", 0), ("max_seeds", 4), ("margin", NAN), ("error_rate", 5)])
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
    assert (small.verdict, small.seeds) == (row.verdict, row.seeds)
    assert more_seeds(small, replace(DESIGN, margin=0.0005)) == more_seeds(row, DESIGN)
    assert small.high == pytest.approx(row.high / 1000)


def test_a_decided_comparison_asks_for_no_more_seeds() -> None:
    row = compare(BASE, shifted(10)[:5] + [-100.0] * 5, DESIGN)
    assert (row.verdict, row.seeds, row.next_look, more_seeds(row, DESIGN)) == (Verdict.BETTER, 5, None, None)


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
    row = judged(BASE, shifted(1.1)[:ended], DESIGN)
    assert (row.verdict, row.seeds, row.next_look) == (verdict, seeds, next_look)
    assert math.isnan(row.low) == (verdict is Verdict.TOO_FEW)


@pytest.mark.parametrize("seeds", [1, 2])
def test_one_or_two_seeds_are_run_but_give_no_verdict(seeds: int) -> None:
    row = compare(BASE, shifted(10, 0), replace(DESIGN, min_seeds=seeds, max_seeds=seeds))
    assert (row.verdict, row.seeds, row.difference) == (Verdict.TOO_FEW, seeds, 10)
    assert math.isnan(row.low)


def test_the_forecast_is_near_the_seeds_that_it_takes() -> None:
    variant = shifted(0.7)
    row = judged(BASE, variant, DESIGN)
    total = row.seeds + more_seeds(row, DESIGN)
    raised = (replace(DESIGN, max_seeds=total + slack, history=((5, 10),)) for slack in (-6, 2))
    verdicts = [judged(BASE * 8, variant * 8, design).verdict for design in raised]
    assert verdicts == [Verdict.UNDECIDED, Verdict.BETTER]


def test_there_is_no_forecast_for_a_difference_that_sits_on_the_margin() -> None:
    design = replace(DESIGN, margin=0)
    assert more_seeds(judged(BASE, shifted(0), design), design) is None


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


def test_a_comparison_that_more_seeds_would_hardly_decide_gets_none_until_the_maximum_is_raised() -> None:
    row = compare(BASE, shifted(0), DESIGN)
    assert (row.verdict, row.seeds, row.next_look) == (Verdict.UNDECIDED, 5, None)
    assert row.largest_effect == row.high > -row.low
    assert judged(BASE[:5], shifted(0)[:5], replace(DESIGN, max_seeds=100)).next_look == 6


def test_raising_the_maximum_changes_no_look_that_was_taken() -> None:
    raised = replace(DESIGN, max_seeds=40, history=((5, 10),))
    assert [raised.level(look) for look in DESIGN.looks] == list(map(DESIGN.level, DESIGN.looks))
    assert raised.looks == (*DESIGN.looks, 12, 15, 18, 22, 27, 33, 40)


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_ranges_of_seeds_were_the_error_is_never_overspent(seed) -> None:
    random, history = np.random.default_rng(seed), ()
    for _ in range(4):
        fewest, most = sorted(random.integers(1, 30, 2).tolist())
        design = Design(fewest, most, margin=0, history=history)
        shares = list(design.spent.values())
        assert shares == sorted(set(shares))
        assert all(0 < share < 1 for share in shares)
        assert (design.looks[0] >= fewest, design.looks[-1]) == (True, most)
        history += ((fewest, most),) * (most >= 3)


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_a_collapse_is_a_lost_run_and_the_difference_is_that_of_typical_runs(higher_is_better) -> None:
    sign, design = 1 if higher_is_better else -1, replace(DESIGN, higher_is_better=higher_is_better)
    variant = shifted(sign * 3)
    variant[2] -= sign * 40
    row = judged(BASE, variant, design)
    assert (row.verdict, row.treatment_lost, row.pairs) == (Verdict.BETTER, 1, 9)
    assert row.difference == pytest.approx(sign * 3 - 0.8 / 9)
    early = judged(BASE[:5], shifted(sign * 30)[:4] + variant[2:3], design)
    assert (early.verdict, early.lost_runs) == (Verdict.UNDECIDED, LostRuns.BLOCKED)
    variant[2] += sign * 80  # a run that is far better is no collapse
    assert judged(BASE, variant, design).treatment_lost == 0


def test_a_row_with_two_kinds_of_run_has_not_collapsed() -> None:
    row = judged([1.41, 1.4, 1.41, 1.4, 1.39], [1.53, 1.53, 1.54, 1.42, 1.43], replace(DESIGN, margin=0))
    assert (row.pairs, row.treatment_lost) == (5, 0)
