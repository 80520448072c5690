"""What the views ask of a run."""

from sketchlab.record.state import Run, Scored, State


def evaluations_of(*runs: Run) -> list[Scored]:
    """Each run's validations by epoch, then its test."""
    found: list[Scored] = []
    for run in runs:
        found += [run.validations[epoch] for epoch in sorted(run.validations)]
        if run.test:
            found.append(run.test)
    return found


def objective_of(run: Run, state: State) -> str:
    """Single runs in one folder share a study, yet each may have its own objective."""
    return str(run.proposal.identity.get("objective", state.study.objective))
