"""When a comparison is judged, and at what level, so that all its looks together keep to one error rate.

A look is a number of seeds. The levels come from error spending (Lan and DeMets), computed for the t statistic.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr, stdtrit

Floats = NDArray[np.float64]
SeedRange = tuple[int, int]  # `seeds.min` and `seeds.max`

MIN_PAIRS, MOST_SEEDS = 3, 200
RESERVE = 2  # up to N seeds, N / (N + RESERVE) of the error is spent. The rest is kept in case `seeds.max` is raised.

# Two-sided p-values, falling from 1 to 3e-12. Even steps in the normal score resolve the tail at any sample size.
_P_VALUES: Floats = 2 * ndtr(-np.linspace(0, 7, 281))
_ANGLE_COUNT = 160


@dataclass(frozen=True)
class Design:
    """The plan of an ablation. `error_rate` bounds the chance of a false finding on any comparison, at any look."""

    min_seeds: int
    max_seeds: int
    margin: float
    higher_is_better: bool = True
    error_rate: float = 0.05
    history: tuple[SeedRange, ...] = ()  # the ranges under which a look has been taken, in order

    def __post_init__(self) -> None:
        if not 1 <= self.min_seeds <= self.max_seeds:
            raise ValueError(f"min_seeds is {self.min_seeds} and max_seeds {self.max_seeds}; use 1 <= min <= max.")
        if not self.margin >= 0:
            raise ValueError(f"margin is {self.margin}; use 0 or more.")
        if not 0 < self.error_rate < 1:
            raise ValueError(f"error_rate is {self.error_rate}; use a fraction between 0 and 1.")

    @cached_property
    def spent(self) -> dict[int, float]:
        """By look, the share of the error that is spent up to it.

        Within one range it grows with the square of the seeds (Kim and DeMets), which saves most for the last look.
        A range that was used keeps all its looks, even those not reached: which ones are reached depends on the scores.
        """
        spent: dict[int, float] = {}
        start, before = 0, 0.0
        for fewest, most in (*self.history, (self.min_seeds, self.max_seeds)):
            whole = most / (most + RESERVE)
            for look in sorted({*_looks(fewest, most), self.max_seeds}):
                if max(start + 1, MIN_PAIRS) <= look <= min(most, self.max_seeds):
                    spent[look] = before + (whole - before) * (look**2 - start**2) / (most**2 - start**2)
            start, before = max((start, before), (most, whole))
        return spent

    @cached_property
    def looks(self) -> tuple[int, ...]:
        return tuple(look for look in self.spent if look >= self.min_seeds) or (self.max_seeds,)

    def level(self, seeds: int, sharers: int = 1) -> float:
        """The two-sided level at this look, when so many comparisons share the error. NaN if it is not a look."""
        if seeds not in self.spent or seeds < self.min_seeds:
            return math.nan
        errors = tuple(share * self.error_rate / sharers for share in self.spent.values())
        return spending_levels(tuple(self.spent), errors)[list(self.spent).index(seeds)]

    def level_ahead(self, seeds: int, sharers: int = 1) -> float:
        """For a forecast. Beyond `max_seeds` it is about the error that raising the maximum so far would set free."""
        if seeds <= self.max_seeds:
            return self.level(seeds, sharers)
        return (seeds / (seeds + RESERVE) - self.spent[self.max_seeds]) * self.error_rate / sharers


@cache
def _looks(fewest: int, most: int) -> tuple[int, ...]:
    """Later looks are sparser, since every look costs power."""
    looks, seeds = [], max(fewest, MIN_PAIRS)
    while seeds < most:
        looks.append(seeds)
        seeds += max(1, seeds // 4)
    return (*looks, most)


def critical_t(level: float, degrees: float) -> float:
    """The size of t statistic whose two-sided p-value is `level`."""
    return -float(stdtrit(degrees, level / 2))


@cache
def spending_levels(looks: tuple[int, ...], spent: tuple[float, ...]) -> tuple[float, ...]:
    """Two-sided levels at which a true null hypothesis is rejected by `looks[i]` with probability `spent[i]`."""
    levels = [spent[0]]
    stopped = np.zeros_like(_P_VALUES)  # the chance that an earlier look rejected, given each p-value now
    for size in range(looks[0], looks[-1]):
        boundary = critical_t(levels[-1], size - 1) if size in looks else math.inf
        stopped = _add_observation(stopped, size, boundary)
        if size + 1 in looks:
            look = len(levels)
            levels.append(_level_that_spends(spent[look] - spent[look - 1], stopped))
    return tuple(levels)


def _add_observation(stopped: Floats, size: int, boundary: float) -> Floats:
    """Carries the chance of having stopped from `size` observations to one more.

    The newest observation holds a share sin²(angle) of the sum of squared deviations. That angle is independent of
    the new t statistic, has density cos^(size - 2), and together with it gives the previous t statistic.
    """
    widest = min(math.pi / 2, 6 / math.sqrt(size))  # six standard deviations
    angles = widest * ((2 * np.arange(_ANGLE_COUNT) + 1) / _ANGLE_COUNT - 1)
    weights = np.cos(angles) ** (size - 2)
    previous_t = np.abs(_t_grid(size + 1)[:, None] - np.sin(angles)) / np.cos(angles)
    previous_t *= math.sqrt((size - 1) / (size + 1))
    had_stopped = np.where(previous_t > boundary, 1.0, np.interp(previous_t, _t_grid(size), stopped))
    return np.asarray(had_stopped @ weights / weights.sum())


def _level_that_spends(error: float, stopped: Floats) -> float:
    # A p-value is uniform, so a level spends the integral of the chance of still running, from 0 up to that level.
    rising_p = _P_VALUES[::-1]
    spent_by_level = cumulative_trapezoid(1 - stopped[::-1], rising_p, initial=0)
    return float(np.interp(error, spent_by_level, rising_p))


@cache
def _t_grid(size: int) -> Floats:
    return np.asarray(-stdtrit(size - 1, _P_VALUES / 2))
