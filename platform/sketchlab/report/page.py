"""report.html, and its figures as PDF files."""

import base64
from dataclasses import replace
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from sketchlab.analysis.ablation import tables
from sketchlab.analysis.progress import stage_counts
from sketchlab.errors import counted, some
from sketchlab.record.journal import Record
from sketchlab.report import findings, recipe, words
from sketchlab.report.chapters import chapter_of
from sketchlab.report.frames import evaluations_of
from sketchlab.report.plotting import styled


def render(record: Record, faces: bool = True) -> tuple[str, dict[str, bytes]]:
    """The page, and each figure by its file name. Only the page's samples show faces."""
    state = record.state
    by_base = {table.base: table for table in tables(state)}
    with styled():
        chapters = [chapter_of(record, base, by_base.get(base)) for base in state.study.bases]
    if not faces:
        chapters = [replace(chapter, galleries=[]) for chapter in chapters]
    page = (
        _templates()
        .get_template("page.html")
        .render(
            name=state.study.name,
            objective=words.name_of(state.study.objective),
            runs=counted(len(state.active()), "run"),
            updated=datetime.fromtimestamp(state.updated, UTC).strftime("%Y-%m-%d %H:%M UTC"),
            cautions=findings.cautions(state, by_base.values()),
            fid_notes=words.fid_note(scored.evaluation.fid_network for scored in evaluations_of(*state.active())),
            chapters=chapters,
            faces=faces,
            stages=[
                (words.subject(state, stage.base), stage.row, stage.phase, findings.endings(runs))
                for stage, runs, _ in stage_counts(state)
                if runs
            ],
            troubles={
                why: some(runs) for why, runs in findings.troubles(state, "diverged", "failed", "stopped").items()
            },
            study_yaml=recipe.study_yaml(state.study),
            command=recipe.command(state),
            facts=recipe.facts(state),
        )
    )
    return page, {f"{chart.name}.pdf": chart.pdf for chapter in chapters for chart in chapter.charts}


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("sketchlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates
