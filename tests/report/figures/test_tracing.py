import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from sketchlab.config.generators import build_generator
from sketchlab.config.resolve import resolve
from sketchlab.inference.predictor import Predictor
from sketchlab.report.figures.paper import features_around_capm
from sketchlab.report.figures.sampling import Placement, learned_offsets, trace
from sketchnets.layers import DeformableConv

PIXEL = torch.tensor([30.0, 41.0])
PHOTO = np.random.default_rng(0).integers(256, size=(50, 40, 3), dtype=np.uint8)


def still():
    return [torch.zeros(1, 18, 64 // scale, 96 // scale) for scale in (4, 2, 1)]


def untrained(**keys):
    settings = resolve({"model.width": 4, "data.size": "36x28"} | keys)
    return Predictor(settings, build_generator(settings), 0)


def test_a_plain_decoder_reads_one_two_and_four_pixels_apart():
    steps = torch.tensor(list(itertools.product((-1, 0, 1), repeat=2)))
    expected = [PIXEL + fine + 2 * middle + 4 * coarse for fine, middle, coarse in itertools.product(steps, repeat=3)]
    assert_close(trace(still(), PIXEL), torch.stack(expected))


@pytest.mark.parametrize(("layer", "scale"), [(0, 4), (1, 2), (2, 1)])
def test_an_offset_counts_in_its_own_layers_pixels(layer, scale):
    offsets = still()
    offsets[layer][:, 0::2], offsets[layer][:, 1::2] = 1.5, -2
    assert_close(trace(offsets, PIXEL), trace(still(), PIXEL) + scale * torch.tensor([1.5, -2]))


@pytest.mark.parametrize(("layer", "scale"), [(0, 4), (1, 2)])
def test_offsets_are_read_where_the_later_layer_pointed(layer, scale):
    offsets = still()
    offsets[2][0, 1::2, 30, 41] = 10  # only the chosen pixel looks to its right
    offsets[layer][:, 0::2] = torch.arange(96 // scale) / 10  # taps drop by a tenth of their column

    centre = trace(offsets, PIXEL)[729 // 2]

    # Bilinear doubling has the transposed convolutions' geometry.
    drop = F.interpolate(offsets[layer], scale_factor=scale, mode="bilinear")[0, 0, 30, 51]
    assert_close(centre, torch.tensor([30 + scale * drop, 51]))


def test_a_tap_that_reads_only_padding_has_nothing_behind_it():
    offsets = still()
    offsets[2][:, 0] = -100
    assert len(trace(offsets, PIXEL)) == 8 * 81


@pytest.mark.parametrize(
    ("original", "fit", "edges"),
    [
        ((250, 200), "resize", [[0, 0], [256, 256]]),
        ((250, 200), "pad", [[3, 28], [253, 228]]),
        ((1024, 512), "pad", [[0, 64], [256, 192]]),
    ],
)
def test_a_photos_edges_meet_their_place_on_the_canvas(original, fit, edges):
    placement, corners = Placement.of(original, (256, 256), fit), torch.tensor([[0, 0], original]) - 0.5
    assert_close(placement.to_canvas(corners), torch.tensor(edges) - 0.5)
    assert_close(placement.to_photo(placement.to_canvas(corners)), corners)


def test_offsets_come_from_the_last_stage_coarsest_first():
    predictor = untrained(**{"model.stages": 2})
    layers = [layer for layer in predictor.generator.modules() if isinstance(layer, DeformableConv)]
    for number, layer in enumerate(layers):
        torch.nn.init.zeros_(layer.offsets.weight)
        torch.nn.init.constant_(layer.offsets.bias, number)

    offsets = learned_offsets(predictor, PHOTO)

    assert [(*each.shape[2:], each.mean().item()) for each in offsets] == [(10, 8, 3), (20, 16, 4), (40, 32, 5)]


@pytest.mark.parametrize("preset", ["paper", "released"])
def test_capm_features_are_its_input_and_its_branches(preset):
    predictor = untrained(**{"model.preset": preset, "model.norm": "none", "model.regions": [2, 3]})

    _, (before, *after) = features_around_capm(predictor, PHOTO)

    with torch.inference_mode():
        branches = predictor.generator[0].capm(before[None])
    assert_close(torch.cat(after), torch.cat(branches, 1)[0].relu())
    assert [len(features) for features in after] == [2, 2]
