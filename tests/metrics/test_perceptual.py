"""LPIPS, DISTS, SSIM and KID against the libraries that most papers use."""

import numpy as np
import piq
import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch_fidelity.metric_kid import kid_features_to_metric
from torchmetrics.functional.image import dists, lpips

from sketchlab.errors import UserError
from sketchlab.images import resize, rgb
from sketchlab.metrics import VGG, kid, vgg
from sketchlab.metrics.scorer import Scorer

SIZES = [((37, 50), 3), ((64, 48), 1), ((16, 16), 1)]


@pytest.fixture(scope="module")
def weights():
    return {
        name: each for name, each in load_file(vgg.locate_network(VGG).path).items() if name.startswith("features.")
    }


@pytest.fixture(scope="module")
def references(weights):
    """torchmetrics' own networks. It would fetch the same VGG-16 from torchvision's server."""
    with torch.device("meta"):
        network = torchvision.models.vgg16()
    network.load_state_dict(weights, strict=False, assign=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lpips, "_get_tv_model_features", lambda *_, **__: network.features)
        patch.setattr(dists, "vgg16", lambda **_: network)
        learned = lpips._LPIPS(net="vgg")
        return {"lpips": lambda x, y: learned(x, y, normalize=True), "dists": dists.DISTSNetwork()}


def tensor(image):
    return torch.tensor(image).permute(2, 0, 1)[None] / 255


@pytest.mark.parametrize(("size", "channels"), SIZES)
@pytest.mark.parametrize("metric", ["lpips", "dists"])
def test_it_matches_torchmetrics(texture, references, metric, size, channels):
    reference, other = texture(0, size, channels), texture(1, size, channels)
    candidates = [other, (0.9 * reference + 0.1 * other).astype(np.uint8), reference]
    found = [each[metric] for each in Scorer([metric]).measure((reference, each) for each in candidates)]
    with torch.no_grad():
        expected = [float(references[metric](tensor(rgb(reference)), tensor(rgb(each)))) for each in candidates]
    assert found == pytest.approx(expected, abs=1e-4)
    assert found[0] > found[1] > 1e-3


def test_a_score_does_not_depend_on_the_other_pairs(texture):
    pairs = [
        (texture(seed, size), texture(seed + 1, size)) for seed, size in enumerate([(40, 32)] * 3 + [(20, 24)] * 2)
    ]
    scorer = Scorer(["lpips", "dists"])
    assert scorer.measure(pairs) == [scorer.measure([pair])[0] for pair in pairs]


def test_a_references_maps_are_computed_once(texture, monkeypatch):
    seen, maps = [], vgg.Vgg.maps
    monkeypatch.setattr(
        vgg.Vgg, "maps", lambda self, images, compute: seen.extend(images) or maps(self, images, compute)
    )
    for seed in range(3):
        Scorer(["lpips"]).measure([(texture(77), texture(seed))])
    assert len(seen) == 1 + 3


def test_a_very_large_image_is_shrunk(texture, monkeypatch):
    monkeypatch.setattr(vgg, "LONGEST_SIDE", 40)
    large = texture(5, (80, 64)), texture(6, (80, 64))
    assert Scorer(["lpips"]).measure([large]) == Scorer(["lpips"]).measure([[resize(each, (40, 32)) for each in large]])


def test_a_copy_of_the_network_works_and_any_other_is_refused(texture, weights, tmp_path):
    save_file(weights, tmp_path / "copy.safetensors")
    pairs = [(texture(0), texture(1))]
    assert Scorer(["lpips"], vgg_network=str(tmp_path / "copy.safetensors")).measure(pairs) == Scorer(
        ["lpips"]
    ).measure(pairs)
    save_file({name: each / 2 for name, each in weights.items()}, tmp_path / "tuned.safetensors")
    for other in (tmp_path / "tuned.safetensors", "timm/resnet18.a1_in1k"):
        with pytest.raises(UserError, match="does not hold the VGG-16"):
            Scorer(["dists"], vgg_network=str(other))


@pytest.mark.parametrize("size", [size for size, _ in SIZES])
def test_ssim_matches_piq(texture, size):
    reference = texture(0, size)
    candidate = (0.6 * reference + 0.4 * texture(1, size)).astype(np.uint8)
    expected = piq.ssim(tensor(reference).double(), tensor(candidate).double(), downsample=False)
    assert Scorer(["ssim"]).measure([(reference, candidate)])[0]["ssim"] == pytest.approx(float(expected), abs=1e-6)


def test_kid_matches_torch_fidelity():
    x, y = np.random.default_rng(0).normal([[[0]], [[0.3]]], size=(2, 30, 50))
    found = kid_features_to_metric(torch.tensor(x), torch.tensor(y), kid_subsets=1, kid_subset_size=30, verbose=False)
    assert kid.compare(x, y) == pytest.approx(found["kernel_inception_distance_mean"])
    assert np.isnan(kid.compare(x[:1], y[:1]))
