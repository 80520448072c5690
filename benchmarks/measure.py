"""What the benchmarks share: running a command, the baseline's module, data of any size, and a table's rows."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from sketchlab.data import cartoons

SKETCHLAB = sys.executable, "-m", "sketchlab"
HEADER = "| what | baseline | sketchlab | ratio | target |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_megabytes: float  # never less than this process's own, which a child inherits
    output: str

    @property
    def figure(self):
        """The number that it printed last."""
        return float(self.output.split()[-1])


def run(*command):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
        return CommandResult(seconds, usage.ru_maxrss / 1024, output.read())


def import_baseline(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_faces(folder, train, test, size=(250, 200)):
    """A data set of the built-in cartoon faces, with masks. No two pairs are alike."""
    drawn = {}
    for number in range(train + test):
        if (face := number % 100) not in drawn:
            drawn[face] = cartoons.sample(face)
        sample, split = drawn[face], "train" if number < train else "test"
        parts = {"photos": sample.photo, "sketches": sample.sketch, "masks": sample.masks.argmax(2).astype("uint8")}
        for kind, pixels in parts.items():
            image = Image.fromarray(pixels.squeeze()).resize(size[::-1], 0 if kind == "masks" else 3)
            shifted = image.transform(image.size, Image.Transform.AFFINE, (1, 0, number // 100, 0, 1, 0))
            (folder / split / kind).mkdir(parents=True, exist_ok=True)
            shifted.save(folder / split / kind / f"{number:05d}.png", compress_level=1)
    return folder


def write_parser(folder, steps=0):
    """A SegFormer-B0, trained for so many steps on the cartoons. `sketchlab masks` refuses an untrained one's noise."""
    import torch
    import transformers

    names = ["background", "skin", "l_brow", "l_eye", "nose", "u_lip", "mouth", "hair"]
    torch.manual_seed(0)
    model = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(id2label=dict(enumerate(names))))
    processor = transformers.SegformerImageProcessor(size={"height": 128, "width": 128})
    if steps:
        _train_on_cartoons(model, processor, steps)
    else:  # so that its output varies from pixel to pixel
        torch.nn.init.normal_(model.decode_head.classifier.weight, std=100)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def _train_on_cartoons(model, processor, steps):
    import torch
    from torch.nn import functional

    faces = [cartoons.sample(face) for face in range(100)]
    labels = [face.masks.argmax(2).astype("uint8") for face in faces]
    inputs = processor([face.photo.copy() for face in faces], labels, return_tensors="pt")
    rarity = (inputs["labels"].flatten().bincount() + 1000.0) ** -0.25  # or the small features are never learnt
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for batch in torch.randint(len(faces), (steps, 4)):
        logits = functional.interpolate(model(inputs["pixel_values"][batch]).logits, scale_factor=4, mode="bilinear")
        optimizer.zero_grad()
        functional.cross_entropy(logits, inputs["labels"][batch], rarity).backward()
        optimizer.step()
        schedule.step()


def row(what, baseline, ours, target=None, unit="s"):
    """Less is better in both figures."""
    ratio = baseline / ours
    goal = "" if target is None else f"{target:g}x" + (", **missed**" if ratio < target else "")
    print(f"| {what} | {_figure(baseline)} {unit} | {_figure(ours)} {unit} | {_figure(ratio)}x | {goal} |", flush=True)


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
