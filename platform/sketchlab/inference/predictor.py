"""A trained generator that turns images of any size into drawings. Validation, tests and `draw` all use it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from sketchlab import hardware
from sketchlab.config.generators import build_generator, is_built_in
from sketchlab.config.resolve import COMMON_KEYS, resolve
from sketchlab.config.settings import DataSettings, Settings
from sketchlab.data.canvas import Proportions, place, place_masks, proportions_of, restore, window
from sketchlab.data.components import COMPONENTS, from_labels
from sketchlab.errors import UserError
from sketchlab.hardware import exact_inference, seeded
from sketchlab.images import Pixels, Size, grey, rgb, size_of
from sketchlab.record.run_files import GENERATOR, SETTINGS
from sketchlab.record.tensor_files import read_tensors, write_tensors
from sketchlab.storage import Folder
from sketchnets.stack import Stack

Bytes = NDArray[np.uint8]  # (B, H, W, C)


def upload(values: NDArray[np.generic], device: torch.device) -> Tensor:
    """Copies to a GPU from pinned memory, since any other copy makes the host wait for the GPU."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def image_tensor(pixels: Bytes, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """(B, C, H, W) in [-1, 1], channels-last"""
    return upload(pixels, device).permute(0, 3, 1, 2).to(dtype) / 127.5 - 1


def mask_tensor(weights: Bytes, data: DataSettings, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """(B, 8, H, W) in [0, 1], channels-last"""
    masks = upload(weights, device).to(dtype)
    total = masks.sum(3, keepdim=True)
    if data.masks == "hard":
        masks = F.one_hot(masks.argmax(3), masks.shape[3]).to(dtype) * (total > 0)
    else:
        # Rounding to bytes can leave a pixel's sum a little off 255. Such pixels are scaled to sum to exactly 1.
        masks = masks / torch.where(total >= 255 - masks.shape[3], total, 255)
    return masks.permute(0, 3, 1, 2)


PORTRAITS = (9 / 16, 1.0)  # the range of width / height that is assumed if a generator's file records none
PROBE_PIXELS, PROBE_LEVELS = 256, 2  # pixels that `_probe` keeps, and grey levels that may differ between processors


@dataclass(frozen=True)
class Predictor:
    settings: Settings
    generator: Stack
    epoch: int  # after which these weights were taken
    proportions: Proportions | None = None  # of its data set; an image outside this range is extended, not squashed

    @staticmethod
    def load(location: Folder | str | Path, device: str | None = None, name: str = GENERATOR) -> "Predictor":
        """From a study's `best/<base>` folder, or a run's."""
        folder = location if isinstance(location, Folder) else Folder.at(location)
        if not folder.has(name):
            raise UserError(f"{folder} holds no {name}. Name a study's best/<base> folder.")
        weights, note = read_tensors(folder, name)
        if "settings" not in note:
            raise UserError(f"{folder}/{name} is a checkpoint, not a generator. Name a study's best/<base> folder.")
        # Drawing needs no loss term or metric of the user's, so the code that they name is not imported.
        keys = {key: value for key, value in note["settings"].items() if key.startswith("model.") or key in COMMON_KEYS}
        settings = resolve(keys | {"loss.own": None})
        try:
            # With a probe to check the drawing, the code may have gained or lost layers that are switched off.
            generator = _build_with_weights(settings, weights, strict="probe" not in note)
        except RuntimeError:
            raise UserError(f"{settings.model.name} has other layers now than when {folder} was trained.") from None
        if "probe" in note and not np.allclose(_probe(settings, generator), note["probe"], rtol=0, atol=PROBE_LEVELS):
            raise UserError(
                f"{settings.model.name} draws differently now than when {folder} was trained, with the same weights. "
                "Go back to its code of that time, or train it again."
            )
        hardware.place(generator, hardware.choose_device(device), memory_format=generator.memory_format)
        height, width = settings.data.size
        narrowest, widest = note.get("proportions") or (PORTRAITS[0], max(PORTRAITS[1], width / height))
        return Predictor(settings, generator, note["epoch"], (narrowest, widest))

    def as_in_training(self) -> "Predictor":
        """A copy that never extends an image, so that a study's own pairs are fitted as they were in training."""
        return replace(self, proportions=None)

    def window(self, image: Pixels) -> tuple[slice, slice]:
        """The rows and columns of the generator's input that the image covers."""
        return window(size_of(image), self.settings.data.size, self.settings.data.fit, self.proportions)

    @property
    def device(self) -> torch.device:
        return next(self.generator.parameters()).device

    def draw(self, image: Pixels, masks: Pixels | None = None, size: Size | None = None) -> Pixels:
        """The drawing, at the image's own size unless another is named."""
        return restore(self.output(image, masks), size_of(image), self.settings.data.fit, size, self.proportions)

    def output(self, image: Pixels, masks: Pixels | None = None) -> Pixels:
        """The generator's whole output at the network's size, padding included.

        Images pass one at a time and in float32, since a batch or half precision would change a pixel here and there.
        """
        with exact_inference(self.device):
            drawing = self.generator.eval()(*self.inputs(image, masks))[-1][0]
            pixels = ((drawing.nan_to_num() + 1) * 127.5).round().clamp(0, 255).byte().permute(1, 2, 0)
        return np.asarray(pixels.cpu())

    def inputs(self, image: Pixels, masks: Pixels | None) -> tuple[Tensor, Tensor | None]:
        """What the generator is given for this image."""
        data, device = self.settings.data, self.device
        placed = place(rgb(image) if data.channels[0] == 3 else grey(image), data.size, data.fit, self.proportions)
        source = image_tensor(placed[None].copy(), device)
        if not self.generator.reads_masks:
            return source, None
        if masks is None or size_of(masks) != size_of(image):
            raise UserError(
                "This model needs each image's masks, at the image's size. Make them with `sketchlab masks`."
            )
        placed = place_masks(masks, data.size, data.fit, self.proportions)
        return source, mask_tensor(placed[None].copy(), data, device)


def save_generator(
    folder: Folder, settings: Settings, weights: dict[str, Tensor], epoch: int, sizes: Iterable[Size] = ()
) -> None:
    """`sizes` are those of the data set's pairs, and give the generator's `proportions`."""
    note: dict[str, Any] = {"settings": settings.dotted(), "epoch": epoch}
    if sizes := list(sizes):
        note["proportions"] = proportions_of(sizes)
    if not is_built_in(settings):
        note["probe"] = _probe(settings, _build_with_weights(settings, weights))
    write_generator(folder, weights, note)


def write_generator(folder: Folder, weights: dict[str, Tensor], note: dict[str, Any]) -> None:
    folder.write(SETTINGS, json.dumps(note["settings"], indent=2).encode())  # for people; the weights carry their own
    write_tensors(folder, GENERATOR, weights, note)


def _build_with_weights(settings: Settings, weights: dict[str, Tensor], strict: bool = True) -> Stack:
    with seeded(0):
        generator = build_generator(settings)
    generator.load_state_dict(weights, strict)
    return generator


def _probe(settings: Settings, generator: Stack) -> list[int]:
    """Some pixels of the drawing of a fixed pattern. Comparing them on loading detects a change in the user's code."""
    rows, columns = np.indices(settings.data.size)
    image = np.dstack([7 * rows, 11 * columns, rows * columns]).astype(np.uint8)
    with seeded(0):
        pixels = Predictor(settings, generator, 0).output(image, from_labels((rows + columns) // 4 % len(COMPONENTS)))
    return [int(level) for level in pixels.flat[np.linspace(0, pixels.size - 1, PROBE_PIXELS, dtype=int)]]
