import csv
import io
import re
import shutil
import subprocess

import pytest

from report.scripted import AWKWARD_NAMES, WORSE_GAINS, ablated
from sketchlab.analysis.ablation import tables
from sketchlab.cli.common import print_text_table
from sketchlab.record.events import Matched
from sketchlab.report import frames
from sketchlab.report.cells import TableLine, text_tables
from sketchlab.report.findings import base_sentence
from sketchlab.report.formats import latex, markdown
from sketchlab.report.page import render

PUBLISHED = {"Table 4 & <b>": {"base": {"scoot": 49.71}, "Their_GAN": {"nlda": 98.5}}}


def lines_of(script):
    [table] = text_tables(script.record.state)
    return {line.name: line for line in table.sections[0][1]}


def csv_rows(script):
    return list(csv.DictReader(io.StringIO(frames.as_csv(frames.ablation(script.record.state)))))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return ablated(tmp_path_factory.mktemp("out"), dict.fromkeys(AWKWARD_NAMES, WORSE_GAINS), published=PUBLISHED)


def test_a_cell_holds_mean_spread_difference_and_interval_in_percent(tmp_path):
    lines = lines_of(ablated(tmp_path, {"less": WORSE_GAINS}))
    assert lines["base"].scores[0] == ("32.50 ± 2.50",)
    # The differences are -0.1 with a deviation of 0.001, and t is 5.643 on 2 degrees of freedom: three seeds spend 3%.
    assert lines["less"].scores[-1] == ("1.2000 ± 0.0990", "Δ -0.1000", "[-0.1033, -0.0967]")
    assert lines["less"].scores[0][1] == "Δ -2.50"
    assert lines["untouched photo"].scores == [("20.00",), ("60.00",), ("90.00",), ("1.0000",)]


@pytest.mark.parametrize("objective", ["gain", "fid"])
def test_verdicts_describe_the_change_whichever_way_the_objective_points(tmp_path, objective):
    variants = {
        "down": WORSE_GAINS,
        "up": (1.301, 1.4, 1.499),
        "level": (1.200001, 1.3, 1.399999),
        "noisy": (1.35, 1.28, 1.45),
        "late": (1.2,),
    }
    lines = lines_of(ablated(tmp_path, variants, objective))
    verdicts = [lines[name].verdict[0] for name in variants]
    assert verdicts == [
        "this change hurts",
        "this change helps",
        "no practical difference",
        "undecided",
        "too few seeds",
    ]
    assert re.fullmatch(r"any effect is under [\d.]+; about \d+ more seeds", "; ".join(lines["noisy"].verdict[1:]))


def test_a_row_decided_by_divergence_shows_its_lost_seeds_and_no_nan(tmp_path):
    script = ablated(tmp_path, {"wild": [None] * 6}, base=[1.2, 1.3] * 3)
    line = lines_of(script)["wild"]
    assert (line.seeds, line.verdict) == (("6", "6 diverged"), ("this change hurts", "it loses more runs"))
    assert line.scores == [("–",)] * 4
    assert (csv_rows(script)[1]["diverged"], csv_rows(script)[1]["gain_difference"]) == ("6", "")


def test_a_table_says_when_its_study_is_unfinished(tmp_path):
    script = ablated(tmp_path, {"late": ()})
    assert "unfinished" in markdown(text_tables(script.record.state))
    script.seeds("late", WORSE_GAINS)
    assert "unfinished" not in markdown(text_tables(script.record.state))


def test_a_variant_that_equals_the_winner_reads_same_as_base(tmp_path):
    script = ablated(tmp_path, {"twin": ()})
    script.record.append(Matched(base="base", variants=["twin"]))
    assert lines_of(script)["twin"].verdict == ("same as base",)


@pytest.mark.parametrize(("network", "warned"), [("canonical", False), ("timm/tiny", True)])
def test_fid_names_its_network(tmp_path, network, warned):
    note = text_tables(ablated(tmp_path, {}, network=network).record.state)[0].notes[-1]
    assert network in note
    assert ("cannot be compared with papers" in note) == warned


def test_published_values_are_marked_and_never_rescaled(awkward):
    [table] = text_tables(awkward.record.state)
    heading, (base, theirs) = table.sections[1]
    assert heading == "Published, not comparable: Table 4 & <b>"
    assert base.scores[0] == ("49.71",)
    assert theirs.scores[table.header.index("NLDA % ↑") - 2] == ("98.5",)
    row = csv_rows(awkward)[-2]
    assert (row["kind"], row["scoot"], row["published_scoot"]) == ("published", "", "49.71")


def test_a_published_column_keeps_its_last_zeros(tmp_path):
    published = {"Table I": {"base": {"fsim": 71.0, "fid": 40}, "other": {"fsim": 71.2, "fid": 100}}}
    [table] = text_tables(ablated(tmp_path, {}, published=published).record.state)
    assert [line.scores[1:3] for line in table.sections[1][1]] == [[("71.0",), ("40",)], [("71.2",), ("100",)]]


@pytest.mark.parametrize(
    ("objective", "said"),
    [("gain", "On gain, the base does not beat"), ("scoot", "On Scoot, the base beats"), ("fid", "the base beats")],
)
def test_the_base_is_held_against_the_untouched_photo_on_the_objective(tmp_path, objective, said):
    state = ablated(tmp_path, {}, objective, base=(0.9, 0.9, 0.9)).record.state
    assert said in base_sentence(tables(state)[0], state)


def test_csv_keeps_precision_and_signs_but_no_formula(awkward):
    rows = csv_rows(awkward)[1 : 1 + len(AWKWARD_NAMES)]
    assert [row["variant"] for row in rows] == [name.replace("=", "'=") for name in AWKWARD_NAMES]
    assert float(rows[0]["scoot_sd"]) == pytest.approx(0.02475, abs=1e-12)
    assert float(rows[0]["gain_difference"]) == pytest.approx(-0.1, abs=1e-12)


def test_names_stay_text_in_markdown(awkward):
    from markdown_it import MarkdownIt  # comes with Rich

    text = markdown(text_tables(awkward.record.state))
    tokens = MarkdownIt().enable("table").parse(text)
    firsts = [tokens[place + 2].children for place, token in enumerate(tokens) if token.type == "tr_open"]
    assert [[(part.type, part.content) for part in parts] for parts in firsts[2 : 2 + len(AWKWARD_NAMES)]] == [
        [("text", name)] for name in AWKWARD_NAMES
    ]
    assert r"\$x^2\$" in text  # GitHub would set it as mathematics


def test_names_stay_text_in_the_terminal(awkward, capsys):
    print_text_table(text_tables(awkward.record.state)[0])
    printed = capsys.readouterr().out
    assert [name for name in AWKWARD_NAMES if f"\n{name} " not in printed] == []


def test_a_name_cannot_steer_the_terminal_or_break_a_row(tmp_path):
    assert "a [2J b" in lines_of(ablated(tmp_path, {"a\x1b[2J\nb": WORSE_GAINS}))


def test_the_terminal_table_fits_120_columns(tmp_path, capsys):
    print_text_table(text_tables(ablated(tmp_path, {"no compositional loss": WORSE_GAINS}).record.state)[0])
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 120


def test_names_are_escaped_in_latex(awkward):
    text = latex(text_tables(awkward.record.state))
    for escaped in (r"a\_b \& 50\% \textless{}i\textgreater{}", r"a\textbar{}b", r"\$x\textasciicircum{}2\$"):
        assert f"\n{escaped} & 3 & " in text


def test_a_cell_added_to_a_line_reaches_every_format(tmp_path, monkeypatch):
    record, usual = ablated(tmp_path, {"less": WORSE_GAINS}).record, TableLine.cells.fget
    monkeypatch.setattr(TableLine, "cells", property(lambda line: [*usual(line)[:2], ("added",), *usual(line)[2:]]))
    monkeypatch.setattr("sketchlab.report.page._charts", lambda *_: [])  # they are slow to save
    assert "| base | 3 | added | 32.50" in markdown(text_tables(record.state))
    assert "base & 3 & added & 32.50" in latex(text_tables(record.state))
    assert "base 3 added 32.50" in " ".join(re.sub("<[^>]*>", " ", render(record, faces=False)[0]).split())


def typeset(engine, folder, file):
    if not shutil.which(engine) or not shutil.which("pdftotext"):
        pytest.skip(f"needs {engine} and pdftotext")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", f"{file}.tex"]
    compiled = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout[-2000:]
    assert "Overfull \\hbox" not in compiled.stdout
    return subprocess.check_output(["pdftotext", "-layout", f"{file}.pdf", "-"], cwd=folder, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_latex_compiles_as_it_is(awkward, tmp_path, engine):
    (tmp_path / "table.tex").write_text(latex(text_tables(awkward.record.state)), encoding="utf-8")
    text = typeset(engine, tmp_path, "table")
    for expected in ("a_b & 50% <i>", "=1+1", "a|b", "$x^2$", "[b]_c", "this change hurts", "32.50", "49.71"):
        assert expected in text
    if engine == "pdflatex":
        assert "(U+65E5)" in text
    elif subprocess.check_output(["fc-list", "IPAexGothic"]):
        assert "日本語" in text
