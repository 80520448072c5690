"""Rebuilds every view in a study's folder from its record, and removes those that no longer hold."""

import hashlib
import re

import pyarrow.parquet as pq

from sketchlab.analysis.progress import latest_single_run
from sketchlab.analysis.search import best_run
from sketchlab.record.journal import RESULTS, Record
from sketchlab.record.run_files import GENERATOR, MODEL_FILES, ORIGIN
from sketchlab.report import frames
from sketchlab.report.cells import text_tables
from sketchlab.report.formats import latex, markdown

PAGE = "report.html"
TABLES = ("table.md", "table.tex", "table.csv")
TABLE_BY_SET, VERDICTS, FACES = "table-by-set.csv", "verdicts.csv", "faces.parquet"
# Other files in figures/ are not made here, and are left alone.
OWN_FIGURE = re.compile(r"(forest|learning|search|sweep|tradeoff)\d*-.+\.pdf")


def write_views(record: Record) -> None:
    if not record.state.declarations:
        return
    with record.folder.staged(RESULTS) as path:
        pq.write_table(frames.evaluations(record.state), path)
    if faces := frames.faces(record.state):
        with record.folder.staged(FACES) as path:
            pq.write_table(faces, path)
    else:
        record.folder.remove(FACES)
    write_best(record)
    if latest_single_run(record.state) is None:
        _write_tables(record)
        _write_page(record)


def _write_tables(record: Record) -> None:
    texts = {}
    if found := text_tables(record.state):
        forms = markdown(found), latex(found), frames.as_csv(frames.ablation(record.state))
        texts = dict(zip(TABLES, forms, strict=True))
    for name, frame in ((TABLE_BY_SET, frames.by_set(record.state)), (VERDICTS, frames.verdicts(record.state))):
        if frame:
            texts[name] = frames.as_csv(frame)
    for name in (*TABLES, TABLE_BY_SET, VERDICTS):
        if name in texts:
            record.folder.write(name, texts[name].encode())
        else:
            record.folder.remove(name)


def _write_page(record: Record) -> None:
    from sketchlab.report.page import render  # late: Matplotlib is slow to import, and `train` has no page

    page, figures = render(record)
    record.folder.write(PAGE, page.encode())
    folder = record.folder / "figures"
    for name, content in figures.items():
        folder.write(name, content)
    for name in folder.names():
        if OWN_FIGURE.fullmatch(name) and name not in figures:
            folder.remove(name)
    folder.remove_if_empty()


def write_best(record: Record) -> None:
    """Copies each base's best generator to best/<base>/. The only copy of a generator is never deleted."""
    root, origins = record.folder / "best", record.best_origins()
    wanted = {base: run.id for base in record.state.declared.pairs if (run := best_run(record.state, base))}
    for base, origin in origins.items():
        if wanted.get(base) != origin and origin in record.state.runs:
            record.restore_generator(origin)
            for name in (*MODEL_FILES, ORIGIN):
                (root / base).remove(name)
            (root / base).remove_if_empty()
    for base, origin in wanted.items():
        target, source = root / base, record.run_folder(origin)
        if origins.get(base) == origin or not source.has(GENERATOR):
            continue
        if target.has(GENERATOR) and (unknown := target.read(GENERATOR)) != source.read(GENERATOR):
            record.run_folder(f"unknown-{hashlib.sha256(unknown).hexdigest()[:12]}").write(GENERATOR, unknown)
        target.remove(ORIGIN)
        for name in filter(source.has, MODEL_FILES):
            source.copy(name, target)
        target.write(ORIGIN, f"{origin}\n".encode())
    root.remove_if_empty()
