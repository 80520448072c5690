"""Makes the figures that apply to a study, and saves them in its folder."""

from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from sketchlab.analysis.progress import latest_single_run
from sketchlab.errors import UserError, suggest
from sketchlab.progress import say
from sketchlab.record.journal import Record
from sketchlab.report.figures.blur import blur
from sketchlab.report.figures.capm import capm
from sketchlab.report.figures.choices import Choices
from sketchlab.report.figures.grid import grid
from sketchlab.report.figures.losses import losses
from sketchlab.report.figures.sampling import sampling
from sketchlab.report.figures.sheet import save, styled
from sketchlab.report.figures.subject import DoesNotApply, Subject

FOLDER = "paper-figures"
# Losses come first: they need only the record, and so are drawn even if the data is gone.
KINDS: dict[str, Callable[[Subject], Figure]] = {
    "losses": losses,
    "grid": grid,
    "sampling": sampling,
    "capm": capm,
    "blur": blur,
}


def make_figures(record: Record, kind: str | None, base: str | None, choices: Choices) -> Iterator[str]:
    """Yields each file's location once it is written. No kind, or no base, means all."""
    if kind is not None and kind not in KINDS:
        raise UserError(f"There is no figure {kind!r}. {suggest(kind, KINDS)}")
    if choices.photos and choices.validation:
        raise UserError("--photos and --validation both say which faces to show. Give one of them.")
    reason, made = "", False
    for subject in _subjects(record, base, choices):
        for name in [kind] if kind else KINDS:
            parts = [name, *[subject.base] * (len(record.state.study.bases) > 1)]
            if subject.origin != "test" and name != "losses":
                parts.append(subject.origin)
            try:
                with styled():
                    paths = save(KINDS[name](subject), record.folder / FOLDER, "-".join(parts))
            except DoesNotApply as lack:
                reason = str(lack)
            else:
                made = True
                yield from paths
    if not made:
        raise UserError(f"The {kind} figure does not apply here: {reason}. Leave the kind out to get those that do.")


def _subjects(record: Record, base: str | None, choices: Choices) -> list[Subject]:
    bases = record.state.study.bases
    if base is not None and base not in bases:
        raise UserError(f"The study has no base {base!r}. {suggest(base, bases)}")
    subjects = [Subject(record, name, choices) for name in ([base] if base else bases)]
    declared = [(subject, row) for subject in subjects for row in bases[subject.base].rows]
    known = dict.fromkeys(row for _, row in declared)
    for row in choices.rows:
        if row not in known:
            raise UserError(f"The study has no row {row!r}. Choose from: {'; '.join(known)}.")
    if not any(subject.rows for subject in subjects):
        single = latest_single_run(record.state)
        lack = f"The latest run, {single.title}, has not finished" if single else "No run has finished"
        raise UserError(
            f"{lack} in {record.folder}. If it was stopped, run it again to go on. With --validation, a run under way "
            "is shown once it has a validation and a checkpoint, unless it is a search's trial."
        )
    for subject, row in declared:
        if row in (choices.rows or known) and all(row != shown.name for shown in subject.rows):
            say(f"Left out {subject.base} / {row}, which has no finished run of its own.")
    subjects = [subject for subject in subjects if subject.rows]
    if choices.photos and len({subject.direction for subject in subjects}) > 1:
        raise UserError(f"Some bases read photos and others sketches. Name one with --base: {', '.join(bases)}.")
    return subjects
