"""These fail when a release of torch changes a private API that sketchnets.torch_internals uses."""

import re
from pathlib import Path

import torch
from torch import nn

from machines import ROOT
from sketchnets.torch_internals import ChannelsLastAdam, OperatorLog, cpu_has_bfloat16


def test_the_bfloat16_check_agrees_with_the_processors_flags():
    assert isinstance(cpu_has_bfloat16(), bool)
    if (info := Path("/proc/cpuinfo")).exists():
        assert cpu_has_bfloat16() == ("avx512_bf16" in info.read_text())


def test_the_log_sees_draws_and_writes_even_through_data():
    with OperatorLog() as log:
        layer = nn.Conv2d(1, 2, 3)
        layer.bias.data.zero_()
        torch.eye(2).to_sparse().mul_(2)  # it has no storage
    assert [drawn.data_ptr() for drawn in log.draws] == [layer.weight.data_ptr(), layer.bias.data_ptr()]
    uniform, zero = torch.ops.aten.uniform_.default, torch.ops.aten.zero_.default
    assert [log.writes[weight.untyped_storage()] for weight in layer.parameters()] == [[uniform], [uniform, zero]]


def test_the_log_seeds_each_draw():
    with OperatorLog([5, 6, 5]):
        first, second, third = (torch.randn(3) for _ in range(3))
    assert torch.equal(first, third)
    assert not torch.equal(first, second)


def test_channels_last_adam_equals_torchs_and_copies_nothing():
    layers = [nn.Conv2d(3, 4, 3).double() for _ in range(2)]
    layers[1].load_state_dict(layers[0].state_dict())
    ours = ChannelsLastAdam(layers[0].to(memory_format=torch.channels_last).parameters(), fused=True)
    plain, x = torch.optim.Adam(layers[1].parameters()), torch.randn(2, 3, 5, 5, dtype=torch.float64)
    for _ in range(2):
        for layer in layers:
            layer(x).square().sum().backward()
        plain.step()
        with torch.profiler.profile() as profile:
            ours.step()
    torch.testing.assert_close(*(layer.state_dict() for layer in layers), rtol=0, atol=1e-12)
    assert "aten::clone" not in {event.key for event in profile.key_averages()}


def test_no_other_file_calls_a_private_api_of_torch():
    private = re.compile(r"(?<!\")\btorch(\.\w+)*\._[a-z]|\._schema\b|\b_init_group\b")
    files = [path for root in ("platform", "models") for path in (ROOT / root).rglob("*.py")]
    assert [path.name for path in files if private.search(path.read_text())] == ["torch_internals.py"]
