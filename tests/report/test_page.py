import html
import re
from xml.etree import ElementTree

import pytest

from browser import chromium
from report.scripted import AWKWARD_NAMES, SEARCH, WORSE_GAINS, Script, ablated, searched
from sketchlab.analysis.ablation import tables
from sketchlab.analysis.search import Point, band, pareto_front
from sketchlab.cli.summary import print_summary
from sketchlab.config.load import load_study
from sketchlab.config.yaml_text import parse_yaml
from sketchlab.metrics import METRICS
from sketchlab.record.journal import Record
from sketchlab.report.figures.style import styled
from sketchlab.report.page import base_report, render
from sketchlab.report.results import Results
from sketchlab.report.samples import galleries
from sketchlab.report.status import status_of
from sketchlab.storage import Folder


def test_a_band_spans_the_seeds_that_have_a_value():
    curves = [{1: {"gain": 1.0}, 2: {"gain": 2.0}}, {1: {"gain": 3.0}, 2: {"gain": float("nan")}}]
    assert band(curves, "gain") == [Point(1, 2, 1, 3), Point(2, 2, 2, 2)]


def test_the_front_knows_that_a_lower_fid_is_better():
    trials = [{"scoot": 0.5, "fid": 10}, {"scoot": 0.5, "fid": 20}, {"scoot": 0.6, "fid": 30}]
    assert pareto_front(trials, [METRICS["scoot"], METRICS["fid"]]) == [True, False, True]


def test_worst_cases_are_labelled_and_a_record_without_faces_has_no_gallery(tmp_path):
    script = ablated(tmp_path, {"less": WORSE_GAINS})
    best, variants = galleries(script.record, "base")
    assert [(column.title, column.worst) for column in best.columns] == [("anna", False), ("bo", True)]
    assert (variants.rows, [column.title for column in variants.columns][1:3]) == (["anna"], ["base", "less"])
    for strip in script.path.glob("record/*.png"):
        strip.unlink()
    assert galleries(script.record, "base") == []


def test_the_page_says_when_nothing_has_finished_or_all_has_diverged(tmp_path):
    script = Script(tmp_path, search=SEARCH)
    assert "This study is unfinished: 0 of at least 9" in render(script.record)[0]
    for number in (1, 2, 3):
        script.run("search", number, status="diverged", message="a loss was <b>not</b> finite")
    page, figures = render(script.record)
    assert "has no usable trial (3 diverged)" in page
    assert "diverged: a loss was &lt;b&gt;not" in page
    assert figures == {}


def test_the_page_of_an_ablation_that_only_diverged(tmp_path):
    page, _ = render(ablated(tmp_path, {"wild": [None] * 3}, base=[None] * 3).record)
    assert "No run of the base has a test score." in page
    assert "It lost 3 of 3 seeds, and the base 3." in page
    assert not re.search(r"\bnan\b", page)


@pytest.mark.slow
def test_names_stay_text_in_figures_and_fid_names_its_network(tmp_path):
    script = ablated(tmp_path, dict.fromkeys(AWKWARD_NAMES, WORSE_GAINS), objective="fid")
    with styled():
        forest, learning = base_report(script.record, "base", tables(script.record.state)[0]).charts
    for chart in (forest, learning):
        assert set(AWKWARD_NAMES) <= set(ElementTree.fromstring(chart.svg).itertext())
        assert b"FID uses timm/tiny" in chart.svg
        assert chart.pdf.startswith(b"%PDF")


@pytest.mark.slow
def test_a_browser_finds_the_right_numbers(tmp_path, cli):
    variants = {name: {"loss.lambda": 1} for name in AWKWARD_NAMES}
    script = searched(tmp_path, ablation={"variants": variants, "seeds": 3})
    for name, gains in ({"base": (1.2, 1.3, 1.4)} | dict.fromkeys(AWKWARD_NAMES, WORSE_GAINS)).items():
        script.seeds(name, gains)
    assert cli("report", "toy", "--out", tmp_path).status == 0
    with chromium() as browser:
        browser.get((script.path / "report.html").as_uri())

        def texts(selector):
            return [element.text for element in browser.find_elements("css selector", selector)]

        [findings] = texts("section:first-of-type")
        assert "a_b & 50% <i>: this change hurts on these faces. The variant's gain is 0.1000 below" in findings
        assert "train.lr sits at the upper edge" in findings
        assert "covers training seeds, not other faces" in findings
        assert "unfinished" not in findings
        assert texts(".ablation th .first") == ["base", *AWKWARD_NAMES, "untouched photo"]
        base = ["3", "32.50 ± 2.50", "65.00 ± 5.00", "35.00 ± 5.00", "1.3000 ± 0.1000", ""]
        assert texts(".ablation tr:first-child td") == base
        assert texts(".leaders .winner td")[1:] == ["1.5000", "1.3500", "1.3500"]
        assert texts(".gallery .worst") == ["worst case\nbo\ngain 0.5000"]
        assert len(texts(".chart")) == 4
        assert browser.execute_script("return [...document.images].every(i => i.naturalWidth && /^data:/.test(i.src))")
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert texts("i, script") == []


@pytest.mark.slow
def test_a_real_study_is_reported_at_every_moment_and_can_be_repeated_from_its_page(tmp_path):
    from studies import TINY, run_without_ray

    study = {
        "name": "real",
        "objective": "fsim",
        "base": TINY | {"data.direction": "sketch-to-photo", "train.epochs": 1},
        "search": {"trials": 2, "space": {"train.lr": {"log": [5e-5, 1e-3]}}, "confirm": {"top": 2, "seeds": 1}},
        "ablation": {"variants": {"no": {"loss.lambda": 1}}, "seeds": 1, "retune": True},
        "budget": {"gpu_hours": 5},
    }
    whole = run_without_ray(study, tmp_path)
    growing = Folder.at(tmp_path / "growing")
    for entry in range(1, whole.length + 1):
        for path in whole.folder.local.glob(f"record/{entry:07d}.*"):
            growing.write(f"record/{path.name}", path.read_bytes())
        record = Record(growing)
        print_summary(Results(record))
        assert not status_of(record.state, 0)["finished"] or entry >= whole.length - 1  # the last only ends a test
        if entry in (3, 11):
            assert "This study is unfinished" in render(record)[0]
    page, figures = render(whole)
    assert "unfinished" not in page
    assert "untouched sketch" in page
    assert {"search-base.pdf", "search1-base.pdf", "tradeoff1-base.pdf", "forest-base.pdf"} <= set(figures)
    document = html.unescape(re.search(r'<pre id="study">(.*?)</pre>', page, re.DOTALL)[1])
    assert load_study(parse_yaml(document, "the page")) == load_study(study)


@pytest.mark.slow
def test_without_validation_the_curves_are_the_losses(tmp_path):
    from studies import TINY, run_without_ray

    record = run_without_ray({"name": "lone", "base": TINY | {"data.val": 0}}, tmp_path)
    with styled():
        report = base_report(record, "base", tables(record.state)[0])
    assert b"training loss" in report.learning[0].svg
    assert report.table.title == "lone: scores on 16 test pairs"
