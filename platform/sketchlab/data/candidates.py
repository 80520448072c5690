"""Works out for `score` what a study knows from its settings: how drawings were fitted, and their direction."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image

from sketchlab.data.canvas import middle, scaled_to_fit, window
from sketchlab.errors import UserError, some
from sketchlab.images import MIN_COLOUR, Pixels, Size, colourfulness, grey, open_image, read_picture, resize, size_of

Files = Sequence[tuple[Path, Path]]  # reference, candidate

# `draw` stores its model and its input in each PNG under these keys, since a separate list could go out of date.
MODEL_MARK, INPUT_MARK = "sketchlab model", "sketchlab input"

SAMPLES = 32  # at most this many pairs are looked at
COARSE = (48, 48)  # at this size a drawing shows its reference's outlines, but not its strokes or its noise
# On CUHK and FS2K, even untouched photos correlate by 0.5 or more under the right fit, and 0.2 more than under others.
MIN_CORRELATION, MIN_LEAD = 0.25, 0.1
SLIGHT_STRETCH = 1.1  # 250x200 drawn at 128x96 is stretched by 1.07, which is too little to detect


class Fitter:
    """Takes the padding off candidates. With no `fit`, it finds one for each size of candidate, or refuses."""

    def __init__(self, files: Files, fit: str | None) -> None:
        self._files, self._fit = files, fit
        self.found: dict[Size, str] = {}

    def unpadded(self, candidate: Pixels, reference: Size) -> Pixels:
        size = size_of(candidate)
        if not self._fit and _are_proportional(size, reference):
            return candidate
        if not self._fit and not self.found:
            self.found = _find_fits(self._files)
        return candidate[_window(reference, size, self._fit or self.found[size])]


def _are_proportional(first: Size, second: Size) -> bool:
    """Whether two sizes have the same proportions, allowing for the rounding of each side."""
    (height, width), (full_height, full_width) = sorted((first, second))
    return abs(height * full_width - width * full_height) <= (full_height + full_width) / 2


def _window(original: Size, size: Size, fit: str) -> tuple[slice, slice]:
    if fit == "letterbox":
        return middle(scaled_to_fit(original, size), size)
    return window(original, size, "pad" if fit == "pad" else "resize")


def _find_fits(files: Files) -> dict[Size, str]:
    by_size = defaultdict(list)
    for pair in files:
        reference, candidate = (open_image(path).size[::-1] for path in pair)
        if not _are_proportional(reference, candidate):
            by_size[candidate].append(pair)
    return {size: _find_fit(pairs) for size, pairs in by_size.items()}


def _find_fit(files: Files) -> str:
    pairs = [(grey(read_picture(reference)), grey(read_picture(candidate))) for reference, candidate in _sample(files)]
    agreement = _agreement(pairs)
    # Padded and letterboxed differ by a few pixels. Plain margins tell them apart more surely than the content does.
    plain = [fit for fit in ("pad", "letterbox") if all(len(_margin_greys(*pair, fit)) <= 1 for pair in pairs)]
    padded = plain[0] if plain else max(("pad", "letterbox"), key=agreement.__getitem__)
    best, second, _ = sorted(("resize", padded, "crop"), key=lambda fit: -agreement[fit])
    if best != "crop" and agreement[best] >= max(MIN_CORRELATION, agreement[second] + MIN_LEAD):
        return best

    stretch = max(abs(np.log(np.divide(*size_of(full)) / np.divide(*size_of(drawn)))) for full, drawn in pairs)
    has_bars = plain and all(_margin_greys(*pair, padded) - {255} for pair in pairs)  # white may be the paper
    likely = padded if has_bars else "resize"
    if stretch < np.log(SLIGHT_STRETCH) and agreement[best] < max(0, agreement[likely]) + MIN_CORRELATION:
        return likely

    (reference, candidate), sizes = files[0], [f"{image.shape[0]}x{image.shape[1]}" for image in pairs[0]]
    others = f" The same holds for {some([path.name for _, path in files[1:]])}." if files[1:] else ""
    raise UserError(
        f"{candidate} is {sizes[1]} and its reference {reference} is {sizes[0]} (height x width), and their content "
        f"does not show whether it was stretched or padded.{others} Say which with --fit: resize (stretched), pad "
        "(centred at its own scale) or letterbox (scaled to fit). If it was cropped, crop the reference alike."
    )


def _agreement(pairs: Sequence[tuple[Pixels, Pixels]]) -> dict[str, float]:
    """How well the candidates' outlines lie on their references', under each fit."""
    by_fit = {
        fit: fmean(_correlation(full, drawn[_window(size_of(full), size_of(drawn), fit)]) for full, drawn in pairs)
        for fit in ("resize", "pad", "letterbox")
    }
    # A crop lacks part of the reference, so it cannot be scored. It is tried so as not to be taken for a stretch.
    crops = (_correlation(full[_window(size_of(drawn), size_of(full), "letterbox")], drawn) for full, drawn in pairs)
    return by_fit | {"crop": fmean(crops)}


def _margin_greys(reference: Pixels, candidate: Pixels, fit: str) -> set[int]:
    outside = np.ones(size_of(candidate), bool)
    outside[_window(size_of(reference), size_of(candidate), fit)] = False
    return set(np.unique(candidate[outside]).tolist())


def _correlation(*images: Pixels) -> float:
    """The correlation between two grey images' coarse edge strengths, or 0 if one is blank."""
    coarse = (resize(image, COARSE, Image.Resampling.BILINEAR)[..., 0].astype(float) for image in images)
    edges = (np.hypot(*np.gradient(plane)).ravel() for plane in coarse)
    first, second = (strength - strength.mean() for strength in edges)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def are_photos(files: Files) -> bool:
    """Whether the references are photos. Tinted paper does not count as colour."""
    references, candidates = zip(*_sample(files), strict=True)
    drawn = [open_image(path) for path in candidates]
    if all(MODEL_MARK in image.info for image in drawn):
        return any(image.mode == "RGB" for image in drawn)
    coarse = (resize(read_picture(path), COARSE, Image.Resampling.BOX) for path in references)
    if np.median([colourfulness(pixels) for pixels in coarse]) < MIN_COLOUR:
        return False
    if any(np.ptp(read_picture(path), axis=2).any() for path in candidates):
        return True
    raise UserError(
        f"References such as {references[0]} are in colour, and candidates such as {candidates[0]} are grey. "
        "FID sees sketches in grey and photos in colour, so say which the references are: "
        "--direction photo-to-sketch for sketches, or --direction sketch-to-photo for photos."
    )


def _sample(files: Files) -> Files:
    return files[:: -(-len(files) // SAMPLES)]
