import zlib

import numpy as np
import pytest

from data.scenes import save
from sketchlab.data.dataset import prepare
from sketchlab.images import to_pillow


@pytest.fixture
def add_pairs():
    """Writes PNG pairs of noise into folder/photos, folder/sketches and folder/masks. A name fixes its pixels."""

    def add(folder, names, size=(12, 10), masks=False, folders=("photos", "sketches", "masks")):
        for name in names:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            images = [rng.integers(0, 256, (*size, 3)), rng.integers(0, 256, size), rng.integers(0, 8, size)]
            for role, pixels in zip(folders, images[: 3 if masks else 2], strict=False):
                save(folder / role / f"{name}.png", pixels.astype(np.uint8))
        return folder

    return add


@pytest.fixture
def add_cartoons():
    """Writes built-in faces into folder/photos and folder/sketches. `numbers` may map names to the faces' numbers."""
    faces = prepare(None)

    def add(folder, numbers, photo=None, sketch=None, suffix=".png"):
        for name, row in (numbers if isinstance(numbers, dict) else {f"p{n:02}": n for n in numbers}).items():
            for role, pixels, change in (("photos", faces.photo(row), photo), ("sketches", faces.sketch(row), sketch)):
                image = to_pillow(pixels).resize((80, 100))
                save(folder / role / f"{name}{suffix}", np.array(change(image) if change else image))
        return folder

    return add


@pytest.fixture
def faces(tmp_path, add_pairs, monkeypatch):
    """Three training pairs and two test pairs of another size, with masks, and an empty cache."""
    monkeypatch.setenv("SKETCHLAB_CACHE", str(tmp_path / "cache"))
    add_pairs(tmp_path / "faces/train", ["anna", "Ben", "cleo"], masks=True)
    add_pairs(tmp_path / "faces/test", ["dev", "eve"], size=(9, 14), masks=True)
    return tmp_path / "faces"
