import math
import shutil
import statistics

import pytest

from sketchlab.analysis.ablation import tables
from sketchlab.record.events import Ended, Matched, Reported, Retired
from sketchlab.report.cells import VERDICTS
from sketchlab.storage import Folder
from sketchlab.tracking.contents import History
from sketchlab.tracking.store import Store
from studies import TINY, run_without_ray
from tracking.conftest import EVERY_RUN, VARIANT

pytestmark = pytest.mark.slow


def writer_of(lab):
    from sketchlab.tracking.writer import ExperimentWriter

    return ExperimentWriter(Store.of(lab.out), History(lab.out / "tiny"))


def test_a_trial_holds_its_settings_curves_and_samples(lab, tmp_path):
    lab.sync()
    record = lab.record()
    run = record.state.runs_of("base", VARIANT, "ablation")[0]
    logged = lab.runs()[run.title]

    lab.assert_mirrored()
    assert logged.data.params.keys() == {*run.proposal.settings, "resources.workers"}
    assert logged.data.params["train.lr"] == "0.0000001"
    assert logged.data.metrics["best/gain"] == run.best.scores["gain"]
    assert logged.data.metrics["test/fsim"] == run.test.scores["fsim"]
    assert lab.curve(logged, "loss/adversarial") == [(epoch, run.losses[epoch]["adversarial"]) for epoch in (1, 2)]
    assert logged.info.start_time == round(run.proposal.time * 1000)
    assert logged.info.end_time == round(run.ended.time * 1000)
    tags = {"phase": "ablation", "variant": VARIANT, "seed": str(run.seed), "status": "finished", "device": run.device}
    assert tags.items() <= logged.data.tags.items()
    lab.client.download_artifacts(logged.info.run_id, "samples", str(tmp_path))
    assert (tmp_path / "samples/val-epoch-0002.png").read_bytes() == record.samples(run.validations[2])
    assert lab.runs()["trial 2"].data.metrics["searched/train.lr"] == float(
        lab.runs()["trial 2"].data.params["train.lr"]
    )


def test_seeds_nest_under_a_parent_with_the_verdict_and_the_report(lab):
    lab.sync()
    parents, [table] = lab.runs("variant"), tables(lab.record().state)
    parent, row = parents[VARIANT], table.rows[1]
    seeds = [run for run in lab.runs().values() if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]

    assert {run.info.run_name for run in seeds} == {run.title for run in row.runs}
    assert parent.data.metrics["test/gain"] == pytest.approx(
        statistics.fmean(run.data.metrics["test/gain"] for run in seeds)
    )
    ends = tuple(parent.data.metrics[f"difference{end}/gain"] for end in ("", "_low", "_high"))
    assert ends == row.comparison.differences["gain"]
    assert parent.data.tags["verdict"] == VERDICTS[row.comparison.verdict]
    assert {"report.html", "table.md"} <= {file.path for file in lab.client.list_artifacts(parents["base"].info.run_id)}

    lab.record().append(Matched(base="base", variants=[VARIANT]))
    lab.sync()
    parent = lab.runs("variant")[VARIANT]
    assert parent.data.tags["verdict"] == "same as base"
    assert math.isnan(parent.data.metrics["difference/gain"])


def test_two_writers_taking_turns_double_nothing(lab):
    entries, later = lab.out.local / "tiny/record", lab.out.local / ".later"
    later.mkdir()
    names = sorted(path.name for path in entries.glob("*.json"))[2:]
    for name in names:
        (entries / name).rename(later / name)
    ahead = [
        path for name in ("runs", "best", "entries.txt", "results.parquet") if (path := entries.parent / name).exists()
    ]
    for path in ahead:  # they would show that entries are missing
        path.rename(later / path.name)
    writers = [writer_of(lab), writer_of(lab)]
    for path in ahead:
        (later / path.name).rename(path)
    for number, name in enumerate(names):
        (later / name).rename(entries / name)
        writers[number // 3 % 2].sync()

    lab.assert_mirrored()
    assert len(lab.runs(view=EVERY_RUN)) == len(lab.record().state.runs)
    assert {run.info.status for run in lab.runs("variant", view=EVERY_RUN).values()} == {"FINISHED"}


def test_a_sync_that_broke_off_is_finished_without_doubles(lab):
    (blocked := lab.out.local / "mlflow-artifacts").write_text("a file, where the samples should go")
    with pytest.raises(OSError, match="mlflow-artifacts"):
        writer_of(lab).sync()
    assert lab.runs()["trial 1"].data.metrics
    blocked.unlink()
    lab.sync()

    lab.assert_mirrored()
    assert lab.client.list_artifacts(lab.runs()["trial 1"].info.run_id, "samples")


def test_endings_nan_and_a_retry(lab):
    record, writer = lab.record(), writer_of(lab)
    model = record.state.runs_of("base", "base", "search")[0].proposal
    endings = {"pruned": "KILLED", "stopped": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
    for number, ending in enumerate(endings, 10):
        record.append(model.model_copy(update={"run": ending, "number": number}))
        losses = {1: {"pixel": math.nan, "adversarial": math.inf}}
        record.append(Reported(run=ending, epoch=1, seconds=1, device="cpu", losses=losses))
        writer.sync()
        record.append(Ended(run=ending, status=ending, message="x" * 9000 + " at s3://key:secret@bucket/a"))
    lab.sync()
    for number, (ending, status) in enumerate(endings.items(), 10):
        run = lab.runs(view=EVERY_RUN)[f"trial {number}"]
        assert (run.info.status, run.data.tags["status"]) == (status, ending)
        assert run.data.tags["message"].endswith(" at s3://bucket/a")
        [(_, loss)] = lab.curve(run, "loss/pixel")
        assert math.isnan(loss)

    record.append(record.state.runs["failed"].proposal.again())
    writer.sync()
    retried = lab.runs()["trial 13"]
    assert (retried.info.run_id, retried.info.status) == (run.info.run_id, "RUNNING")
    assert "message" not in retried.data.tags


def test_an_epoch_reported_anew_shows_once_with_its_later_value(lab):
    lab.sync()
    record = lab.record()
    run = record.state.runs_of("base", "base", "search")[0]
    record.append(Reported(run=run.id, epoch=2, seconds=1, device="cpu", losses={2: {"adversarial": 7.0}}))
    lab.sync()

    assert lab.curve(lab.runs()[run.title], "loss/adversarial") == [(1, run.losses[1]["adversarial"]), (2, 7.0)]
    lab.assert_mirrored()


def test_retired_runs_leave_and_come_back_under_a_new_name(lab):
    lab.sync()
    record = lab.record()
    seeds = record.state.runs_of("base", VARIANT, "ablation")
    ids = {lab.runs()[run.title].info.run_id for run in seeds}
    record.append(Retired(runs=[run.id for run in seeds], winners=[]))
    lab.sync()
    assert not ids & {run.info.run_id for run in lab.runs().values()}
    assert list(lab.runs("variant")) == ["base"]

    declared = record.state.declared
    record.append(declared.model_validate_json(declared.model_dump_json().replace(VARIANT, "slow")))
    for run in seeds:
        record.append(run.proposal.model_copy(update={"variant": "slow"}))
    lab.sync()
    parent = lab.runs("variant")["slow"].info.run_id
    assert {run.info.run_id for run in lab.runs().values() if run.data.tags.get("mlflow.parentRunId") == parent} == ids
    lab.assert_mirrored()


def test_a_study_made_anew_is_not_mixed_with_its_namesake(lab):
    lab.sync()
    shutil.rmtree(lab.out.local / "tiny")
    run_without_ray({"name": "tiny", "base": TINY}, lab.out.path)
    lab.sync()

    lab.assert_mirrored()
    assert len(lab.runs(view=EVERY_RUN)) == 1


def test_a_folder_that_was_moved_has_its_samples(lab, tmp_path):
    lab.sync()
    lab.out = Folder.at(lab.out.local.rename(tmp_path / "moved"))
    lab.sync()

    assert lab.client.list_artifacts(lab.runs()["trial 1"].info.run_id, "samples")
