"""The views follow the table of metrics, and stay right when a finished study's metrics or code are edited."""

import html
import json
import re

import pytest

from report import scripted
from report.scripted import SEARCH, UNTOUCHED, WORSE_GAINS, Script, ablated, scores_at, searched
from sketchlab.analysis.ablation import tables
from sketchlab.cli.summary import print_summary
from sketchlab.config.load import load_study
from sketchlab.config.yaml_text import parse_yaml
from sketchlab.metrics import METRICS, Metric
from sketchlab.preflight.setup import spec_of
from sketchlab.record.keys import digest
from sketchlab.report.figures.charts import learning_curves, trade_off
from sketchlab.report.figures.style import styled
from sketchlab.report.page import base_report, render, study_yaml
from sketchlab.report.results import Results
from sketchlab.report.views import write_views


def amend(script, runs, **changes):
    state = script.record.state
    amended = [state.runs[run].proposal.again(**changes) for run in runs]
    script.record.append(state.declared.model_copy(update={"amended": amended}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "heading", "mean", "sentence"),
    [
        (
            Metric("smudge", "Smudge", lower_is_better=True, over_set=True, in_percent=True, decimals=1, margin=0.002),
            "Smudge % ↓",
            "7.0 ± 1.0",
            "The variant's Smudge is 1.0 points above the base's",
        ),
        (None, "smudge ↓", "0.0700 ± 0.0100", "The variant's smudge is 0.0100 above the base's"),
    ],
    ids=["added to the table", "the user's"],
)
def test_a_new_metric_where_lower_is_better_shows_rightly(tmp_path, monkeypatch, cli, row, heading, mean, sentence):
    if row:
        monkeypatch.setitem(METRICS, row.name, row)
    else:
        monkeypatch.setattr(Script, "lower_is_better", ["smudge"])
    monkeypatch.setattr(Script, "sets", {"AR": 0})
    monkeypatch.setattr(scripted, "scores_at", lambda gain: scores_at(gain) | {"smudge": 0.2 - gain / 10})
    monkeypatch.setitem(UNTOUCHED, "smudge", 0.1)
    script = searched(tmp_path, objective="smudge", ablation={"variants": {"less": {"loss.lambda": 1}}, "seeds": 3})
    script.seeds("base", (1.2, 1.3, 1.4))
    script.seeds("less", WORSE_GAINS)

    summary, status = (cli(command, "toy", "--out", tmp_path).out for command in ("report", "status"))
    page = html.unescape((script.path / "report.html").read_text())
    for text in (summary, status, page, (script.path / "table.md").read_text()):
        assert [said for said in (heading, mean, "this change hurts") if said not in text] == []
        assert ("The margin is 0.2 points." if row else "The margin is 0.005.") in " ".join(text.split())
    assert f"Validation {heading}" in status
    assert sentence in page
    assert "the base beats" in page
    assert heading in page.partition('id="sets"')[2]
    found = json.loads(cli("status", "toy", "--out", tmp_path, "--json").out)
    assert [run["score"] for run in found["leaders"]] == pytest.approx([0.05, 0.09])
    assert found["table"][1]["smudge_difference"] == pytest.approx(0.01)
    with styled():
        forest, *others = base_report(script.record, "base", tables(script.record.state)[0]).charts
    assert b"lies left of 0" in forest.svg
    assert [heading.encode() in chart.svg for chart in others] == [True] * 3


@pytest.mark.slow
def test_charts_leave_out_a_metric_that_trials_lack_or_took_in_different_ways(tmp_path, monkeypatch):
    script = Script(tmp_path, search=SEARCH)
    state = script.record.state

    def axes():
        figure = trade_off(state, state.active(), None)
        return {
            label for each in figure.axes for label in (each.get_xlabel(), each.get_ylabel())
        }, figure.get_suptitle()

    script.run("search", 1, 1.1)
    script.run("search", 2, 1.2)
    assert "FID ↓" in axes()[0]
    assert "timm/tiny" in axes()[1]
    script.network = "canonical"
    monkeypatch.setattr(scripted, "scores_at", lambda gain: scores_at(gain) | {"added": gain})
    script.run("search", 3, 1.3)
    assert axes() == ({"Scoot % ↑", "FSIM % ↑"}, "")
    assert learning_curves(state, {"all": state.active()}).axes[-1].get_title() == "validation added ↑"
    write_views(script.record)


@pytest.mark.slow
@pytest.mark.parametrize("waiting", [1, 9])
def test_every_view_is_made_while_runs_wait_to_be_scored_again(tmp_path, cli, waiting):
    script = searched(tmp_path, ablation={"variants": {"less": {"loss.lambda": 1}}, "seeds": 3})
    runs = [*script.seeds("base", (1.2, 1.3, 1.4)), *script.seeds("less", WORSE_GAINS), "run-2"]
    amend(script, runs[:waiting], score_keys={"scoot": "version 1", "fsim": "version 2"})
    for command in ("report", "status"):
        outcome = cli(command, "toy", "--out", tmp_path)
        assert (outcome.status, "unfinished" in outcome.out, "this change hurts" in outcome.out) == (0, True, False)


def test_a_summary_names_the_network_of_the_fid_that_it_shows(tmp_path, capsys):
    def summary(script):
        script.network = "canonical"
        script._report("run-2", 1, "test", 1.44, 0)
        print_summary(Results(script.record))
        return capsys.readouterr().out

    assert re.findall(r"FID uses \S+ \S+", summary(searched(tmp_path))) == ["FID uses the canonical"]
    single = Script(tmp_path, "train")
    single.run("train", 1, 1.1), single.run("train", 2, 1.1)
    assert re.findall(r"On (\w+): FID uses (\S+)", summary(single)) == [("val", "timm/tiny,"), ("test", "the")]


@pytest.mark.slow
def test_runs_that_were_kept_after_an_edit_are_pointed_out(tmp_path, cli):
    script = ablated(tmp_path, {"less": WORSE_GAINS})
    assert "--keep-stale" not in render(script.record)[0]
    code = {"nets:Net": "1", "nets:helper": "2"}
    accepted = code | {"nets:Net": "3", "nets:Gate": "4"}
    amend(script, ["run-1", "run-4"], code=code, accepted_code=accepted)
    said = (
        "2 runs were trained before an edit to nets:Net, nets:Gate, and kept with --keep-stale. "
        "A trial step gave the same gradients and drawings"
    )
    assert said in " ".join(cli("report", "toy", "--out", tmp_path).out.split())
    assert said in (script.path / "table.md").read_text()
    page = (script.path / "report.html").read_text()
    assert said in page.partition('id="ablation"')[0]
    assert f"training version 1, your code {digest(code)}" in page


def test_the_study_to_repeat_has_nulls_and_empty_lists_only_as_settings():
    study = load_study(
        {
            "name": "s",
            "bases": {"search": {"model.name": "panet", "model.regions": [], "eval.size": None}},
            "search": {"trials": 2, "early_stopping": False, "space": {"train.lr": {"log": [1e-4, 1e-3]}}},
            "ablation": {"margin": 0, "variants": {"space": {"model.regions": [3], "loss.own": None}}},
        }
    )
    text = study_yaml(spec_of(study))
    assert load_study(parse_yaml(text, "the page")) == study
    assert set(re.findall(r"([\w.]+): (?:null|\[\]|\{\})", text)) <= {"model.regions", "eval.size", "loss.own"}
    assert "upload_faces" not in text
