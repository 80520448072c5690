"""Which generators are worth their disk space. CA-GAN's takes 374 MB."""

from collections.abc import Collection

from sketchlab.record.events import Phase
from sketchlab.record.state import Run, State


def dispensable(state: State, base: str, row: str, holders: Collection[Run]) -> list[Run]:
    """Of a row's finished runs that hold a generator, all but its search's leaders and its best seed on validation."""
    if state.study.keep == "all":
        return []
    objective, search = state.study.objective, state.study.bases[base].search_of(row)

    def ranked(phase: Phase) -> list[Run]:
        runs = (run for run in holders if run.proposal.phase == phase)
        return sorted(runs, key=lambda run: (-run.merit(objective), run.proposal.number))

    seeds = ranked("ablation")
    leaders = ranked("search")[: search.confirm.top] if search else []
    kept = {run.id for run in (*leaders, *seeds[:1], *(seed for seed in seeds if seed.test is None))}
    if winner := state.winners.get((base, row)):
        kept.add(winner.run)
    return [run for run in holders if run.id not in kept]
