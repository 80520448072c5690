"""Asynchronous successive halving (Li et al., 2020), as a function of the record: it has no state to restore.

Every trial is screened early, and few go on. One that was stopped there is promoted once enough worse ones have
followed it, so no trial is trained in full merely because it came first. At later rungs a stop is final.
The constants are tuned on recorded curves: see benchmarks/search.py.
"""

from collections.abc import Sequence

from sketchlab.record.state import Run

# The rungs, as shares of a trial's epochs.
SCREENING, RUNGS = 0.04, (0.25, 0.5)
ONE_IN = 6  # one trial in this many passes the screening
FEWEST_TO_COMPARE = 2


def should_prune(trial: Run, epoch: int, trials: Sequence[Run]) -> bool:
    """Whether the trial stops at this validation.

    Trials that reached the rung later do not count, so a trial that repeats it after a crash gets the same answer.
    """

    def ahead(rung: float) -> list[bool]:
        """For each trial that got there before it, whether that one was better."""
        own = _best_until(trial, epoch)
        return [
            _best_until(other, reached) > own
            for other in trials
            if (reached := _first_at(other, rung)) and other.arrivals[reached] < trial.arrivals[epoch]
        ]

    if epoch == _screened_at(trial):
        others = ahead(SCREENING)
        return not trial.promoted and sum(others) >= (len(others) + 1) // ONE_IN
    if _is_the_base(trial) or epoch == trial.epochs:
        return False
    rungs = (ahead(rung) for rung in RUNGS if _first_at(trial, rung) == epoch)
    return any(len(others) >= FEWEST_TO_COMPARE and sum(others) > len(others) / 2 for others in rungs)


def due_promotion(trials: Sequence[Run], finalists: int = 0) -> Run | None:
    """The best trial that was screened out, and would now pass.

    When no new trial is left, at least the `finalists` best pass, and the base too, to show what the search gained.
    """
    scores = {run: _best_until(run, epoch) for run in trials if (epoch := _first_at(run, SCREENING))}
    ranked = sorted(scores, key=lambda run: -scores[run])
    passing = ranked[: max(finalists, len(ranked) // ONE_IN)]
    passing += filter(_is_the_base, ranked) if finalists else []
    return next((run for run in passing if run.status == "pruned" and run.epoch == _screened_at(run)), None)


def _is_the_base(trial: Run) -> bool:
    return trial.proposal.number == 1


def _screened_at(trial: Run) -> int | None:
    """The epoch of its screening. None if that would be late, since a promoted trial starts again from nothing."""
    epoch = _first_at(trial, SCREENING)
    return epoch if epoch and epoch < RUNGS[0] * trial.epochs else None


def _first_at(trial: Run, rung: float) -> int | None:
    epochs = trial.epochs
    return next((epoch for epoch in trial.arrivals if epoch >= rung * epochs), None)


def _best_until(trial: Run, last: int) -> float:
    # The best so far, since that is the checkpoint that would be kept.
    return max(trial.merit_of(scored) for epoch, scored in trial.validations.items() if epoch <= last)
