import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from sketchlab.config.settings import TrainSettings
from sketchlab.record.tensor_files import offloaded, read_tensors, write_tensors
from sketchlab.storage import Folder
from sketchlab.training.loop import checkpoint_interval


def awkward_tensors():
    kernel = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    return {
        "kernel": kernel,
        "tied": kernel,
        "part": kernel[1],
        "plain": torch.randn(2, 3, 1, 2),
        "step": torch.ones(()),
    }


@pytest.mark.parametrize("keep_channels_last", [False, True])
def test_tensors_come_back_whatever_their_layout(keep_channels_last, tmp_path):
    write_tensors(Folder.at(tmp_path), "file", tensors := awkward_tensors(), {}, keep_channels_last)
    assert_close(read_tensors(Folder.at(tmp_path), "file")[0], tensors, rtol=0, atol=0)
    assert load_file(tmp_path / "file")["kernel"].shape == ((2, 4, 5, 3) if keep_channels_last else (2, 3, 4, 5))


def test_parked_weights_do_not_follow_training():
    tensors = awkward_tensors()
    before, copies = {name: tensor.clone() for name, tensor in tensors.items()}, offloaded(tensors)
    for tensor in tensors.values():
        tensor.zero_()
    assert_close(copies, before, rtol=0, atol=0)


@pytest.mark.parametrize(("asked", "took", "interval"), [(None, 0.1, 120), (None, 30, 1500), (0, 30, 0), (60, 30, 60)])
def test_slow_checkpoints_become_rarer_unless_an_interval_is_given(asked, took, interval):
    assert checkpoint_interval(TrainSettings(checkpoint_seconds=asked), took) == interval
