"""Each `format-N` is a study as a release stored it, on the built-in faces. It must open in every later one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

import sketchlab
from own_code import working_in
from sketchlab.analysis.ablation import tables
from sketchlab.analysis.progress import is_finished
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError
from sketchlab.images import read_picture
from sketchlab.inference.predictor import Predictor
from sketchlab.record.journal import Record
from sketchlab.storage import Folder
from sketchlab.training.checkpoint import restore_checkpoint
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan
from studies import run_without_ray

HERE = Path(__file__).parent
AS_BEFORE = {"train.ema": 0, "eval.gain": "scoot,fsim"}  # as the changelog says


@pytest.mark.slow
@pytest.mark.parametrize(("stored", "gain"), [("format-1", 0.74408318), ("format-2", 0.74122180)])
def test_its_record_gives_its_results(stored, gain, cli, tmp_path):
    shutil.copytree(HERE / stored, tmp_path / "old")
    assert cli("report", "old", "--out", tmp_path).status == 0
    rows = pq.read_table(tmp_path / "old/results.parquet").to_pylist()
    assert {(row["phase"], row["status"]) for row in rows} == {
        ("search", "finished"),
        ("ablation", "finished"),
        ("ablation", "running"),
    }
    assert [row["gain"] for row in rows if row["split"] == "test"] == [pytest.approx(gain)]


@pytest.mark.parametrize(("stored", "contrast"), [("format-1", 15.56), ("format-2", 14.26)])
def test_its_generator_draws_and_its_checkpoint_restores(stored, contrast):
    record = Record(Folder.at(HERE / stored))
    *_, finished, unfinished = record.state.active()
    assert Predictor.load(record.run_folder(finished.id)).draw(prepare(None).photo(0)).std() == pytest.approx(
        contrast, abs=0.05
    )
    gan = Gan(resolve(unfinished.proposal.settings), ProcessGroup(torch.device("cpu")))
    assert (restore_checkpoint(record.run_folder(unfinished.id), gan).epoch, gan.steps) == (1, 3)


def resumable(stored, tmp_path):
    """A copy, with the study file and the user's code that it was stored with."""
    folder = shutil.copytree(HERE / stored, tmp_path / "mine/old")
    return working_in(tmp_path / "mine", {name: (folder / name).read_text() for name in ("old.yaml", "my_nets.py")})


@pytest.mark.parametrize("stored", ["format-2-released", "format-3", "format-4"])
def test_a_released_study_gives_the_same_table_and_pictures(stored, cli, tmp_path):
    with resumable(stored, tmp_path) as folder:
        assert cli("report", "old", "--out", folder).status == 0
        now, then = (pd.read_csv(each / "table.csv") for each in (folder / "old", HERE / stored))
        pd.testing.assert_frame_equal(now[then.columns], then)
        drawing = sketchlab.load(folder / "old/best/base").draw(prepare(None).photo(0), size=(32, 32))
    assert np.abs(drawing.astype(int) - read_picture(HERE / stored / "drawing.png")).max() <= 1


@pytest.mark.parametrize("stored", ["format-2-released", "format-3", "format-4"])
def test_a_released_study_resumes_and_trains_only_what_it_lacks(stored, tmp_path):
    with resumable(stored, tmp_path) as folder:
        before = Record(Folder.at(folder / "old"))
        *finished, unfinished = before.state.active()
        assert {run.proposal.settings["model.name"] for run in finished} == {"cgan", "my_nets:Net"}
        keys = {} if stored == "format-4" else AS_BEFORE
        after = run_without_ray("old.yaml", folder, keys)
        assert [run.id for run in after.state.active()] == list(before.state.runs)
        assert is_finished(after.state)
        assert [after.state.runs[run.id].validations for run in finished] == [run.validations for run in finished]
        assert after.state.runs[unfinished.id].validations[1].entry == unfinished.validations[1].entry

        # From now on, only the definitions that a run reaches count.
        with (folder / "my_nets.py").open("a") as file:
            file.write("\nclass Unused: ...\n")
        again = run_without_ray("old.yaml", folder, keys).state
        assert [run.validations for run in again.active()] == [run.validations for run in after.state.active()]


def test_a_released_study_whose_own_code_has_changed_since_is_stale(tmp_path):
    with resumable("format-2-released", tmp_path) as folder:
        nets = folder / "my_nets.py"
        nets.write_text(nets.read_text().replace("0.5", "0.6"))
        with pytest.raises(UserError, match="2 runs: the training code changed"):
            run_without_ray("old.yaml", folder, AS_BEFORE, keep_stale=True)


def test_a_study_that_an_earlier_release_trained_differently_is_stale(tmp_path):
    shutil.copytree(HERE / "format-1", tmp_path / "old")
    document = Record(Folder.at(tmp_path / "old")).state.study.document
    base = document["bases"]["base"]
    study = {"name": "old", "base": base["settings"], "search": base["search"], "ablation": base["ablation"]}
    with pytest.raises(UserError, match="training version was 0 and is now"):
        run_without_ray(study, tmp_path, AS_BEFORE)


def test_an_earlier_study_is_not_judged_by_the_new_gain_and_is_told_its_own(tmp_path):
    with resumable("format-2-released", tmp_path) as folder:
        assert tables(Record(Folder.at(folder / "old")).state)[0].gain_parts == ["scoot", "fsim"]
        with pytest.raises(UserError, match=r"train.ema was 0.0 .*eval.gain was \['scoot', 'fsim'\]"):
            run_without_ray("old.yaml", folder)
