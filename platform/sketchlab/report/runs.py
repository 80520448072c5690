"""What the views ask of a run."""

from sketchlab.record.state import Run, Scored


def evaluations_of(*runs: Run) -> list[Scored]:
    """Each run's validations by epoch, then its test."""
    found: list[Scored] = []
    for run in runs:
        found += [run.validations[epoch] for epoch in sorted(run.validations)]
        if run.test:
            found.append(run.test)
    return found
