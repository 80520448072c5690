import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from torch.nn.functional import interpolate
from torch.testing import assert_close
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torchvision.models import Inception3

from sketchlab.errors import UserError
from sketchlab.metrics import networks
from sketchlab.metrics.networks import load_network
from sketchlab.metrics.scorer import Scorer
from sketchlab.weights import load_timm

pytestmark = pytest.mark.slow

RESNET = "timm/resnet18.a1_in1k"


@pytest.fixture(scope="module")
def inception_file(tmp_path_factory):
    """Random weights in the canonical file's shapes, at a scale that carries the input through every layer."""
    model = Inception3(num_classes=1008, aux_logits=False, init_weights=False)
    for weight in model.parameters():
        if weight.ndim == 4:
            torch.nn.init.kaiming_normal_(weight, generator=torch.Generator().manual_seed(weight.numel()))
    path = tmp_path_factory.mktemp("weights") / "inception.pth"
    torch.save({key: value for key, value in model.state_dict().items() if "num_batches" not in key}, path)
    return path


@pytest.fixture
def resnet_folder(tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copyfile(hf_hub_download(RESNET, name), tmp_path / name)
    return tmp_path


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKETCHLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def as_batch(image):
    return torch.tensor(image).permute(2, 0, 1).expand(1, 3, -1, -1)


def embedded(source, images):
    return torch.tensor(np.stack(load_network(str(source), "cpu").embed(images)))


def run_score(*arguments, **environment):
    command = [sys.executable, "-c", "from sketchlab.cli.app import main; main()", "score", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=90)


def test_inception_runs_torch_fidelitys_layers_in_their_order(inception_file, texture):
    image = as_batch(texture(0, (299, 299), 3))
    [expected] = FeatureExtractorInceptionV3("inception", ["2048"], str(inception_file))(image)
    assert expected.std() > 0.01
    assert_close(
        load_network(str(inception_file), "cpu").forward((image - 128.0) / 128), expected, atol=1e-4, rtol=1e-3
    )


def test_inception_sees_images_as_in_pytorch_fid(inception_file, texture):
    images = [texture(0, (250, 200)), texture(1, (700, 640), 3)]
    resized = [interpolate(as_batch(image) / 255, (299, 299), mode="bilinear", align_corners=False) for image in images]
    assert_close(load_network(str(inception_file), "cpu").prepare(images), 2 * torch.cat(resized) - 1)


def test_a_hub_model_sees_its_own_size_mean_and_deviation_even_under_autocast(texture):
    images = [texture(seed, (50, 30 + seed), 3) for seed in range(9)]
    batch = torch.cat([interpolate(as_batch(image) / 255, (224, 224), mode="bilinear") for image in images])
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = timm.create_model(f"hf-hub:{RESNET}", pretrained=True, num_classes=0).eval()((batch - mean) / deviation)
    with torch.autocast("cpu"):
        assert_close(embedded(RESNET, images), expected, atol=1e-4, rtol=1e-4)
    assert Scorer(["fid"], RESNET).network_name == RESNET


def test_a_folder_or_a_file_gives_the_hub_models_features(resnet_folder, texture):
    renamed = shutil.copyfile(resnet_folder / "model.safetensors", resnet_folder / "mine.safetensors")
    expected = embedded(RESNET, [texture(0)])
    assert_close(embedded(resnet_folder, [texture(0)]), expected)
    (resnet_folder / "model.safetensors").unlink()
    assert_close(embedded(renamed, [texture(0)]), expected)
    assert re.fullmatch(r"mine\.safetensors@[0-9a-f]{8}", load_network(str(renamed), "cpu").name)


def test_a_network_is_loaded_once_until_its_files_change(resnet_folder):
    first = load_network(str(resnet_folder), "cpu")
    assert load_network(str(resnet_folder), "cpu") is first
    config = json.loads((resnet_folder / "config.json").read_text())
    config["pretrained_cfg"]["input_size"] = [3, 64, 48]
    (resnet_folder / "config.json").write_text(json.dumps(config))
    second = load_network(str(resnet_folder), "cpu")
    assert second.name != first.name
    assert second.size == (64, 48)


def test_loading_is_silent_and_leaves_the_random_state_alone(inception_file, capfd):
    before = torch.get_rng_state()
    models = load_timm(RESNET, "loss.network"), networks.load_inception(inception_file, "eval.fid_network")
    assert torch.equal(torch.get_rng_state(), before)
    assert capfd.readouterr().out == ""
    for model in models:
        assert not any(module.training for module in model.modules())
        assert not any(weight.requires_grad for weight in model.parameters())


def test_canonical_weights_are_checked_and_downloaded_once(inception_file, empty_cache, monkeypatch, closed_url):
    monkeypatch.setattr(networks, "URL", inception_file.as_uri())
    with pytest.raises(UserError, match="checksum"):
        networks.canonical_weights("eval.fid_network")
    monkeypatch.setattr(networks, "SHA256", hashlib.sha256(inception_file.read_bytes()).hexdigest())
    downloaded = networks.canonical_weights("eval.fid_network")
    assert downloaded.read_bytes() == inception_file.read_bytes()
    monkeypatch.setattr(networks, "URL", closed_url)
    assert networks.canonical_weights("eval.fid_network") == downloaded


def test_canonical_weights_in_the_cache_are_used(inception_file, empty_cache, golden):
    (empty_cache / "weights").mkdir(parents=True)
    (empty_cache / "weights" / networks.FILENAME).symlink_to(inception_file)
    image = golden / "tiny-a-17x19.png"
    ended = run_score(image, image, "--metrics", "fid", "--json")  # a process of its own, since it keeps the network
    assert json.loads(ended.stdout) == {"count": 1, "fid": None, "fid_network": "canonical"}
    assert "at least 2 pairs" in ended.stderr


def test_unreachable_canonical_weights_name_the_way_out(empty_cache, monkeypatch, closed_url):
    monkeypatch.setattr(networks, "URL", closed_url)
    with pytest.raises(UserError, match=r"eval\.fid_network.*--fid-network.*local.*timm/inception_v3\.tv_in1k"):
        Scorer(["fid"])


def test_an_unreachable_hub_is_an_error_unless_the_model_is_cached(closed_url, golden, tmp_path):
    load_timm(RESNET, "eval.fid_network")
    image = golden / "tiny-a-17x19.png"
    arguments = image, image, "--metrics", "fid", "--fid-network", RESNET
    assert RESNET in run_score(*arguments, HF_ENDPOINT=closed_url).stdout
    ended = run_score(*arguments, HF_ENDPOINT=closed_url, HF_HUB_CACHE=str(tmp_path))
    assert ended.returncode == 2
    assert "--fid-network" in ended.stderr
    assert "Retrying" not in ended.stderr


@pytest.mark.parametrize("source", ["weights/missing.pth", "./missing", "resnet18", "cannonical", ""])
def test_a_missing_path_is_not_taken_for_a_hub_name(source):
    with pytest.raises(UserError, match=r"There is no file.*eval\.fid_network"):
        load_network(source, "cpu")


@pytest.mark.parametrize("name", ["junk.pth", "junk.safetensors"])
def test_a_file_that_holds_no_weights_is_refused(resnet_folder, name):
    (resnet_folder / name).write_text("<html>Not found</html>")
    with pytest.raises(UserError, match=rf"{name}.*eval\.fid_network"):
        load_network(str(resnet_folder / name), "cpu")


def test_safetensors_need_their_config(resnet_folder):
    (resnet_folder / "config.json").unlink()
    with pytest.raises(UserError, match=r"loss\.network.*config\.json"):
        load_timm(str(resnet_folder), "loss.network")


def test_a_weights_file_cannot_run_code(tmp_path):
    class TouchesAFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save(TouchesAFile(), tmp_path / "weights.pth")
    with pytest.raises(UserError, match="does not hold"):
        load_network(str(tmp_path / "weights.pth"), "cpu")
    assert not (tmp_path / "touched").exists()
