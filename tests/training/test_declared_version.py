"""Fails if training gives other weights than it did when TRAINING_VERSION was last raised.

That version is all that stands for our code in a run's key, so a silent change would mix old and new runs in a table.
If the change is meant, raise the version and record its values:

    RECORD_GOLDEN=1 pytest tests/training/test_declared_version.py

That only adds cases which the version's file lacks. A change to a preset's values or to a case here needs no new
version: delete the affected cases from the file, and record them again.
"""

import json
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from own_code import working_in
from sketchlab.config.presets import FAMILIES
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import fitted, prepare
from sketchlab.data.splits import split
from sketchlab.record.keys import TRAINING_VERSION
from sketchlab.training.averaging import decay_after
from sketchlab.training.batches import Batches
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan
from sketchlab.training.losses import perceptual_on

GOLDEN = Path(__file__).parent / "golden" / f"version-{TRAINING_VERSION}.json"
CPU = torch.device("cpu")
TOLERANCE = 1e-7  # relative to the norm; other processors round differently, by far less
PAIRS = 24
FACE = """
    077777770
    711111117
    722111227
    033111330
    011141110
    011141110
    011555110
    011565110
    001111100
"""  # a mask's components, since one that looks like no face is refused

# Three pairs in batches of two: each epoch ends on a short batch.
SMALL = {"model.width": 2, "data.size": "28x26", "train.batch": 2, "train.epochs": 2, "train.seed": 7}
SMALL |= {"train.precision": "float32", "loss.perceptual_layers": "relu1_1,relu2_1", "train.ema": 0}
CASES = {
    f"{name}, {preset}": {"model.name": name, "model.preset": preset}
    for name, family in FAMILIES.items()
    for preset in family.presets
} | {
    "FAPD-SC with blur": {"model.name": "panet", "model.regions": [], "model.deformable": False, "model.blur": True},
    "hard masks alone": {"model.name": "cagan", "model.inputs": "masks", "data.masks": "hard", "data.size": 16},
    "one encoder, to photos": {
        "model.name": "cagan",
        "model.single_encoder": True,
        "data.direction": "sketch-to-photo",
    },
    "augmented and averaged": {"model.name": "cgan", "train.diffaugment": True, "train.ema": 0.2, "train.lr_d": 5e-4},
    "averaged over the run": {"model.name": "cgan", "train.ema": "auto"},
    "own model and loss": {"model.name": "golden_nets:Net", "loss.own": "golden_nets:Term", "loss.own_weight": 3},
    "subclass": {"model.name": "golden_nets:Gated"},
}
OWN_CODE = """
import torch
from torch import nn
from sketchnets.cagan import CAGAN

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Dropout(0.3), nn.Conv2d(4, 1, 1))
        self.shift = nn.Parameter(torch.randn(1, 1, 1) * 0.02)
        nn.init.xavier_normal_(self.layers[0].weight)

    def forward(self, image):
        return torch.tanh(self.layers(image) + self.shift)

class Term(nn.Conv2d):
    def __init__(self):
        super().__init__(1, 2, 3)

    def forward(self, fake, real):
        return super().forward(fake - real).square().mean().sqrt()

class Gated(CAGAN):
    def __init__(self, **options):
        super().__init__(**options)
        self.refine, self.gate = nn.Conv2d(1, 1, 3, padding=1), nn.Conv2d(1, 1, 1)
        nn.init.constant_(self.gate.weight, 0.5)

    def forward(self, image, masks):
        drawing = super().forward(image, masks)
        return drawing + self.gate(self.refine(drawing))
"""


class VGG(nn.Module):
    """Stands in for the perceptual loss's pretrained network."""

    def __init__(self):
        super().__init__()
        self.pretrained_cfg = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.25, 0.3)}
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 4, 3), nn.ReLU())
        for name, weight in self.requires_grad_(False).named_parameters():
            weight.copy_(noise(name, weight.shape) / 5)


def noise(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape))


def digest(tensors):
    """The norm of the named tensors together, and their projections on two fixed random directions."""
    tensors = {name: tensor.detach().double() for name, tensor in tensors.items() if tensor is not None}
    norm = sum(tensor.square().sum() for tensor in tensors.values()) ** 0.5
    projections = sum(
        (tensor * noise(name, (2, *tensor.shape))).reshape(2, -1).sum(1) for name, tensor in tensors.items()
    )
    return [float(f"{value:.10g}") for value in (norm, *projections)]


def assert_golden(case, digests):
    golden = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else {}
    if case not in golden and os.environ.get("RECORD_GOLDEN"):
        golden[case] = digests
        lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in golden.items())
        GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert case in golden, f"{GOLDEN.name} lacks this case. Record it as the top of this file says."
    expected = {name: pytest.approx(values, abs=TOLERANCE * values[0]) for name, values in golden[case].items()}
    assert digests == expected, "Training has changed. If that is meant, raise TRAINING_VERSION."


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Noise, in sizes both smaller and larger than the canvas. RandomState's streams never change."""
    folder, random = tmp_path_factory.mktemp("noise"), np.random.RandomState(0)
    labels = np.uint8([list(map(int, line)) for line in FACE.split()])
    for row in range(PAIRS + 2):
        size = [(23, 19), (41, 30), (27, 45)][row % 3]
        images = {
            "photos": random.randint(256, size=(*size, 3)),
            "sketches": random.randint(256, size=size),
            "masks": np.array(Image.fromarray(labels).resize(size[::-1], Image.Resampling.NEAREST)),
        }
        for kind, pixels in images.items():
            path = folder / ("train" if row < PAIRS else "test") / kind / f"face{row:02}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    return prepare(folder)


@pytest.fixture
def float64():
    """Initial weights are drawn in float64 too. In float32, their last bits depend on the processor."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("case", CASES)
def test_four_steps_give_this_versions_gradients_and_weights(case, dataset, float64, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sketchlab.training.losses.perceptual_loss", lambda loss: perceptual_on(VGG(), "", loss.perceptual_layers)
    )
    with working_in(tmp_path, {"golden_nets.py": OWN_CODE}):
        settings = resolve(SMALL | CASES[case])
        gan = Gan(settings, ProcessGroup(CPU), torch.float64)
    images = fitted(dataset, settings.data.size, settings.data.fit)
    batches = Batches(images, range(3), settings, gan.group, with_masks=True, dtype=torch.float64)
    networks = {"generator": gan.generator, "discriminator": gan.discriminator, "average": gan.average}
    networks = {name: dict(network.named_parameters()) for name, network in networks.items() if network is not None}
    initial = {name: {key: weight.clone() for key, weight in weights.items()} for name, weights in networks.items()}

    for epoch in (1, 2):
        gan.begin_epoch(epoch)
        for batch in batches.of_epoch(epoch):
            losses = gan.step(batch)

    digests = {"losses": digest(losses)}
    for name, weights in networks.items():
        # Weights move by a hundredth of their size, so the update has a digest of its own.
        digests[f"{name} update"] = digest({key: weight - initial[name][key] for key, weight in weights.items()})
        if name != "average":
            digests[f"{name} initial"] = digest(initial[name])
            digests[f"{name} gradient"] = digest({key: weight.grad for key, weight in weights.items()})
    assert_golden(case, digests)


def test_a_long_run_is_averaged_as_in_this_version():
    decays = [decay_after(step, "auto") for step in range(1, 5000)]
    assert_golden("decays", {"decays": digest({"decays": torch.tensor(decays, dtype=torch.float64)})})


def test_two_workers_get_this_versions_batches(dataset):
    settings = resolve(SMALL | {"model.name": "cagan", "data.flip": True, "data.shift": 0.2})
    images, tensors = fitted(dataset, settings.data.size, settings.data.fit), {}
    for rank in range(2):
        batches = Batches(images, range(21), settings, ProcessGroup(CPU, rank, 2), with_masks=True, dtype=torch.float64)
        for step, batch in enumerate(batches.of_epoch(3)):
            parts = batch.source, batch.target, batch.masks, batch.draws
            tensors |= {f"{rank} {step} {index}": part * batch.weight for index, part in enumerate(parts)}
    assert_golden("two workers", {"batches": digest(tensors)})


def test_the_validation_draw_is_this_versions(dataset):
    splits = {str(share): split(dataset, share) for share in (0.01, 0.15, 0.33, 0.5)}
    rows = {f"{share} {part}": getattr(rows, part) for share, rows in splits.items() for part in ("train", "val")}
    assert_golden("validation draw", {name: digest({name: torch.tensor(part)}) for name, part in rows.items()})
