import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms

from data import scenes
from sketchlab.data import cartoons
from sketchlab.data.dataset import prepare
from sketchlab.errors import UserError
from sketchlab.images import read_picture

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


def scaled(white, dtype, black=0):
    levels = black + LEVELS / 255 * (white - black)
    return (levels if np.dtype(dtype).kind == "f" else levels.round()).astype(dtype)


def saver(levels, form="TIFF", **options):
    return lambda path: Image.fromarray(levels).save(path, form, **options)


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def deep_png(*planes, interlaced=False, bits=None):
    """16 bits in several channels or with an sBIT chunk, which Pillow cannot write."""
    header = struct.pack(
        ">IIBBBBB", *planes[0].shape[::-1], 16, {1: 0, 2: 4, 3: 2, 4: 6}[len(planes)], 0, 0, interlaced
    )
    levels = np.dstack(planes).astype(">u2")
    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    passes = [levels[top::down, left::across] for top, down, left, across in adam7] if interlaced else [levels]
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part)
    stated = chunk(b"sBIT", bytes([bits] * len(planes))) if bits else b""
    content = chunk(b"IHDR", header) + stated + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n" + content)


def plain_tiff(levels, bits, photometric=1, deflate=False):
    """One strip of unsigned samples, whatever Pillow would make of them."""
    strip = np.unpackbits(levels.astype(">u4").reshape(-1, 1).view(np.uint8), axis=1)[:, -bits:]
    strip = np.packbits(strip).tobytes() if bits == 12 else levels.astype(f"<u{bits // 8}").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: 10, 257: 12, 258: bits, 259: 8 if deflate else 1, 262: photometric, 273: 122}
    tags |= {277: levels.size // 120, 278: 12, 279: len(strip)}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return lambda path: path.write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + strip)


def pgm(white):
    return lambda path: path.write_bytes(f"P5 10 12 {white} ".encode() + scaled(white, ">u2").tobytes())


def with_more(form, other):
    return lambda path: CLEAN.save(path, form, save_all=True, append_images=[other], lossless=True)


TWELVE, SIXTEEN, OPAQUE = scaled(4095, np.uint16), scaled(65535, np.uint16), np.full(LEVELS.shape, 65535)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SAVERS = {
    "palette": with_palette,
    "opaque alpha": lambda path: CLEAN.convert("RGBA").save(path, "PNG"),
    "ink on nothing": lambda path: INK.save(path, "PNG"),
    "coloured ink on nothing": lambda path: INK.convert("RGBA").save(path, "WEBP", lossless=True),
    "cmyk": lambda path: CLEAN.convert("CMYK").save(path, "TIFF"),
    "16 bits": lambda path: Image.fromarray(LEVELS.astype(np.uint16) * 257).save(path, "PNG"),
    "floats": lambda path: Image.fromarray(LEVELS.astype(np.float32) / 255).save(path, "TIFF"),
    "exif": turned,
    **{f"{bits} bits in 16": saver(scaled(2**bits - 1, np.uint16), "PNG") for bits in (8, 12)},
    **{f"{bits} bits in 16": deep_png(scaled(2**bits - 1, np.uint16), bits=bits) for bits in (10, 14)},
    "14-bit colour": deep_png(*[scaled(16383, np.uint16)] * 3, bits=14),
    "12 bits widened to 16": deep_png(SIXTEEN, bits=12),
    "12 bits, packed": plain_tiff(TWELVE, 12),
    "8 bits in 32": saver(LEVELS.astype(np.int32)),
    "16 bits in 32": saver(SIXTEEN.astype(np.int32)),
    "32 bits": plain_tiff(scaled(2**32 - 1, np.uint32), 32),
    "white is zero": plain_tiff(65535 - SIXTEEN, 16, photometric=0),
    "white is zero in 8 bits": plain_tiff(255 - LEVELS, 8, photometric=0),
    "floats to 255": saver(scaled(255, np.float32)),
    "floats to 65535": saver(scaled(65535, np.float32)),
    "floats from -1": saver(scaled(1, np.float32, black=-1)),
    "pgm to 1000": pgm(1000),
    "pgm to 65535": pgm(65535),
    "16-bit colour": deep_png(*[SIXTEEN] * 3),
    "16-bit ink on nothing": deep_png(0 * SIXTEEN, 65535 - SIXTEEN),
    "12-bit colour": deep_png(*[TWELVE] * 3),
    "12-bit colour, interlaced": deep_png(*[TWELVE] * 3, interlaced=True),
    "12-bit colour, opaque": deep_png(*[TWELVE] * 3, OPAQUE),
    "12-bit grey, opaque": deep_png(TWELVE, OPAQUE),
    "12-bit ink on nothing": deep_png(0 * TWELVE, 4095 - TWELVE),
    "12-bit colour tiff": plain_tiff(np.dstack([TWELVE] * 3), 16, photometric=2),
    "12-bit colour tiff, deflated": plain_tiff(np.dstack([TWELVE] * 3), 16, photometric=2, deflate=True),
    "a thumbnail as well": with_more("TIFF", CLEAN.resize((5, 6))),
    "a page twice": with_more("TIFF", CLEAN),
    "srgb profile": lambda path: CLEAN.convert("RGB").save(path, "PNG", icc_profile=SRGB),
    "damaged profile": lambda path: CLEAN.save(path, "PNG", icc_profile=SRGB[:50]),
}


@pytest.mark.parametrize("form", SAVERS)
def test_an_image_trains_alike_however_it_was_saved(faces, form):
    for role in ("photos", "sketches"):
        SAVERS[form](faces / "train" / role / "anna.png")
    dataset = prepare(faces)
    assert_array_equal(dataset.photo(0), CLEAN.convert("RGB"))
    assert_array_equal(dataset.sketch(0)[..., 0], LEVELS)


def test_floats_that_overshoot_are_clipped(faces):
    levels = scaled(1, np.float32)
    levels[0, 0], levels[-1, -1] = -0.03, 1.04
    saver(levels)(faces / "train/sketches/anna.png")
    assert prepare(faces).sketch(0).ravel().tolist() == [*LEVELS.ravel()[:-1], 255]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_dark_picture_in_16_bits_stays_dark(tmp_path, channels):
    dark = (LEVELS // 5).astype(np.uint16) * 257
    (saver(dark, "PNG") if channels == 1 else deep_png(dark, dark, dark))(tmp_path / "dark.png")
    assert_array_equal(read_picture(tmp_path / "dark.png")[..., 0], LEVELS // 5)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("white", "where", "level"),
    [(4095, np.s_[0, 0], 65535), (4095, np.s_[0, 0], 30000), (4095, np.s_[:, :2], 65535), (4095, np.s_[-1], 4100)]
    + [(white, np.s_[-1], white) for white in (1023, 16383)],
    ids=["hot pixel", "warm pixel", "white border", "overshoot", "clipped at 10 bits", "clipped at 14 bits"],
)
def test_white_parts_of_a_scan_do_not_darken_the_rest(tmp_path, channels, white, where, level):
    levels, expected = np.tile(scaled(white, np.uint16), (3, 3)), np.tile(LEVELS, (3, 3))
    levels[where], expected[where] = level, 255
    deep_png(*[levels] * channels)(tmp_path / "scan.png")
    assert_array_equal(read_picture(tmp_path / "scan.png")[..., 0], expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_dim_photo_in_16_bits_stays_dim(tmp_path, channels):
    deep_png(*[SIXTEEN // 2 + 9] * channels)(tmp_path / "dim.png")
    assert_array_equal(read_picture(tmp_path / "dim.png")[..., 0], LEVELS // 2)


def test_a_dark_pgm_is_read_by_its_maxval(tmp_path):
    (tmp_path / "dark.pgm").write_bytes(b"P5 10 12 4095 " + (LEVELS // 4 * (4095 / 255)).astype(">u2").tobytes())
    assert_array_equal(read_picture(tmp_path / "dark.pgm")[..., 0], LEVELS // 4)


def test_a_transparent_level_of_16_bits_is_paper(tmp_path):
    saver(SIXTEEN, "PNG", transparency=0)(tmp_path / "keyed.png")
    assert read_picture(tmp_path / "keyed.png").ravel().tolist() == [255, *LEVELS.ravel()[1:]]


def test_a_profile_that_changes_the_tones_is_applied(tmp_path):
    curve = SRGB.index(b"para") + 12
    linear = SRGB[:curve] + struct.pack(">5i", 65536, 65536, 0, 65536, 0) + SRGB[curve + 20 :]
    Image.new("RGBA", (4, 4), (55, 55, 55, 255)).save(tmp_path / "linear.png", icc_profile=linear)
    assert_array_equal(read_picture(tmp_path / "linear.png"), 128)  # 21.6% of the light is sRGB's mid-grey


UNCLEAR = {
    "12-bit ppm": (
        lambda path: path.write_bytes(b"P6 10 12 65535 " + TWELVE.repeat(3).astype(">u2").tobytes()),
        "12 bits",
    ),
    "nan": (saver(np.where(LEVELS == 8, np.nan, LEVELS / 255).astype(np.float32)), "NaN"),
    "floats to 5": (saver(scaled(5, np.float32)), "from 0 to 4.66"),
    "standardised": (saver(scaled(2, np.float32, black=-2)), "from -2 to 1.73"),
    "signed": (saver(scaled(3000, np.int32, black=-1000)), "from -1000 to 2733"),
    "11 bits, or dark": (saver(scaled(2047, np.uint16), "PNG"), "from 0 to 1911"),
    "10 bits, or dark in 12": (saver(scaled(1023, np.uint16), "PNG"), "from 0 to 955"),
    "14 bits, or dark in 16": (saver(scaled(16383, np.uint16), "PNG"), "from 0 to 15291"),
    "14-bit colour, or dark": (deep_png(*[scaled(16383, np.uint16)] * 3), "from 0 to 15291"),
    "dark, widened from 14 bits": (deep_png(TWELVE * 4, bits=14), "from 0 to 15288"),
    "12 bits, or ink on paper": (saver(np.where(LEVELS < 40, 4000 - TWELVE, 65535), "PNG"), "to 65535"),
    "light in -1 to 1": (saver(scaled(1, np.float32, black=-0.2)), "from -0.2 to 0.92"),
    "percent": (saver(scaled(100, np.float32)), "from 0 to 93.3"),
    **{
        f"{form} frames": (with_more(form, CLEAN.rotate(180)), "several pages or frames")
        for form in ("GIF", "PNG", "TIFF", "WEBP")
    },
}


@pytest.mark.parametrize("form", UNCLEAR)
def test_a_file_with_no_one_meaning_is_refused(faces, form):
    save, cause = UNCLEAR[form]
    save(faces / "train/sketches/anna.png")
    with pytest.raises(UserError, match=rf"anna\.png holds .*{cause}.* Save "):
        prepare(faces)


def test_a_phones_jpeg_with_a_depth_map_is_its_first_picture(tmp_path):
    with_more("MPO", CLEAN.rotate(180))(tmp_path / "phone.jpg")
    assert np.abs(read_picture(tmp_path / "phone.jpg")[..., 0].astype(int) - LEVELS).max() < 8


def move_pair(faces, suffix, save):
    for role in ("photos", "sketches"):
        (faces / "train" / role / "anna.png").unlink()
        save(faces / "train" / role / f"anna{suffix}")


@pytest.mark.parametrize("suffix", [".avif", ".jp2", ".pcx", ".pnm", ".qoi", ".sgi", ".TGA"])
def test_a_pair_in_a_rarer_format_is_read(faces, suffix):
    move_pair(faces, suffix, lambda path: CLEAN.convert("RGB").save(path, quality=100))
    dataset = prepare(faces, masks=False)
    assert dataset.names[0] == "anna"
    assert np.abs(dataset.sketch(0)[..., 0].astype(int) - LEVELS).max() <= (suffix == ".avif")


@pytest.mark.parametrize("suffix", [".HEIC", ".jxl", ".psd", ".avif", ".dng"])
def test_a_pair_that_cannot_be_read_is_named(faces, suffix):
    heic = b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic"
    # A raw file opens as a TIFF, and gives its thumbnail.
    move_pair(faces, suffix, saver(LEVELS) if suffix == ".dng" else lambda path: path.write_bytes(heic))
    with pytest.raises(UserError, match=rf"anna\{suffix} .*cannot be read"):
        prepare(faces, masks=False)


def test_an_original_beside_its_converted_copy_is_no_problem(faces):
    names = prepare(faces).names
    for twin in ("photos/anna.HEIC", "photos/ben.cr2", "photos/cleo.avif", "sketches/anna.psd", "masks/anna.xcf"):
        (faces / "train" / twin).write_bytes(b"original")
    assert prepare(faces).names == names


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
    header = chunk(b"IHDR", struct.pack(">II", side, side) + content[24:29])
    (tmp_path / "huge.png").write_bytes(content[:8] + header + content[33:])
    with pytest.raises(UserError, match="more than 64,000,000 pixels"):
        read_picture(tmp_path / "huge.png")


def test_a_training_image_saved_again_as_a_test_image_is_noted(tmp_path):
    anna, ben, cleo = map(cartoons.sample, range(3))
    for name, photo, sketch in [
        ("train/{}/anna.png", anna, anna),
        ("test/{}/ben.jpg", anna, ben),
        ("test/{}/cleo.webp", cleo, anna),
    ]:
        for role, pixels in [("photos", photo.photo), ("sketches", sketch.sketch)]:
            scenes.save(tmp_path / name.format(role), pixels, quality=60)
    photos, sketches = prepare(tmp_path).notes
    assert photos.endswith(": ben (as anna).")
    assert sketches.endswith(": cleo (as anna).")
