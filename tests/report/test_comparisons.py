"""Declaring a comparison's weights must be enough for every view."""

import base64
import csv
import html
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from report.scripted import Script, ablated, scores_at
from sketchlab.analysis.ablation import seeds_wanted, tables
from sketchlab.analysis.progress import is_finished, stages
from sketchlab.analysis.verdicts import Verdict
from sketchlab.record.events import Comparison, Matched
from sketchlab.report import frames
from sketchlab.report.cells import text_tables
from sketchlab.report.findings import cautions
from sketchlab.report.page import render

STEP = Comparison(name="both", kind="step", row="both", against="a", weights={"both": 1, "a": -1})
PAIR = Comparison(name="a or b", kind="pair", row="a", against="b", weights={"a": 1, "b": -1})
INTERACTION = Comparison(
    name="a with b", kind="interaction", row="both", against="", weights={"both": 1, "a": -1, "b": -1, "base": 1}
)
ALL = [Comparison.of_variant("a"), STEP, PAIR, INTERACTION]
GAINS = {
    "base": (1.2, 1.3, 1.4),
    "a": (1.301, 1.4, 1.499),
    "b": (1.4, 1.501, 1.599),
    "both": (1.2, 1.302, 1.401),
    "alone": (1.0, 1.1, 1.2),
}


def scripted(out, comparisons=ALL, seeds=3, **gains):
    variants = {row: {"train.lr": 0.1} for row in GAINS if row != "base"}
    script = Script(out, ablation={"variants": variants, "seeds": seeds}, comparisons=comparisons)
    for row, each in (GAINS | gains).items():
        script.seeds(row, each)
    return script


def results_of(script):
    return {result.declared.name: result for result in tables(script.record.state)[0].comparisons}


def lines_of(script):
    return {line.name: line for line in text_tables(script.record.state)[0].sections[0][1]}


@pytest.mark.parametrize("comparison", ALL, ids=lambda comparison: comparison.kind)
def test_alone_the_interval_is_the_t_interval_of_the_weighted_sum_and_together_they_share_the_error(
    tmp_path, comparison
):
    assert results_of(scripted(tmp_path / "all"))[comparison.name].sharers == len(ALL)
    result = results_of(scripted(tmp_path, [comparison]))[comparison.name]
    sums = sum(weight * np.array(GAINS[row]) for row, weight in comparison.weights.items())
    expected = stats.ttest_1samp(sums, 0).confidence_interval(1 - 0.05 * 3 / 5)  # the share of three seeds
    assert result.differences["gain"] == pytest.approx((sums.mean(), *expected))
    assert result.differences["scoot"][0] == pytest.approx(sums.mean() / 4)
    assert result.verdict is (Verdict.BETTER if sums.mean() > 0 else Verdict.WORSE)


def test_a_row_has_a_line_and_so_has_each_of_its_further_comparisons(tmp_path):
    script = scripted(tmp_path)
    lines = lines_of(script)
    assert list(lines) == ["base", "a", "a or b", "b", "both", "a with b", "alone", "untouched photo"]
    assert lines["both"].verdict == ("this change hurts", "on these faces", "against a", "better on 0 of 2 faces")
    assert lines["both"].scores[-1][:2] == ("1.3010 ± 0.1005", "Δ -0.0990")
    assert (lines["a with b"].seeds, lines["a with b"].scores[-1][0]) == (("3",), "Δ -0.2990")
    assert (lines["alone"].scores[-1], lines["alone"].verdict) == (("1.1000 ± 0.1000",), ())
    assert "is the effect of two changes together, minus" in " ".join(text_tables(script.record.state)[0].notes)

    rows = {
        row["variant"]: row for row in csv.DictReader(io.StringIO(frames.as_csv(frames.ablation(script.record.state))))
    }
    kinds = ["base", "variant", "pair", "variant", "step", "interaction", "variant", "untouched"]
    assert [row["kind"] for row in rows.values()] == kinds
    assert (rows["a or b"]["gain"], rows["a or b"]["verdict"]) == ("", "this change hurts")
    assert float(rows["a or b"]["gain_difference"]) == pytest.approx(-0.1)


@pytest.mark.slow
def test_the_page_has_a_sentence_and_a_line_of_the_forest_plot_for_each(tmp_path):
    page, _ = render(scripted(tmp_path).record)
    for said in (
        "The variant's gain is 0.1000 above the base's",
        "The gain of both is 0.0990 below that of a",
        "The gain of a is 0.1000 below that of b",
        "On gain, this interaction comes to −0.2990",
    ):
        assert said in html.unescape(page)
    forest = ElementTree.fromstring(base64.b64decode(re.search(r'svg\+xml;base64,([^"]+)', page)[1]))
    assert {"a", "both against a", "a or b", "a with b"} <= set(forest.itertext())
    assert "alone" not in set(forest.itertext())


def test_only_the_rows_of_an_undecided_comparison_get_more_seeds(tmp_path):
    script = scripted(tmp_path, [Comparison.of_variant("a"), PAIR], {"min": 3, "max": 4}, b=(1.4, 1.46, 1.63))
    state = script.record.state
    assert seeds_wanted(state, "base") == {"base": 3, "a": 4, "b": 4, "both": 3, "alone": 3}
    assert [stage.most for stage in stages("base", state.study.bases["base"])] == [4, 4, 4, 3, 3]
    script.run("ablation", 4, 1.4, "a")
    script.run("ablation", 4, variant="b", status="failed")
    assert lines_of(script)["a or b"].verdict == ("incomplete", "b's run failed")
    assert lines_of(script)["a"].verdict[0] == "this change helps"
    assert not is_finished(state)


def test_a_failed_run_holds_up_only_the_comparisons_that_weigh_its_row(tmp_path):
    script = scripted(tmp_path, b=GAINS["b"][:2])
    script.run("ablation", 3, variant="b", status="failed")
    assert [name for name, result in results_of(script).items() if result.failed] == ["a or b", "a with b"]
    assert lines_of(script)["b"].verdict == lines_of(script)["a with b"].verdict == ("incomplete", "1 run failed")


def test_a_lost_run_costs_its_seed_in_each_comparison_that_weighs_its_row(tmp_path):
    results = results_of(scripted(tmp_path, b=(1.4, None, 1.6)))
    lost = {name: (result.pairs, result.treatment_lost, result.control_lost) for name, result in results.items()}
    assert lost == {"a": (3, 0, 0), "a or b": (2, 0, 1), "both": (3, 0, 0), "a with b": (2, 0, 1)}


@pytest.mark.parametrize(
    ("weights", "verdict"),
    [(INTERACTION.weights, Verdict.BETTER), ({"both": 1, "a": -0.5, "b": -0.5}, Verdict.TOO_FEW)],
)
def test_lost_runs_decide_only_between_sides_with_equally_many_rows(tmp_path, weights, verdict):
    gains = dict.fromkeys(GAINS, [1.2] * 6) | {"b": [None] * 6}
    script = scripted(tmp_path, [INTERACTION.model_copy(update={"weights": weights})], 6, **gains)
    assert results_of(script)["a with b"].verdict is verdict


def test_the_base_stands_in_for_a_row_that_equals_it(tmp_path):
    script = scripted(tmp_path, a=())
    script.record.append(Matched(base="base", variants=["a"]))
    results = results_of(script)
    assert results["a"].verdict is Verdict.IDENTICAL
    assert [results[name].difference for name in ("both", "a or b", "a with b")] == pytest.approx([0.001, -0.2, -0.199])
    assert is_finished(script.record.state)


def test_a_finding_is_on_these_faces_only_if_other_faces_might_not_bear_it_out(tmp_path, monkeypatch):
    for spread, verdict in ((0.01, "this change helps"), (5, "this change helps on these faces")):
        monkeypatch.setattr(
            Script,
            "faces",
            lambda _, gain, spread=spread: {str(n): gain * (1 + spread * (n - 4) / 4) for n in range(9)},
        )
        script = scripted(tmp_path / str(spread), ALL[:1])
        [found] = frames.verdicts(script.record.state).to_pylist()
        assert (found["verdict"], found["wins"], found["faces"]) == (verdict, 9 if spread < 1 else 5, 9)
        assert frames.ablation(script.record.state).to_pylist()[1]["verdict"] == "this change helps"
        assert lines_of(script)["a"].verdict[-1] == "no collapse in 3 (rate up to 63%)"


def test_a_collapsed_run_is_counted_and_is_in_no_mean(tmp_path):
    gains = dict.fromkeys(GAINS, (1.2, 1.21, 1.22, 1.2, 1.21)) | {"a": (1.1, 1.11, 0.4, 1.101, 1.109)}
    line = lines_of(scripted(tmp_path, ALL[:1], 5, **gains))["a"]
    assert (line.seeds, line.verdict[0]) == (("5", "1 collapsed"), "this change hurts")
    assert [cell[0].split()[0] for cell in line.scores] == ["27.62", "55.25", "44.75", "1.1050"]


@pytest.mark.parametrize(
    ("slope", "published", "is_shown"), [(1, {}, False), (1, {"A": {"a": {"fid": 1}}}, True), (-1, {}, True)]
)
def test_plain_weights_are_shown_beside_a_papers_values_and_when_they_disagree(
    tmp_path, monkeypatch, slope, published, is_shown
):
    monkeypatch.setattr(Script, "settings", {"train.ema": 0.99})
    monkeypatch.setattr(Script, "plain", lambda _, gain: scores_at(1.3 + slope * (gain - 1.3) / 2))
    state = ablated(tmp_path, {"a": GAINS["a"]}, published=published).record.state
    sections = [lines for heading, lines in text_tables(state)[0].sections if "own weights" in heading]
    assert [lines[1].scores[-1][1] for lines in sections] == [f"Δ {slope * 0.05:+.4f}"] * is_shown
    disagreement = ["Averaged and plain weights disagree about the direction of toy / a."]
    assert cautions(state, tables(state)) == disagreement * (slope < 0)


def test_the_record_knows_the_ranges_of_seeds_that_were_looked_at(tmp_path):
    script = scripted(tmp_path, ALL[:1], 3)
    before = results_of(script)["a"]
    variants = {row: {"train.lr": 0.1} for row in GAINS if row != "base"}
    script.declare(ablation={"variants": variants, "seeds": {"min": 3, "max": 40}}, comparisons=ALL[:1])
    script.run("ablation", 4, 1.3, "b")
    assert tables(script.record.state)[0].design.history == ((3, 3), (3, 40))
    assert results_of(script)["a"] == before
