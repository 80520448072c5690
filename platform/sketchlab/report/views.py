"""Rebuilds every view in a study's folder from its record, and removes those that no longer hold."""

import re

import pyarrow.parquet as pq

from sketchlab.analysis.progress import latest_single_run
from sketchlab.record.journal import Record
from sketchlab.report import frames
from sketchlab.report.best import write_best
from sketchlab.report.cells import sheets
from sketchlab.report.latex import latex
from sketchlab.report.markdown import markdown

PAGE = "report.html"
TABLES = ("table.md", "table.tex", "table.csv")
TABLE_BY_SET = "table-by-set.csv"
# Other files in figures/ are not made here, and are left alone.
OWN_FIGURE = re.compile(r"(forest|learning|search|tradeoff)\d*-.+\.pdf")


def write_views(record: Record) -> None:
    if not record.state.declarations:
        return
    with record.folder.staged("results.parquet") as path:
        pq.write_table(frames.evaluations(record.state), path)
    write_best(record)
    if latest_single_run(record.state) is None:
        _write_tables(record)
        _write_page(record)


def _write_tables(record: Record) -> None:
    if found := sheets(record.state):
        texts = markdown(found), latex(found), frames.as_csv(frames.ablation(record.state))
        for name, text in zip(TABLES, texts, strict=True):
            record.folder.write(name, text.encode())
    else:
        for name in TABLES:
            record.folder.remove(name)
    if by_set := frames.by_set(record.state):
        record.folder.write(TABLE_BY_SET, frames.as_csv(by_set).encode())
    else:
        record.folder.remove(TABLE_BY_SET)


def _write_page(record: Record) -> None:
    from sketchlab.report.page import render  # only now: Matplotlib is slow to import, and `train` needs none

    page, figures = render(record)
    record.folder.write(PAGE, page.encode())
    folder = record.folder / "figures"
    for name, content in figures.items():
        folder.write(name, content)
    for name in folder.names():
        if OWN_FIGURE.fullmatch(name) and name not in figures:
            folder.remove(name)
    folder.remove_if_empty()
