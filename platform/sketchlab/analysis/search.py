"""What the validation scores say: a search's leaders, the best run and learning curves. Test scores choose nothing."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sketchlab.metrics import Metric, in_order
from sketchlab.record.events import BASE, Keys, Scores, SearchSpec
from sketchlab.record.state import Run, Scored, State

EDGE = 0.1  # a value within this share of its range's end is at the edge


def ranked_trials(state: State, base: str, row: str) -> list[Run]:
    """The trials that ran to their end, the best first."""
    finished = [run for run in state.runs_of(base, row, "search") if run.is_trained]
    return sorted(finished, key=lambda run: -run.merit)


def confirmations(state: State, trial: Run) -> list[Run]:
    """The runs that repeat a trial on fresh seeds."""
    proposal = trial.proposal
    runs = state.runs_of(proposal.base, proposal.variant, "confirm")
    return [run for run in runs if run.proposal.searched == proposal.searched]


def confirmed_standing(runs: list[Run]) -> tuple[int, float]:
    """How many of these runs gave a score, and their mean. Trials are ranked on the first, then on the second."""
    scores = [score for run in runs if math.isfinite(score := run.score)]
    return len(scores), statistics.fmean(scores) if scores else math.nan


def edges(search: SearchSpec, searched: Keys) -> dict[str, str]:
    """The keys whose value sits at the `lower` or `upper` edge of its range. A better one may lie beyond."""
    found = {}
    for key, value in searched.items():
        dimension = search.space[key]
        if dimension.kind != "choice":
            low, high, at = (math.log(x) if dimension.kind == "log" else x for x in (*dimension.values, value))
            share = (at - low) / (high - low)
            if not EDGE < share < 1 - EDGE:
                found[key] = "lower" if share <= EDGE else "upper"
    return found


def full_size_winner(state: State, base: str) -> Run | None:
    """The trial that won the base's search, unless it was trained at a smaller scale."""
    chosen = state.winners.get((base, BASE))
    return state.runs[chosen.run] if chosen and state.study.bases[base].is_searched_in_full else None


def best_run(state: State, base: str) -> Run | None:
    """The run whose generator is handed to the user: of those with the base's final settings, the best on validation.

    While a search has no winner, its leading trial stands in, unless that is of a smaller scale. In the folder of
    `sketchlab train`, it is the finished run that was last asked for.
    """
    if (trained := state.runs_of(base, BASE, "train")) or base not in state.study.bases:
        return max((run for run in trained if run.is_trained), key=lambda run: run.proposal.time, default=None)
    candidates = state.runs_of(base, BASE, "ablation")
    if winner := full_size_winner(state, base):
        candidates.append(winner)
    finished = [run for run in candidates if run.is_trained]
    if not finished and state.study.bases[base].is_searched_in_full:
        finished = ranked_trials(state, base, BASE)
    return max(finished, key=lambda run: run.merit, default=None)


class Point(NamedTuple):
    epoch: float
    mean: float
    lowest: float
    highest: float


def band(curves: Sequence[dict[int, Scores]], key: str) -> list[Point]:
    """One value by epoch, over the seeds that have it there."""
    values = defaultdict(list)
    for curve in curves:
        for epoch, scores in curve.items():
            if math.isfinite(scores.get(key, math.nan)):
                values[epoch].append(scores[key])
    return [Point(epoch, statistics.fmean(found), min(found), max(found)) for epoch, found in sorted(values.items())]


def comparable_metrics(state: State, evaluations: Iterable[Scored]) -> list[Metric]:
    """The metrics that were taken in one way only in these evaluations.

    Validations are never scored again, so older ones may have another FID network, or another version of a metric.
    """
    ways = defaultdict(set)
    for scored in evaluations:
        for metric in map(state.metric, scored.scores):
            network = scored.evaluation.fid_network if metric.uses_fid_network else None
            ways[metric.name].add((scored.score_keys.get(metric.name), network))
    # A change to the objective makes runs stale, so it is always comparable.
    return [state.metric(name) for name in in_order(ways) if len(ways[name]) == 1 or name == state.study.objective]


def pareto_front(trials: Sequence[Scores], metrics: Sequence[Metric]) -> list[bool]:
    """For each trial, whether none is as good on all the metrics and better on one."""
    merits = [tuple(metric.merit(scores[metric.name]) for metric in metrics) for scores in trials]
    return [
        not any(other != own and all(a >= b for a, b in zip(other, own, strict=True)) for other in merits)
        for own in merits
    ]
