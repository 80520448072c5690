import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sketchlab.data import cartoons
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError
from sketchlab.images import read_image, to_pillow

LEVELS = np.arange(120, dtype=np.uint8).reshape(12, 10) * 2
CLEAN = Image.fromarray(LEVELS)
INK = Image.merge("LA", [Image.new("L", CLEAN.size), Image.fromarray(255 - LEVELS)])


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(path, "PNG", exif=exif)


def with_palette(path):
    """The indices differ from the greys. Pillow's `quantize` would merge some of them."""
    image = Image.fromarray(119 - LEVELS // 2)
    image.putpalette(LEVELS.ravel()[::-1].repeat(3).tobytes())
    image.save(path, "PNG")


SAVERS = {
    "palette": with_palette,
    "opaque alpha": lambda path: CLEAN.convert("RGBA").save(path, "PNG"),
    "ink on nothing": lambda path: INK.save(path, "PNG"),
    "coloured ink on nothing": lambda path: INK.convert("RGBA").save(path, "WEBP", lossless=True),
    "cmyk": lambda path: CLEAN.convert("CMYK").save(path, "TIFF"),
    "16 bits": lambda path: Image.fromarray(LEVELS.astype(np.uint16) * 257).save(path, "PNG"),
    "floats": lambda path: Image.fromarray(LEVELS.astype(np.float32) / 255).save(path, "TIFF"),
    "exif": turned,
}


@pytest.mark.parametrize("form", SAVERS)
def test_an_image_trains_alike_however_it_was_saved(faces, form):
    for role in ("photos", "sketches"):
        SAVERS[form](faces / "train" / role / "anna.png")
    dataset = prepare(faces)
    assert_array_equal(dataset.photo(0), CLEAN.convert("RGB"))
    assert_array_equal(dataset.sketch(0)[..., 0], LEVELS)


def test_scoring_drops_alpha(tmp_path):
    INK.save(tmp_path / "ink.png")
    assert_allclose(read_image(tmp_path / "ink.png"), 0)


def test_a_mask_is_judged_by_its_content(faces):
    mask = (faces / "train/masks/anna.png").rename(faces / "train/masks/anna.JPG")
    assert_array_equal(prepare(faces).masks(0).argmax(2), Image.open(mask))
    Image.new("L", (10, 12)).save(mask.rename(mask.with_suffix(".png")), "JPEG")
    with pytest.raises(UserError, match="is a JPEG"):
        prepare(faces)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [8001, 10_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    CLEAN.save(tmp_path / "huge.png")
    content = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "huge.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(UserError, match="more than 64,000,000 pixels"):
        read_image(tmp_path / "huge.png")


def test_a_training_image_saved_again_as_a_test_image_is_noted(tmp_path):
    anna, ben, cleo = map(cartoons.sample, range(3))
    for name, photo, sketch in [
        ("train/{}/anna.png", anna, anna),
        ("test/{}/ben.jpg", anna, ben),
        ("test/{}/cleo.webp", cleo, anna),
    ]:
        for role, pixels in [("photos", photo.photo), ("sketches", sketch.sketch)]:
            (tmp_path / name.format(role)).parent.mkdir(parents=True, exist_ok=True)
            to_pillow(pixels).save(tmp_path / name.format(role), quality=60)
    photos, sketches = prepare(tmp_path).notes
    assert photos.endswith(": ben (as anna).")
    assert sketches.endswith(": cleo (as anna).")
