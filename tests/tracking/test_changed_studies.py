"""MLflow after each edit that keeps a study's runs, and for studies of unusual shapes."""

import math
import shutil
from urllib.parse import unquote

import pytest

from own_code import OWN, working_in
from report.test_comparisons import scripted
from sketchlab import api
from sketchlab.analysis.ablation import tables
from sketchlab.record.events import Declared
from sketchlab.report.views import write_views
from sketchlab.tracking.contents import table_view
from studies import TINY, run_without_ray
from tracking.conftest import EVERY_RUN, STUDY, VARIANT

pytestmark = pytest.mark.slow

ERROR = """
import numpy as np

def error(reference, candidate):
    return np.abs(reference / 255 - candidate / 255).mean()

error.lower_is_better = True
"""


def ids_of(runs):
    return {run.info.run_id for run in runs.values()}


def test_a_renamed_base_and_row_keep_their_runs(lab):
    lab.sync()
    trials, difference = lab.runs(), lab.runs("variant")[VARIANT].data.metrics["difference/gain"]
    ablation = STUDY["ablation"] | {"variants": {"slow": STUDY["ablation"]["variants"][VARIANT]}}
    base = STUDY["base"] | {"search": STUDY["search"], "ablation": ablation}
    write_views(run_without_ray({"name": "tiny", "bases": {"new": base}}, lab.out.path))
    lab.sync()

    lab.assert_mirrored()
    assert ids_of(lab.runs(view=EVERY_RUN)) == ids_of(trials)
    parents, seed = lab.runs("variant"), lab.runs()["new / slow / seed 1"].data.tags
    assert parents.keys() == {"new / base", "new / slow"}
    assert parents["new / slow"].data.metrics["difference/gain"] == difference
    assert (seed["base"], seed["variant"]) == ("new", "slow")
    assert seed["mlflow.parentRunId"] == parents["new / slow"].info.run_id
    assert "report.html" in {file.path for file in lab.client.list_artifacts(parents["new / base"].info.run_id)}
    assert "generator-new" in {model.name for model in lab.models()}


def test_a_metric_is_shown_only_while_the_study_has_it(empty_lab, tmp_path):
    lab, study = empty_lab, {"name": "tiny", "base": TINY, "ablation": {"seeds": 2}}

    def shown(metrics):
        state = run_without_ray(study, lab.out.path, {"eval.metrics": metrics}).state
        lab.sync()
        lab.assert_mirrored()
        [parent], seeds = lab.runs("variant").values(), lab.runs().values()
        assert {seed.data.tags["mlflow.parentRunId"] for seed in seeds} == {parent.info.run_id}
        assert all(lab.client.list_artifacts(seed.info.run_id, "samples") for seed in seeds)
        assert ("best/closeness" in table_view(state)) == ("my_terms:Closeness" in metrics)
        return {name for run in (parent, *seeds) for name in run.data.metrics if name.endswith(("closeness", "nlda"))}

    with working_in(tmp_path / "mine"):
        assert shown(["nlda"]) == {"val/nlda", "best/nlda", "test/nlda", "test/plain/nlda", "deviation/nlda"}
        assert shown(["my_terms:Closeness"]) == {"test/closeness", "test/plain/closeness", "deviation/closeness"}


def test_a_run_that_is_trained_again_starts_afresh(lab):
    lab.sync()
    record, before = lab.record(), lab.runs()
    seeds = [record.state.runs_of("base", row, "ablation")[0] for row in ("base", VARIANT)]
    for seed in seeds:
        record.append(seed.proposal.again(restart=True))
    lab.sync()
    fresh, parent = lab.runs()[seeds[1].title], lab.runs("variant")[VARIANT]
    assert (fresh.info.status, fresh.info.end_time, fresh.data.metrics) == ("RUNNING", None, {})
    assert fresh.info.start_time == round(seeds[1].proposal.time * 1000)
    assert (parent.info.status, "verdict" in parent.data.tags) == ("RUNNING", False)
    assert math.isnan(parent.data.metrics["difference/gain"])

    run_without_ray(STUDY, lab.out.path)
    lab.sync()
    lab.assert_mirrored()
    assert ids_of(before) - ids_of(lab.runs()) == {before[seed.title].info.run_id for seed in seeds}
    assert lab.runs()[seeds[1].title].info.run_id == fresh.info.run_id
    assert math.isfinite(lab.runs("variant")[VARIANT].data.metrics["difference/gain"])


def test_the_best_of_a_users_lower_is_better_metric_is_its_lowest(empty_lab, tmp_path, monkeypatch):
    base = OWN | {"train.epochs": 3, "eval.metrics": ["terms:error"]}
    search = {"trials": 2, "space": {"train.lr": {"choice": [1e-3, 1e-2]}}, "confirm": {"top": 1}}
    with working_in(tmp_path / "mine") as folder:
        (folder / "terms.py").write_text(ERROR)
        run_without_ray({"name": "tiny", "base": base, "objective": "error", "search": search}, empty_lab.out.path)
    monkeypatch.setattr("sketchlab.tracking.writer.MOST_COMPARED", 1)
    [(_, _, comparison)] = empty_lab.sync()

    runs = empty_lab.runs().values()
    for run in runs:
        errors = [error for _, error in empty_lab.curve(run, "val/error")]
        assert run.data.metrics["best/error"] == min(errors) < max(errors)
    assert min(runs, key=lambda run: run.data.metrics["best/error"]).info.run_id in unquote(comparison)


def test_single_runs_have_no_parents_and_their_generator_is_logged(empty_lab):
    api.train(TINY, out=empty_lab.out.path)
    record = empty_lab.record("train")
    assert not record.state.study.bases
    empty_lab.assert_mirrored("train")
    [run], [model] = empty_lab.runs(study="train").values(), empty_lab.models("train")
    assert (model.name, model.source_run_id) == ("generator-base", run.info.run_id)
    assert not empty_lab.runs("variant", "train")

    shutil.rmtree(record.folder.local)  # a command that ended before it proposed its run
    empty_lab.record("train").append(Declared(**dict(record.state.declared) | {"time": 1}))
    empty_lab.sync()
    assert not empty_lab.runs(study="train")


def test_every_comparison_is_on_the_parent_of_its_row(empty_lab):
    script = scripted(empty_lab.out.local)
    shutil.rmtree(script.path / "runs")
    empty_lab.sync()
    results = {result.declared.name: result for result in tables(script.record.state)[0].comparisons}
    parents = empty_lab.runs("variant", "toy")

    both = parents["both"].data
    assert (both.metrics["difference/gain"], both.tags["verdict"]) == (pytest.approx(-0.099), "this change hurts")
    [low] = [value for name, value in both.metrics.items() if "low/comparisons/a_with_b" in name and "gain" in name]
    assert low == results["a with b"].differences["gain"][1]
    assert both.tags["other_verdicts"] == "a with b: this change hurts on these faces"
    assert "difference/gain" not in parents["alone"].data.metrics
