"""Simulates ablations through `compare`, and prints the tables of docs/verdicts.md.

Scores are in units of one run's standard deviation. Runs are independent, so pairing the seeds gains nothing here.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import optimize, stats

from sketchlab.analysis.verdicts import Design, Floats, Verdict, compare, spending_levels

Noise = Callable[[np.random.Generator, tuple[int, ...]], Floats]
Method = Callable[[Design], Iterable[float]]

EFFECTS = (0, 0, 1, 2, 4, 8)
FINDINGS = (Verdict.BETTER, Verdict.WORSE)
# Without a margin, "no practical difference" never ends a row early: the worst case for false findings.
USUAL = Design(comparisons=6, min_seeds=5, max_seeds=10, margin=0)
LONG = Design(comparisons=6, min_seeds=3, max_seeds=20, margin=0)
MOST_SEEDS = 40


def normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return rng.standard_normal(shape)


def noisier(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return 3 * normal(rng, shape)


def skewed(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return 1 - rng.standard_exponential(shape)


def collapsing(rate: float, drop: float, *, mean_matched: bool = False) -> Noise:
    """Normal scores, of which a share `rate` fall by `drop`. A drop of NaN is a diverged run."""

    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        healthy = normal(rng, shape) + (rate * drop if mean_matched else 0)
        return np.where(rng.random(shape) < rate, healthy - drop, healthy)

    return draw


@dataclass(frozen=True)
class Outcome:
    verdicts: np.ndarray  # (studies, rows)
    seeds: np.ndarray  # (studies, rows)

    def share_of_rows(self, *verdicts: Verdict) -> Floats:
        return np.asarray(np.isin(self.verdicts, verdicts).mean(axis=0))

    def share_of_studies(self, *verdicts: Verdict) -> float:
        return float(np.isin(self.verdicts, verdicts).any(axis=1).mean())

    @property
    def runs(self) -> float:
        """Per study. The base runs as many seeds as the longest row."""
        return float((self.seeds.sum(axis=1) + self.seeds.max(axis=1)).mean())


def simulate(
    design: Design,
    studies: int,
    *,
    effects: Sequence[float] = (),
    base_noise: Noise = normal,
    variant_noise: Noise = normal,
    stepwise: bool = True,
    seed: int = 0,
) -> Outcome:
    """Runs studies as the product does, a look at a time; or, for the same result sooner, replays finished ones."""
    rng = np.random.default_rng(seed)
    # One shape for every design, so that all are judged on the same scores.
    rows, seeds = max(design.comparisons, USUAL.comparisons), max(design.max_seeds, MOST_SEEDS)
    bases = base_noise(rng, (studies, seeds))
    variants = variant_noise(rng, (studies, rows, seeds))[:, : design.comparisons]
    if effects:
        variants += np.array(effects)[:, None]
    ends = [
        [_run_row(base.tolist(), variant, design, stepwise) for variant in study.tolist()]
        for base, study in zip(bases, variants, strict=True)
    ]
    return Outcome(
        verdicts=np.array([[verdict for verdict, _ in study] for study in ends]),
        seeds=np.array([[trained for _, trained in study] for study in ends]),
    )


def _run_row(base: list[float], variant: list[float], design: Design, stepwise: bool) -> tuple[Verdict, int]:
    row = compare([], [], design) if stepwise else compare(base, variant, design)
    while row.next_look is not None:
        row = compare(base[: row.next_look], variant[: row.next_look], design)
    return row.verdict, row.seeds


@dataclass(frozen=True, kw_only=True)
class Rival(Design):
    """The same looks and decision code, with another method's levels."""

    method: Method

    @cached_property
    def levels(self) -> tuple[float, ...]:
        return tuple(float(level) for level in self.method(self))


def bonferroni(design: Design) -> Iterable[float]:
    return [design.error_rate / design.comparisons / len(design.looks)] * len(design.looks)


def pocock(design: Design) -> Iterable[float]:
    return _calibrate(design, np.ones(len(design.looks)))


def pocock_spending(design: Design) -> Iterable[float]:
    spent = design.error_rate / design.comparisons * np.log1p((math.e - 1) * np.array(design.looks) / design.max_seeds)
    return spending_levels(design.looks, tuple(spent))


def obrien_fleming(design: Design) -> Iterable[float]:
    return _calibrate(design, np.sqrt(design.max_seeds / np.array(design.looks)))


def obrien_fleming_spending(design: Design) -> Iterable[float]:
    final_z = stats.norm.isf(design.error_rate / design.comparisons / 4)
    spent = 4 * stats.norm.sf(final_z * np.sqrt(design.max_seeds / np.array(design.looks)))
    return spending_levels(design.looks, tuple(spent))


def open_ended_spending(design: Design) -> Iterable[float]:
    """Ignores `max_seeds`, so that raising it is free: half of the error is kept for seeds beyond the tenth."""
    spent = tuple(design.error_rate / design.comparisons * look / (look + 10) for look in design.looks)
    return spending_levels(design.looks, spent)


def dunnett(design: Design) -> Iterable[float]:
    """The product's levels, widened until rows that share an equally noisy base use the whole error rate."""
    levels = np.array(Design(design.comparisons, design.min_seeds, design.max_seeds, design.margin).levels)
    closest = (_null_p_values(design.looks, design.comparisons) / levels).min(axis=(1, 2))
    return list(levels * np.quantile(closest, design.error_rate))


def _calibrate(design: Design, z_shape: Floats) -> Iterable[float]:
    p_values = _null_p_values(design.looks, design.comparisons)

    def excess_error(z: float) -> float:
        crossed = (p_values < 2 * stats.norm.sf(z * z_shape)).any(axis=2)
        return float(crossed.mean()) - design.error_rate / design.comparisons

    return list(2 * stats.norm.sf(optimize.brentq(excess_error, 1, 6, xtol=1e-3) * z_shape))


@cache
def _null_p_values(looks: tuple[int, ...], rows: int) -> Floats:
    scores = np.random.default_rng(1).standard_normal((60_000, rows + 1, looks[-1]))
    differences = scores[:, 1:] - scores[:, :1]
    return np.stack([stats.ttest_1samp(differences[..., :look], 0, axis=2).pvalue for look in looks], axis=2)


RIVALS: dict[str, Method] = {
    "Bonferroni over rows and looks": bonferroni,
    "Pocock": pocock,
    "Pocock-type spending": pocock_spending,
    "O'Brien-Fleming": obrien_fleming,
    "O'Brien-Fleming-type spending": obrien_fleming_spending,
    "open-ended spending": open_ended_spending,
    "Dunnett-type": dunnett,
}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def percent(*shares: float) -> list[str]:
    return [f"{share:.1%}" for share in shares]


def span(design: Design) -> str:
    return f"{design.min_seeds} to {design.max_seeds} seeds"


def error_rates(studies: int) -> None:
    rare, often, half = (collapsing(rate, math.nan) for rate in (0.1, 0.3, 0.5))
    collapse = collapsing(0.1, 10)
    cases: dict[str, tuple[Noise, Noise]] = {
        "all normal": (normal, normal),
        "all skewed (exponential)": (skewed, skewed),
        "all collapse": (collapse, collapse),
        "all diverge, 10% of runs": (rare, rare),
        "all diverge, 50% of runs": (half, half),
        "only variants are skewed": (normal, skewed),
        "only variants collapse, mean matched": (normal, collapsing(0.1, 10, mean_matched=True)),
        "only variants collapse, mean 1 SD lower": (normal, collapse),
        "only variants diverge, 10% of runs": (normal, rare),
        "only variants diverge, 30% of runs": (normal, often),
    }
    rows = []
    for name, (base_noise, variant_noise) in cases.items():
        cells = [name]
        for design in (USUAL, LONG):
            outcome = simulate(design, studies, base_noise=base_noise, variant_noise=variant_noise)
            either, helps = percent(outcome.share_of_studies(*FINDINGS), outcome.share_of_studies(Verdict.BETTER))
            cells.append(f"{either} ({helps})")
        rows.append(cells)
    print_table("Studies with any helps or hurts (with any helps)", ["scores", span(USUAL), span(LONG)], rows)


def power(studies: int) -> None:
    rows = []
    for design in (replace(USUAL, margin=0.5), replace(LONG, margin=0.5)):
        outcome = simulate(design, studies, effects=EFFECTS)
        found = outcome.share_of_rows(*FINDINGS)
        rows.append([span(design), *percent(*found), f"{outcome.runs:.1f}"])
        rows.append(["mean seeds", *(f"{seeds:.1f}" for seeds in outcome.seeds.mean(axis=0)), ""])
        # The fixed designs on either side of the same mean power over the real effects.
        for seeds in range(design.max_seeds, 2, -1):
            fixed = simulate(replace(design, min_seeds=seeds, max_seeds=seeds), studies, effects=EFFECTS)
            found_fixed = fixed.share_of_rows(*FINDINGS)
            rows.append([f"always {seeds} seeds", *percent(*found_fixed), f"{fixed.runs:.0f}"])
            if found_fixed[2:].mean() < found[2:].mean():
                break
    print_table("Rows found, margin 0.5 SD", ["design", *(f"{effect} SD" for effect in EFFECTS), "runs"], rows)


def margins(studies: int) -> None:
    design = replace(USUAL, margin=3)
    effects = (0, 1, 2, 3, 4, 6)
    outcome = simulate(design, studies, effects=effects)
    rows = [[verdict, *percent(*outcome.share_of_rows(verdict))] for verdict in (Verdict.SAME, Verdict.BETTER)]
    print_table(f"Margin 3 SD, {span(design)}", ["verdict", *(f"{effect} SD" for effect in effects)], rows)

    rows = []
    for rate in (0.1, 0.3, 0.5, 1):
        outcome = simulate(USUAL, studies, effects=[4] * USUAL.comparisons, variant_noise=collapsing(rate, math.nan))
        shares = (outcome.share_of_rows(verdict).mean() for verdict in FINDINGS)
        rows.append([f"{rate:.0%}", *percent(*shares)])
    print_table(f"Survivors 4 SD better, {span(USUAL)}", ["variant diverges", "helps", "hurts"], rows)


def ever_found(designs: Iterable[Design], studies: int) -> float:
    """The share of null studies that show a finding under any of the designs that they pass through."""
    verdicts = np.hstack([simulate(design, studies, stepwise=False).verdicts for design in designs])
    return float(np.isin(verdicts, FINDINGS).any(axis=1).mean())


def rivals(studies: int) -> None:
    for usual in (USUAL, LONG):
        designs = {"sketchlab": usual} | {
            name: Rival(usual.comparisons, usual.min_seeds, usual.max_seeds, usual.margin, method=method)
            for name, method in RIVALS.items()
        }
        rows = []
        for name, design in designs.items():
            errors = [
                simulate(design, studies, variant_noise=noise, stepwise=False).share_of_studies(*FINDINGS)
                for noise in (normal, noisier)
            ]
            raised = ever_found([design, replace(design, max_seeds=2 * design.max_seeds)], studies)
            outcome = simulate(replace(design, margin=0.5), studies, effects=EFFECTS, stepwise=False)
            found = outcome.share_of_rows(*FINDINGS)
            rows.append([name, *percent(*errors, raised, *found[2:4]), f"{outcome.runs:.1f}"])
        header = ["design", "error", "variants 3× noisier", "max doubled", "power, 1 SD", "2 SD", "runs"]
        print_table(f"Other designs, {span(usual)}", header, rows)


def changes_of_plan(studies: int) -> None:
    plans = {
        "none": [USUAL],
        "max 10, then 20": [USUAL, replace(USUAL, max_seeds=20)],
        "max 10, then 20, then 40": [replace(USUAL, max_seeds=seeds) for seeds in (10, 20, 40)],
        "5 variants, then 6": [replace(USUAL, comparisons=5), USUAL],
        "3 variants, then 6": [replace(USUAL, comparisons=3), USUAL],
    }
    rows = [
        [name, *percent(ever_found(designs[-1:], studies), ever_found(designs, studies))]
        for name, designs in plans.items()
    ]
    print_table("False findings after a change of plan", ["change", "last table", "any table on the way"], rows)


def main() -> None:
    tables = {table.__name__: table for table in (error_rates, power, margins, rivals, changes_of_plan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--only", choices=tables, help="print one table")
    args = parser.parse_args()

    started = time.process_time()
    levels = Design(comparisons=50, min_seeds=3, max_seeds=200, margin=0).levels
    print(f"{len(levels)} levels for 50 rows and 200 seeds: {time.process_time() - started:.2f} s")
    for name in [args.only] if args.only else tables:
        tables[name](args.studies)


if __name__ == "__main__":
    main()
