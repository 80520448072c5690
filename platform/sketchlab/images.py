"""Images as 8-bit arrays of shape (height, width, channels), with 1 channel or 3."""

import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFile, ImageOps, ImageSequence
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, PLANAR_CONFIGURATION, SAMPLEFORMAT

from sketchlab.errors import UserError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # height, width


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


_USUAL = _suffixes("bmp gif jfif jpeg jpg pgm png ppm tif tiff webp")
_RARE = _suffixes("apng avif j2k jp2 jpe jpf jpx mpo pbm pcx pfm pnm qoi ras sgi tga")
# These cannot be read. They are listed so that such a file is refused with a message, instead of being skipped.
_UNREADABLE = _suffixes("dcm exr hdr heic heif hif jxl jxr kra psb psd svg xcf")
_CAMERA_RAW = _suffixes("arw cr2 cr3 crw dng nef nrw orf pef raf raw rw2 srw")
IMAGE_SUFFIXES = _USUAL | _RARE | _UNREADABLE | _CAMERA_RAW
MOST_PIXELS = 64_000_000
THUMBNAIL_SIDE = 16
MIN_COLOUR = 4.0  # `colourfulness` is at most 3 for CUFS's tinted sketches, and about 17 or more for most photos

# TGA has no signature, so it is tried last.
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "PCX", "QOI", "SGI", "SUN", "TGA")
_GREY_MODES = ("1", "L", "LA", "La")
_CONVERT = "Convert it to PNG or JPEG, or remove it."
_PROFILE_SHIFT = 8  # a colour profile is applied only if it moves mid-grey by more than this many levels
# Pillow keeps the high byte of 16-bit colour. Decoded in the other byte order, the file gives its low bytes.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

# The usual levels of white beyond 8 bits, each with the level that a picture must reach. Below that, it could as well
# be a bright picture of 10 or 14 bits as a dark one of 12 or 16.
_WHITES = {1: 0, 255: 128, 4095: 2048, 65535: 17408, 2**31 - 1: 2**30, 2**32 - 1: 2**31}
_NEAR_WHITE = 60160  # from here to 65535 lie hot pixels and added borders, whatever the picture's own range
_SAVE_AGAIN = "Save it with 8 bits a channel."

# MATLAB's weights, which the metrics' authors used. Pillow's own move a Scoot score by up to 0.002.
GREY_WEIGHTS = np.array([0.298936021293775, 0.587043074451121, 0.114020904255103])


def list_files(folder: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The folder's own files with these suffixes in any letter case, sorted, without hidden ones.

    A picture that also lies there in a more usual format is left out, as a raw file is beside its JPEG.
    """
    paths = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()
    ]
    best = {path.stem.casefold(): _rank(path) for path in sorted(paths, key=_rank, reverse=True)}
    return sorted(path for path in paths if _rank(path) == best[path.stem.casefold()])


def _rank(path: Path) -> int:
    suffix = path.suffix.lower()
    return 2 if suffix in _UNREADABLE or suffix in _CAMERA_RAW else 1 if suffix in _RARE else 0


def open_image(path: Path) -> Image.Image:
    """Decodes a file by its content, and turns it upright."""
    if path.suffix.lower() in _CAMERA_RAW:  # many are TIFFs, of which Pillow would decode the thumbnail
        raise UserError(f"{path} is a camera's raw file, which cannot be read. {_CONVERT}")
    with _opened(path) as image:
        # A phone's JPEG may carry a depth map or a second view, which nobody takes for the picture.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            _refuse_other_pictures(path)
        return _upright(image)


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    too_large = f"{path} has more than {MOST_PIXELS:,} pixels, the limit for one image. Shrink it, or remove it."
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_FORMATS) as image,
        ):
            if image.width * image.height > MOST_PIXELS:  # only the header has been read
                raise UserError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except (OSError, SyntaxError, ValueError, RuntimeError, EOFError, IndexError) as error:  # varies by decoder
        if path.suffix.lower() in _UNREADABLE:
            raise UserError(f"{path} cannot be read: {path.suffix} files are not supported. {_CONVERT}") from error
        raise UserError(f"{path} cannot be read as an image ({error}). Replace the file, or remove it.") from error


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _refuse_other_pictures(path: Path) -> None:
    """Refuses a file with several pages or frames. Thumbnails and repeats of the first frame are allowed."""
    with _opened(path) as image:
        first = image.convert("RGBA")
        for frame in ImageSequence.Iterator(image):
            is_thumbnail = frame.width * frame.height < first.width * first.height / 2
            if not is_thumbnail and (frame.size != first.size or frame.convert("RGBA").tobytes() != first.tobytes()):
                raise UserError(f"{path} holds several pages or frames. Save the one that you mean as its own file.")


def read_picture(path: Path) -> Pixels:
    """Reads a file as people see it. Transparency is laid on white, since the pixels under it are often black."""
    image = open_image(path)
    profile = image.info.get("icc_profile")
    image = _from_deep_grey(image, path) if image.mode.startswith(("I", "F")) else _from_deep_colour(image, path)
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    shown = (profile and _through_profile(image, profile)) or image
    if image.has_transparency_data:
        ink = image.convert("LA").convert("RGBA") if image.mode == "La" else image.convert("RGBA")
        if shown is not image:
            ink = Image.merge("RGBA", [*shown.split(), ink.getchannel("A")])
        shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), ink)
    return from_pillow(shown.convert(mode))


def _eight_bits(levels: NDArray[Any], span: tuple[int, int]) -> NDArray[np.uint8]:
    """`span` holds the levels of black and of white."""
    black, white = span
    return rounded((levels - black) * (255 / (white - black)))


def _find_span(levels: NDArray[Any], path: Path) -> tuple[int, int]:
    """The levels of black and of white: the narrowest usual range that holds nine tenths of the picture."""
    if not np.isfinite(levels).all():
        raise UserError(f"{path} holds NaN or infinite values, which are no grey. Fill them in. {_SAVE_AGAIN}")
    low, high, is_float = float(levels.min()), float(levels.max()), levels.dtype.kind == "f"
    slack = 1.25 if is_float else 1.05  # resampling and sharpening take levels beyond their range
    if is_float and -slack <= low <= -0.5 and high <= slack:  # as a generator gives them
        return -1, 1
    is_white = (levels >= _NEAR_WHITE) & (levels <= 65535)
    telling = levels[(levels != 0) & ~is_white]
    if not telling.size or (not is_float and low >= 0 and high <= 65535 and not (levels % 257).any()):  # 8 bits widened
        return 0, 65535
    bulk, bright = np.percentile(telling, (90, 99.9), method="lower")
    if stated := _stated_white(path, telling, bright):
        return 0, stated
    white = next((white for white in _WHITES if bulk <= white * slack), 1)
    could_be_paper = white < 65535 and is_white.mean() > 0.5
    # Floats well below 0 may be a light picture in -1..1.
    if _WHITES[white] <= bright <= white * slack and low >= -0.1 * white and not could_be_paper:
        return 0, white
    raise UserError(
        f"{path} holds values from {low:g} to {high:g}, which do not show what black and white are. {_SAVE_AGAIN}"
    )


def _stated_white(path: Path, levels: NDArray[Any], bright: float) -> int | None:
    """White, if a PGM's maxval or a PNG's sBIT gives it, or the picture is clipped at 10 or 14 bits."""
    with _opened(path) as image:
        decoder, _, offset, options = image.tile[0] if image.tile else ("", None, 0, None)
        if decoder.startswith("ppm") and options and options[-1] != 65535:
            return 65535  # Pillow has scaled it
        header = path.read_bytes()[:offset] if image.format == "PNG" else b""
    if found := re.search(rb"\0\0\0[\1-\4]sBIT([\x08-\x0f])", header):
        bits = ord(found[1])
        if bright < 2**bits and (levels % 2 ** (16 - bits) > 1).any():  # not widened to 16, as the standard would have
            return (1 << bits) - 1
    return int(bright) if bright in (1023, 16383) and (levels == bright).mean() > 0.01 else None


def _from_deep_grey(image: Image.Image, path: Path) -> Image.Image:
    """Converts grey of more than 8 bits. Pillow would clip it, and ignore WhiteIsZero and a transparent level."""
    levels: NDArray[Any] = np.asarray(image)
    tags = getattr(image, "tag_v2", {})
    if tags.get(BITSPERSAMPLE) == (32,) and tags.get(SAMPLEFORMAT, (1,)) == (1,):
        levels = levels.view(np.uint32)  # Pillow has only signed ones
    clear = levels == image.info.get("transparency", np.nan)
    span = (0, 4095) if tags.get(BITSPERSAMPLE) == (12,) else _find_span(np.where(clear, 0, levels), path)
    pixels = _eight_bits(levels, span)
    if tags.get(PHOTOMETRIC_INTERPRETATION) == 0:
        pixels = 255 - pixels
    pixels[clear] = 255
    return Image.fromarray(pixels)


def _from_deep_colour(image: Image.Image, path: Path) -> Image.Image:
    """Rescales 16-bit colour that uses 14 bits or fewer, which Pillow would read as almost black."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "PPM", "TIFF"):
        return image
    high = np.asarray(image)
    channels = 4 if image.mode == "RGBA" and high[..., 3].min() < 255 else 3
    counts = np.reshape(image.histogram(), (-1, 256))[:channels, : _NEAR_WHITE >> 8].sum(0)
    is_bright = counts[_WHITES[65535] >> 8 :].sum() >= counts.sum() / 10
    if is_bright or (low := _low_bytes(path)) is None:
        return image
    levels = (high.astype(np.uint16) << 8 | low)[..., :channels]
    span = _find_span(levels, path)
    return image if span == (0, 65535) else Image.fromarray(_eight_bits(levels, span))


def _low_bytes(path: Path) -> Pixels | None:
    """None unless the file has 16 bits a channel."""
    with _opened(path) as image:
        options: list[Any] = [(tile.args,) if isinstance(tile.args, str) else tile.args for tile in image.tile]
        raw_mode = options[0][0]
        if ";16" not in raw_mode and not (image.format == "PPM" and options[0][-1] == 65535):
            return None
        if image.format == "PPM" or getattr(image, "tag_v2", {}).get(PLANAR_CONFIGURATION) == 2:
            raise UserError(f"{path} holds 16-bit colour that is almost black, and may be 12 bits. Save it as a PNG.")
        # Grey with alpha has no other order, but its four bytes can be read as four channels.
        other = "RGBA" if raw_mode == "LA;16B" else raw_mode[:-1] + _OTHER_ORDER[raw_mode[-1]]
        image.tile = [tile._replace(args=(other, *own[1:])) for tile, own in zip(image.tile, options, strict=True)]
        low = np.asarray(_upright(image))
    return low[..., [1, 1, 1, 3]] if raw_mode == "LA;16B" else low


def _through_profile(image: Image.Image, profile: bytes) -> Image.Image | None:
    """The image in sRGB, if its profile changes the tones: printer's inks, linear light, ProPhoto.

    sRGB, Display P3 and Adobe RGB do not, and are read unchanged, as other training code reads them.
    """
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in _GREY_MODES else "RGB"
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # damaged, or left over from another mode: viewers ignore it too
        return None
    middle = np.asarray(transform.apply(Image.new("L", (1, 1), 128).convert(mode)), float)
    if mode != "CMYK" and np.abs(middle - 128).max() <= _PROFILE_SHIFT:
        return None
    return transform.apply(image.convert(mode))


def rounded(values: NDArray[np.floating]) -> Pixels:
    pixels: Pixels = np.rint(values).clip(0, 255).astype(np.uint8)
    return pixels


def from_pillow(image: Image.Image) -> Pixels:
    return np.atleast_3d(np.array(image))


def to_pillow(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[0], pixels.shape[1]


def size_text(of: Pixels | Size) -> str:
    return "x".join(map(str, of if isinstance(of, tuple) else size_of(of)))


def grey(pixels: Pixels) -> Pixels:
    if pixels.shape[2] == 1:
        return pixels
    weighted: NDArray[np.float64] = np.floor((pixels * GREY_WEIGHTS).sum(2, keepdims=True) + 0.5)
    return weighted.astype(np.uint8)


def rgb(pixels: Pixels) -> Pixels:
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def resize(pixels: Pixels, size: Size, method: Image.Resampling = Image.Resampling.BICUBIC) -> Pixels:
    return pixels if size_of(pixels) == size else from_pillow(to_pillow(pixels).resize(size[::-1], method))


def thumbnail(pixels: Pixels, margin: float = 0) -> NDArray[np.uint8]:
    """A small grey copy, without the share `margin` on every side."""
    image = to_pillow(pixels).convert("L")
    box = margin * image.width, margin * image.height, (1 - margin) * image.width, (1 - margin) * image.height
    return np.asarray(image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR, box))


def colourfulness(pixels: Pixels) -> float:
    """The variation in colour that brightness does not explain, in levels. Tinted paper and coloured ink give 0."""
    channels = pixels.reshape(-1, pixels.shape[2]).T.astype(np.float32)
    channels -= channels.mean(1, keepdims=True)
    levels = channels.mean(0)
    rest = channels - np.outer(channels @ levels / (levels @ levels + 1e-6), levels)
    return float(np.sqrt(np.square(rest).mean(1).max()))


def encode_png(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    to_pillow(pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
