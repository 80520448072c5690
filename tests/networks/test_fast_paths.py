"""Each fast path against the plain way to write it: values and gradients, on awkward sizes."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torchvision.ops import deform_conv2d

from sketchnets.initialisation import initialise
from sketchnets.layers import DeformableConv
from sketchnets.ops.deformable import deformable_conv, tap_positions
from sketchnets.ops.layers import DownConv, Dropout, GroupedLinear, InstanceNorm, UpConv
from sketchnets.panet import CAPM, PANet

RELEASED = {"pools": "summary", "rim": True, "shared": True, "grouped": "last", "signed": False, "bias": True}
PAPER = {"pools": "features", "rim": False, "shared": False, "grouped": "all", "signed": True, "bias": False}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def noise(*shape, scale=1.0):
    values = torch.randn(*shape, dtype=torch.float64) * scale
    return (values.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else values).requires_grad_()


def assert_same(fast, plain, inputs, **tolerance):
    assert_close(fast, plain, **tolerance)
    direction = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(output, inputs, direction) for output in (fast, plain)), **tolerance)


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 3, 7, 5), (3, 5, 2, 13), (1, 4, 40, 33)])
@pytest.mark.parametrize("reach", [0.3, 3, 100], ids=["near", "over the border", "far outside"])
def test_deformable_convolution_equals_torchvisions(shape, reach):
    batch, channels, height, width = shape
    inputs = noise(*shape), noise(batch, 18, height, width, scale=reach), noise(4, channels, 3, 3), noise(4)
    assert_same(deformable_conv(*inputs), deform_conv2d(*inputs, padding=1), inputs)


def test_bands_and_recomputing_change_no_value(monkeypatch):
    monkeypatch.setattr("sketchnets.ops.deformable.MAX_BAND_VALUES", 1000)
    monkeypatch.setattr("sketchnets.ops.layers.RECOMPUTE_MIN_VALUES", 1)
    inputs = noise(2, 3, 11, 5), noise(2, 18, 11, 5, scale=3), noise(4, 3, 3, 3), noise(4)  # in bands of 4, 4 and 3
    assert_same(deformable_conv(*inputs), deform_conv2d(*inputs, padding=1), inputs)

    layer, x, found = UpConv(64, 64).to(memory_format=torch.channels_last), torch.randn(1, 64, 2, 2), []
    for many in (1, math.inf):
        monkeypatch.setattr("sketchnets.ops.layers.RECOMPUTE_MIN_VALUES", many)
        with torch.autocast("cpu", torch.bfloat16):
            y = layer(x.requires_grad_())
        found.append(torch.autograd.grad(y.square().sum(), (x, layer.weight)))
    assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_values_evenly_and_independently_and_keeps_the_mean(rate):
    layer, x = Dropout(rate), torch.ones(3, 5, 99, 101)
    y = layer(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    dropped = (y == 0).movedim(1, -1).flatten()[:-1].view(-1, 4).double()  # the four that share a draw
    assert_close(dropped.mean(0), torch.full((4,), rate).double(), rtol=0, atol=0.01)
    assert_close(torch.corrcoef(dropped.T), torch.eye(4).double(), rtol=0, atol=0.02)
    assert layer.eval()(x) is x


def test_deformable_convolution_without_offsets_is_a_plain_one():
    x, weight = noise(2, 3, 6, 9), noise(4, 3, 3, 3)
    still = torch.zeros(2, 18, 6, 9, dtype=torch.float64)
    assert_same(deformable_conv(x, still, weight, None), F.conv2d(x, weight, padding=1), (x, weight))


@pytest.mark.parametrize("offset", [math.nan, math.inf, -math.inf, 1e30])
def test_wild_offsets_never_index_outside_memory(offset):
    x = noise(1, 2, 5, 5)
    out = deformable_conv(x, torch.full((1, 18, 5, 5), offset, dtype=torch.float64), noise(2, 2, 3, 3), None)
    out.sum().backward()
    assert out.isnan().all() if math.isnan(offset) else (out == 0).all()


def test_positions_keep_their_fractions_in_mixed_precision():
    positions = tap_positions(torch.full((1, 18, 256, 2), 0.375, dtype=torch.bfloat16))
    assert positions[0, 255, 0, 4].tolist() == [255.375, 0.375]


def test_deformable_convolution_in_mixed_precision_is_near_float32():
    layer, x = DeformableConv(8, 8), torch.randn(1, 8, 19, 23).requires_grad_()
    initialise(layer, 0)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = layer(x).float()
    full = deform_conv2d(x, layer.offsets(x), layer.weight, layer.bias, padding=1)
    assert (mixed - full).norm() < 0.02 * full.norm()
    for ours, theirs in zip(
        *(torch.autograd.grad(y.square().sum(), (x, layer.weight)) for y in (mixed, full)), strict=True
    ):
        assert (ours - theirs).norm() < 0.05 * theirs.norm()


def loop_over_regions(capm, x, n, generator):
    """CAPM as its paper and its authors describe it: one region of one image at a time."""
    height, width = x.shape[2:]
    summary = capm.summary(x)
    if capm.rim:
        tall, wide = math.ceil(height / n), math.ceil(width / n)
        top, left = (n * tall - height) // 2, (n * wide - width) // 2
        padding = (left + 1, n * wide - width - left + 1, top + 1, n * tall - height - top + 1)
        x, summary = F.pad(x, padding), F.pad(summary, padding)
        rows, columns = ([slice(i * side, (i + 1) * side + 2) for i in range(n)] for side in (tall, wide))
    else:
        top = left = 0
        rows, columns = ([slice(i * side // n, (i + 1) * side // n) for i in range(n)] for side in (height, width))

    def region(image, row, column):
        generated = F.adaptive_avg_pool2d(summary[image, :, row, column], 32).reshape(1, -1, 1)
        for layer in generator:
            generated = nn.Conv1d.forward(layer, generated) if isinstance(layer, GroupedLinear) else layer(generated)
        count = capm.branch_channels * x.shape[1] * 9
        weight, bias = generated.flatten()[:count].view(-1, x.shape[1], 3, 3), generated.flatten()[count:]
        return F.conv2d(x[image, :, row, column], weight, bias if capm.biased else None, padding=0 if capm.rim else 1)

    images = [
        torch.cat([torch.cat([region(image, row, column) for column in columns], 2) for row in rows], 1)
        for image in range(len(x))
    ]
    return torch.stack(images)[:, :, top : top + height, left : left + width]


@pytest.mark.parametrize("options", [RELEASED, PAPER], ids=["released", "paper"])
@pytest.mark.parametrize(
    ("shape", "regions"), [((2, 4, 10, 7), (3, 4, 5)), ((1, 3, 16, 70), (1, 2)), ((3, 2, 9, 8), (6,))]
)
def test_batched_regions_match_a_loop_over_regions(options, shape, regions):
    capm, x = CAPM(shape[1], regions, **options).double(), noise(*shape)
    generators = [capm.generators["all" if capm.shared else str(n)] for n in regions]
    plain = [loop_over_regions(capm, x, n, generator) for n, generator in zip(regions, generators, strict=True)]
    assert_same(torch.cat(capm(x), 1), torch.cat(plain, 1), (x, *capm.parameters()))


@pytest.mark.parametrize("shape", [(1, 3, 5, 7), (3, 4, 2, 1), (2, 1, 9, 4)])
@pytest.mark.parametrize("affine", [False, True])
def test_instance_norm_equals_torchs(shape, affine):
    norm, x = InstanceNorm(shape[1], affine).double(), noise(*shape)
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    plain = F.instance_norm(x.contiguous(), weight=norm.weight, bias=norm.bias)
    assert_same(norm(x), plain, (x, *norm.parameters()))


@pytest.mark.parametrize("shape", [(1, 67, 2, 2), (2, 65, 3, 2), (3, 64, 4, 5), (1, 64, 17, 16), (1, 3, 2, 2)])
@pytest.mark.parametrize(("kind", "plain"), [(DownConv, F.conv2d), (UpConv, F.conv_transpose2d)])
def test_a_unets_layers_equal_torchs_convolutions(shape, kind, plain):
    layer, x = kind(shape[1], 70).double().to(memory_format=torch.channels_last), noise(*shape)
    with torch.profiler.profile() as profile:
        fast = layer(x)
    is_innermost = shape[1] > 3 and shape[2] < 17
    assert any(event.key == "aten::matmul" for event in profile.key_averages()) == is_innermost
    assert_same(fast, plain(x, layer.weight, layer.bias, 2, 1), (x, *layer.parameters()))


def test_channels_last_changes_no_value():
    model, x = PANet(width=3, dropout=0).double(), noise(2, 3, 21, 18)
    plain = model(x.contiguous())
    assert_same(model.to(memory_format=torch.channels_last)(x), plain, (x,))
