"""Each `format-N` is a study as a release stored it, on the built-in faces. It must open in every later one."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch

from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import prepare
from sketchlab.inference.predictor import Predictor
from sketchlab.record.journal import Record
from sketchlab.storage import Folder
from sketchlab.training.checkpoint import restore_checkpoint
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan

HERE = Path(__file__).parent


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
