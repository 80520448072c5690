"""Estimates each comparison from paired seeds, with a variance that draws on the whole table (docs/verdicts.md).

A comparison has two sides. The treatment is what its weighted sum adds, and the control what it subtracts: for a
variant, the variant's score and the base's.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, digamma, zeta

from sketchlab.analysis.looks import MIN_PAIRS, Design, critical_t

RowScores = Mapping[str, Sequence[float]]  # by row, in seed order; NaN or infinity marks a lost run
Weights = Mapping[str, float]  # by row

COLLAPSE = 6  # standard deviations
FEWEST_TYPICAL = 4  # runs, and two thirds of a row. With fewer, it may just be a noisy row.
FURTHEST = 5  # the rest of the table counts as at most so many times as noisy as the comparison itself
MEDIAN_GAP = 0.954  # between two normal scores, in standard deviations

_HALF_DEGREES = np.geomspace(0.01, 1e4, 200)
_TRIGAMMAS = zeta(2, _HALF_DEGREES)


@dataclass(frozen=True)
class Estimate:
    """A comparison at its latest look. Deviations are those of one seed's weighted sum."""

    seeds: int
    pairs: int  # of those seeds, the ones on which both sides gave a score
    difference: float  # treatment minus control, in the metric's own sign, or NaN
    own_deviation: float  # from this comparison's seeds alone
    deviation: float  # moderated by the rest of the table
    degrees: float  # of freedom, of the moderated deviation
    control_lost: int
    treatment_lost: int

    def half_width(self, level: float, level_alone: float) -> float:
        """The moderated t interval at `level`, but never less than the ordinary paired t interval at `level_alone`.

        A few seeds may not show that one row is far noisier than the rest. The second interval holds even then.
        """
        if self.pairs < MIN_PAIRS or math.isnan(level):
            return math.nan
        moderated = critical_t(level, self.degrees) * self.deviation
        return max(moderated, critical_t(level_alone, self.pairs - 1) * self.own_deviation) / math.sqrt(self.pairs)

    def interval(self, design: Design, sharers: int) -> tuple[float, float]:
        half_width = self.half_width(design.level(self.seeds, sharers), design.level(self.seeds))
        return self.difference - half_width, self.difference + half_width

    def half_width_ahead(self, design: Design, sharers: int) -> float:
        """For a forecast, whose seeds may lie beyond the design's."""
        return self.half_width(design.level_ahead(self.seeds, sharers), design.level_ahead(self.seeds))

    def extended(self, seeds: int) -> "Estimate":
        """What it would be on this many seeds, if its difference and its deviation held."""
        pairs = seeds * self.pairs // self.seeds
        degrees = self.degrees * (pairs - 1) / (self.pairs - 1)
        return replace(self, seeds=seeds, pairs=pairs, own_deviation=self.deviation, degrees=degrees)


def estimates(scores: RowScores, comparisons: Sequence[Weights], design: Design) -> list[Estimate]:
    """Each comparison's moderated t statistic (Smyth, 2004), at the last look that all its rows have reached.

    Its own variance is moved towards that of the rest of the table, and the further the more alike the comparisons'
    variances are. The rest's is that of its residuals, or the median comparison's if that is larger, as with a noisy
    base. Smyth's own choice, a mean of logarithms, gives too many findings if one row is noisy.
    """
    own = [_own_estimate(scores, weights, design) for weights in comparisons]
    scales = [sum(weight**2 for weight in weights.values()) for weights in comparisons]
    distinct = {  # a comparison that is declared twice counts once
        frozenset(weights.items()): (each.own_deviation**2 / scale, each.pairs - 1)
        for weights, each, scale in zip(comparisons, own, scales, strict=True)
        if each.pairs > 1
    }
    variances = list(distinct.values())
    by_row, degrees = _residuals(scores)
    squares = sum(row_squares for row_squares, _ in by_row)
    # Comparisons that share one noisy row all have a like variance, so the rows' residuals are looked at too.
    of_rows = [(row_squares / (runs - 1), runs - 1) for row_squares, runs in by_row if runs > 1]
    usual = statistics.median([variance for variance, _ in variances] or [0])
    prior_degrees = min(_prior_degrees(variances), _prior_degrees(of_rows))

    def moderated(estimate: Estimate, scale: float) -> Estimate:
        if estimate.pairs < 2 or (other_degrees := degrees - estimate.degrees) <= 0:
            return estimate
        own_squares, borrowed = estimate.degrees * estimate.own_deviation**2, min(prior_degrees, other_degrees)
        others = max((scale * squares - own_squares) / other_degrees, scale * usual)
        others = min(others, (FURTHEST * estimate.own_deviation) ** 2)
        total = estimate.degrees + borrowed
        return replace(estimate, deviation=math.sqrt((own_squares + borrowed * others) / total), degrees=total)

    return list(map(moderated, own, scales))


def residual_squares(scores: RowScores) -> tuple[float, int]:
    """The sum of squares that neither rows nor seeds explain, and its degrees of freedom: a randomised block design."""
    by_row, degrees = _residuals(scores)
    return sum(squares for squares, _ in by_row), degrees


def _residuals(scores: RowScores) -> tuple[list[tuple[float, int]], int]:
    """Each row's sum of squared residuals and its number of runs, and the table's degrees of freedom."""
    table = np.full((len(scores), max(map(len, scores.values()), default=0)), np.nan)
    for line, row in zip(table, scores.values(), strict=True):
        line[: len(row)] = row
    table = table[:, np.isfinite(table).any(0)]
    if not (known := np.isfinite(table)).any():
        return [], 0
    table[~known], rows_of_seed = 0, known.sum(0)
    within_seeds = known * (table - table.sum(0) / rows_of_seed)
    information = np.diag(known.sum(1)) - (known / rows_of_seed) @ known.T
    effects, _, rank, _ = np.linalg.lstsq(information, within_seeds.sum(1), rcond=1e-9)
    residuals = within_seeds - known * (effects[:, None] - effects @ known / rows_of_seed)
    by_row = zip(np.square(residuals).sum(1).tolist(), known.sum(1).tolist(), strict=True)
    return list(by_row), int(known.sum() - len(rows_of_seed) - rank)


def collapses(scores: RowScores, design: Design) -> dict[str, list[int]]:
    """By row, the places of the runs that ended far below the others, by the table's spread and by the row's own."""
    sign = 1 if design.higher_is_better else -1
    merits = {row: {at: sign * x for at, x in enumerate(each) if math.isfinite(x)} for row, each in scores.items()}
    rows = [list(each.values()) for each in merits.values()]
    gaps = [abs(row[at] - other) for row in rows for at in range(len(row)) for other in row[at + 1 : at + 10]]
    far = COLLAPSE * statistics.median(gaps or [0]) / MEDIAN_GAP

    def of_row(row: dict[int, float]) -> list[int]:
        lowest = statistics.median(row.values()) - max(far, design.margin)
        usual = [merit for merit in row.values() if merit >= lowest]
        if not max(FEWEST_TYPICAL, 2 / 3 * len(row)) <= len(usual) < len(row):
            return []
        lowest = min(lowest, statistics.fmean(usual) - COLLAPSE * statistics.stdev(usual))
        return [at for at, merit in row.items() if merit < lowest]

    return {row: of_row(each) if each and far else [] for row, each in merits.items()}


def without(scores: RowScores, lost: Mapping[str, Sequence[int]]) -> RowScores:
    return {row: [math.nan if at in lost[row] else x for at, x in enumerate(each)] for row, each in scores.items()}


def highest_rate(lost: int, runs: int) -> float:
    """The highest rate of lost runs that this count leaves open, at 95% (Clopper and Pearson)."""
    return float(betaincinv(lost + 1, runs - lost, 0.95)) if lost < runs else 1


def _own_estimate(scores: RowScores, weights: Weights, design: Design) -> Estimate:
    ended = min((len(scores[row]) for row in weights), default=0)
    seeds = max((look for look in design.looks if look <= ended), default=ended)
    differences, control_lost, treatment_lost = [], 0, 0
    for seed in range(seeds):
        control = sum(-weight * scores[row][seed] for row, weight in weights.items() if weight < 0)
        treatment = sum(weight * scores[row][seed] for row, weight in weights.items() if weight > 0)
        control_lost += not math.isfinite(control)
        treatment_lost += not math.isfinite(treatment)
        if math.isfinite(difference := treatment - control):
            differences.append(difference)
    pairs = len(differences)
    mean = math.fsum(differences) / pairs if pairs else math.nan
    deviation = math.dist(differences, [mean] * pairs) / math.sqrt(pairs - 1) if pairs > 1 else math.nan
    return Estimate(seeds, pairs, mean, deviation, deviation, pairs - 1, control_lost, treatment_lost)


def _prior_degrees(variances: Sequence[tuple[float, int]]) -> float:
    """Smyth's d₀, from how much more the logarithms of the variances differ than chance would make them."""
    if len(variances) < 2:
        return 0
    values, degrees = np.transpose(variances)
    logs = np.log(np.maximum(values, np.finfo(float).tiny)) - digamma(degrees / 2) + np.log(degrees / 2)
    excess = logs.var(ddof=1) - zeta(2, degrees / 2).mean()
    return 2 * float(np.interp(-excess, -_TRIGAMMAS, _HALF_DEGREES))
