"""Simulates ablations through the product's own decision code, and prints the tables of docs/verdicts.md.

Scores are in units of one run's standard deviation.
"""

import argparse
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sketchlab.analysis.looks import Design, Floats
from sketchlab.analysis.verdicts import FINDINGS, Verdict, judge, next_round
from sketchlab.config.study import Ablation

Noise = Callable[[np.random.Generator, int], Floats]

# Without a margin, "no practical difference" never ends a comparison early: the worst case for false findings.
USUAL, LONG = Design(5, 10, margin=0), Design(3, 20, margin=0)


def normal(rng: np.random.Generator, count: int) -> Floats:
    return rng.standard_normal(count)


def noisier(times: float) -> Noise:
    return lambda rng, count: times * normal(rng, count)


def skewed(rng: np.random.Generator, count: int) -> Floats:
    return 1 - rng.standard_exponential(count)


def collapsing(rate: float = 0.1, drop: float = 10) -> Noise:
    """Normal scores, of which a share `rate` fall by `drop`. A drop of NaN is a diverged run."""
    return lambda rng, count: normal(rng, count) - np.where(rng.random(count) < rate, drop, 0)


def changes(names: str) -> dict[str, dict[str, int]]:
    return {name: {f"key.{name}": 1} for name in names}


@dataclass(frozen=True)
class Scenario:
    noises: Sequence[Noise] = (normal,)  # of the rows in order, the base first; the last stands for all the rest
    ablation: dict = field(default_factory=lambda: {"variants": changes("abcdef")})
    effects: Sequence[float] = ()  # on a typical run, of the first rows after the base
    correlation: float = 0  # between two rows' runs on one seed
    doublings: int = 0  # of `seeds.max`, each after the study has finished


@dataclass(frozen=True)
class Outcome:
    false_findings: float  # the share of studies with one, in any of their finished tables
    verdicts: np.ndarray  # (studies, comparisons), in the last table
    runs: float  # of a study

    def share(self, *verdicts: Verdict) -> Floats:
        """By comparison."""
        return np.isin(self.verdicts, verdicts).mean(0)


def finish(scores, comparisons, design, seeds):
    """Adds rounds of seeds as a study does, until none is wanted. Gives each row's count."""
    seeds = {row: max(seeds.get(row, 0), design.looks[0]) for row in scores}
    while (following := next_round(scores, seeds, comparisons, design)) != seeds:
        seeds = following
    return seeds


def simulate(scenario: Scenario, first: Design, studies: int, seed: int = 0) -> Outcome:
    rng, questions = np.random.default_rng(seed), Ablation(**scenario.ablation).questions({})
    comparisons, count = [each.weights for each in questions.comparisons], first.max_seeds * 2**scenario.doublings
    effects = dict(zip(questions.rows, [0, *scenario.effects, *[0] * len(questions.rows)], strict=False))
    noises = dict(zip(questions.rows, [*scenario.noises, *[scenario.noises[-1]] * len(effects)], strict=False))
    truths = [sum(weight * effects[row] for row, weight in weights.items()) for weights in comparisons]
    false, verdicts, runs = 0, [], 0
    for _ in range(studies):
        shared, own = math.sqrt(scenario.correlation) * normal(rng, count), math.sqrt(1 - scenario.correlation)
        scores = {row: (effects[row] + shared + own * noise(rng, count)).tolist() for row, noise in noises.items()}
        design, seeds, is_false = first, {}, False
        for _ in range(1 + scenario.doublings):
            seeds = finish(scores, comparisons, design, seeds)
            table = [
                each.verdict for each in judge({row: scores[row][: seeds[row]] for row in seeds}, comparisons, design)
            ]
            is_false |= any(
                verdict in FINDINGS and (truth if verdict is Verdict.BETTER else -truth) <= 0
                for verdict, truth in zip(table, truths, strict=True)
            )
            used = design.min_seeds, design.max_seeds
            design = replace(design, max_seeds=2 * design.max_seeds, history=(*design.history, used))
        false, runs = false + is_false, runs + sum(seeds.values())
        verdicts.append(table)
    return Outcome(false / studies, np.array(verdicts), runs / studies)


ONE_NOISY = (normal, noisier(3), normal)
MIXED = {"variants": changes("ab"), "steps": changes("cd"), "factors": changes("ef"), "compare": [["a", "d"]]}
SCENARIOS = {
    "normal": Scenario(),
    "normal, seeds correlated at 0.7": Scenario(correlation=0.7),
    "all skewed (exponential)": Scenario([skewed]),
    "only the variants are skewed": Scenario([normal, skewed]),
    "all collapse": Scenario([collapsing()]),
    "only the variants collapse": Scenario([normal, collapsing()]),
    "only the variants collapse, and their means equal the base's": Scenario([normal, collapsing()], effects=[1] * 6),
    "all diverge in 30% of runs": Scenario([collapsing(0.3, math.nan)]),
    "one variant is 3 times as noisy": Scenario(ONE_NOISY),
    "the same, with correlated seeds": Scenario(ONE_NOISY, correlation=0.7),
    "one variant is 10 times as noisy": Scenario([normal, noisier(10), normal]),
    "two variants are 3 times as noisy": Scenario([normal, noisier(3), noisier(3), normal]),
    "the base is 3 times as noisy": Scenario([noisier(3), normal]),
    "three variants have real effects": Scenario(effects=[0, 0, 0, 3, 5, -8]),
    "two variants only, one 3 times as noisy": Scenario(ONE_NOISY, {"variants": changes("ab")}),
    "4 steps": Scenario(ablation={"steps": changes("abcd")}),
    "4 steps, one row 3 times as noisy": Scenario(ONE_NOISY, {"steps": changes("abcd")}),
    "3 factors and their interactions": Scenario(ablation={"factors": changes("abc")}),
    "3 factors, one row 3 times as noisy": Scenario(ONE_NOISY, {"factors": changes("abc")}),
    "a sweep of 5 values": Scenario(ablation={"sweep": {"key": [1, 2, 3, 4, 5]}}),
    "3 variants and all their pairs": Scenario(
        ablation={"variants": changes("abc"), "compare": [*map(list, ("ab", "ac", "bc"))]}
    ),
    "variants, steps, factors and a pair": Scenario(ablation=MIXED),
    "`seeds.max` doubled twice": Scenario(doublings=2),
    "the same, with a single variant": Scenario(ablation={"variants": changes("a")}, doublings=2),
    "the same, with one variant of six 3 times as noisy": Scenario(ONE_NOISY, doublings=2),
}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def span(design: Design) -> str:
    return f"{design.min_seeds} to {design.max_seeds} seeds"


def error_rates(studies: int) -> None:
    rows = (
        [name, *(f"{simulate(scenario, design, studies, seed).false_findings:.1%}" for design in (USUAL, LONG))]
        for seed, (name, scenario) in enumerate(SCENARIOS.items())
    )
    print_table("Studies with a false helps or hurts", ["scores", span(USUAL), span(LONG)], rows)


def power(studies: int) -> None:
    scenario, rows = Scenario(effects=(0, 0, 1, 2, 4, 8)), []
    for design in (replace(USUAL, margin=0.5), replace(LONG, margin=0.5)):
        outcome = simulate(scenario, design, studies)
        rows.append([span(design), *(f"{share:.1%}" for share in outcome.share(*FINDINGS)), f"{outcome.runs:.1f}"])
    print_table("Rows found, margin 0.5 SD", ["design", *(f"{effect} SD" for effect in scenario.effects), "runs"], rows)


def main() -> None:
    tables = {table.__name__: table for table in (error_rates, power)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--only", choices=tables, help="print one table")
    args = parser.parse_args()
    for name in [args.only] if args.only else tables:
        tables[name](args.studies)


if __name__ == "__main__":
    main()
