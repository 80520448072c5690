"""What a search found. All of it is on validation pairs: the test set chooses nothing."""

import math
import statistics

from sketchlab.record.state import Run, State
from sketchlab.record.study import BASE, Keys, SearchSpec

EDGE = 0.1  # of a range, on its own scale


def ranked_trials(state: State, base: str, row: str) -> list[Run]:
    """The trials that ran to their end, the best first."""
    finished = [run for run in state.runs_of(base, row, "search") if run.status == "finished"]
    return sorted(finished, key=lambda run: -run.merit)


def confirmations(state: State, trial: Run) -> list[Run]:
    """The runs that repeat a trial on fresh seeds."""
    proposal = trial.proposal
    runs = state.runs_of(proposal.base, proposal.variant, "confirm")
    return [run for run in runs if run.proposal.searched == proposal.searched]


def confirmed_standing(runs: list[Run]) -> tuple[int, float]:
    """How many of these runs gave a score, which counts first, and their mean."""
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

    While a search has no winner, its leading trial stands in, unless that is of a smaller scale. Of single runs, it is
    the one last asked for.
    """
    if trained := state.runs_of(base, BASE, "train"):
        return max(
            (run for run in trained if run.status == "finished"), key=lambda run: run.proposal.time, default=None
        )
    candidates = state.runs_of(base, BASE, "ablation")
    if winner := full_size_winner(state, base):
        candidates.append(winner)
    finished = [run for run in candidates if run.status == "finished"]
    if not finished and state.study.bases[base].is_searched_in_full:
        finished = ranked_trials(state, base, BASE)
    return max(finished, key=lambda run: run.merit, default=None)
