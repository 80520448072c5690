"""Whether a study has reached its end."""

from sketchlab.analysis.ablation import failed_seeds
from sketchlab.analysis.search import full_size_winner
from sketchlab.analysis.workload import tallies
from sketchlab.record.state import Run, State


def latest_single_run(state: State) -> Run | None:
    """In the folder of `sketchlab train`, the run last asked for. None in a study."""
    singles = (run for run in state.active() if run.proposal.phase == "train")
    return max(singles, key=lambda run: run.proposal.time, default=None)


def barren_searches(state: State) -> list[tuple[str, str]]:
    """The base and row of each."""
    return [(tally.stage.base, tally.stage.row) for tally in tallies(state) if tally.is_barren]


def runs_done(state: State) -> tuple[int, int]:
    """How many runs have an outcome, and how many the study is now expected to take."""
    if single := latest_single_run(state):
        return int(single.settled), 1
    found = tallies(state)
    return sum(tally.settled for tally in found), sum(tally.expected for tally in found)


def is_finished(state: State) -> bool:
    done, expected = runs_done(state)
    if latest_single_run(state):
        return done == expected
    searches = [(stage.base, stage.row) for stage, _, _ in tallies(state) if stage.phase == "search"]
    winners = filter(None, (full_size_winner(state, base) for base in state.study.bases))
    seeds = (run for run in state.active() if run.proposal.phase == "ablation" and run.status == "finished")
    untested = any(run.lacks_work(test=True) for run in (*winners, *seeds))
    failed = any(failed_seeds(state, name, row) for name, base in state.study.bases.items() for row in base.rows)
    return done == expected and all(search in state.winners for search in searches) and not (untested or failed)
