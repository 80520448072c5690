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
NEAR_SCALE = 1.2  # a candidate whose sides are within this factor of its reference's may be cut or padded, not scaled
FLAT = 4  # the levels by which a bar may vary


class Fitter:
    """Takes the padding off candidates. With no `fit`, it finds one for each size of candidate, or refuses."""

    def __init__(self, files: Files, fit: str | None) -> None:
        self._files, self._fit = files, fit
        self.found: dict[tuple[Size, bool], str] = {}  # by size, and whether it has the reference's proportions

    def unpadded(self, candidate: Pixels, reference: Size) -> Pixels:
        size = size_of(candidate)
        if not self._fit and size == reference:
            return candidate
        if not self._fit and not self.found:
            self.found = _find_fits(self._files)
        return candidate[_window(reference, size, self._fit or self.found[size, _are_proportional(size, reference)])]


def _are_proportional(first: Size, second: Size) -> bool:
    """Whether two sizes have the same proportions, allowing for the rounding of each side."""
    (height, width), (full_height, full_width) = sorted((first, second))
    return abs(height * full_width - width * full_height) <= (full_height + full_width) / 2


def _window(original: Size, size: Size, fit: str) -> tuple[slice, slice]:
    if fit == "letterbox":
        return middle(scaled_to_fit(original, size), size)
    return window(original, size, "pad" if fit == "pad" else "resize")


def _find_fits(files: Files) -> dict[tuple[Size, bool], str]:
    by_size = defaultdict(list)
    for pair in files:
        reference, candidate = (open_image(path).size[::-1] for path in pair)
        if reference != candidate:
            by_size[candidate, _are_proportional(reference, candidate)].append(pair)
    return {key: _find_fit(pairs, is_proportional=key[1]) for key, pairs in by_size.items()}


def _find_fit(files: Files, is_proportional: bool) -> str:
    pairs = [(grey(read_picture(reference)), grey(read_picture(candidate))) for reference, candidate in _sample(files)]
    agreement = _agreement(pairs)
    # Padded and letterboxed differ by a few pixels. Plain margins tell them apart more surely than the content does.
    fits = ("pad",) if is_proportional else ("pad", "letterbox")
    margins = {fit: [len(_margin_greys(*pair, fit)) for pair in pairs] for fit in fits}
    plain = [fit for fit in fits if max(margins[fit]) == 1]
    padded = plain[0] if plain else max(fits, key=agreement.__getitem__)
    possible = [fit for fit in ("resize", padded) if fmean(_leaves_bar(*pair, fit) for pair in pairs) < 0.5]
    best, second, _ = sorted(("resize", padded, "other"), key=lambda fit: -agreement[fit])
    if best in possible and agreement[best] >= max(MIN_CORRELATION, agreement[second] + MIN_LEAD):
        return best

    # The content shows no fit clearly. One is still taken if bars or sizes speak for it, and the content not against.
    scales = np.log([np.divide(size_of(full), size_of(drawn)) for full, drawn in pairs])
    is_near, is_slight = np.abs(scales).max() < np.log(NEAR_SCALE), np.ptp(scales, 1).max() < np.log(SLIGHT_STRETCH)
    is_scaled = is_proportional and not plain if is_near else is_slight
    likely = "resize" if "resize" in possible and is_scaled else padded if possible == plain[:1] else None
    if likely in possible and agreement[best] < max(0, agreement[likely]) + (MIN_LEAD if is_near else MIN_CORRELATION):
        return likely

    (reference, candidate), sizes = files[0], [f"{image.shape[0]}x{image.shape[1]}" for image in pairs[0]]
    others = f" The same holds for {some([path.name for _, path in files[1:]])}." if files[1:] else ""
    raise UserError(
        f"{candidate} is {sizes[1]} and its reference {reference} is {sizes[0]} (height x width), and their content "
        f"does not show whether it was stretched or padded.{others} Say which with --fit: resize (stretched), pad "
        "(centred at its own scale) or letterbox (scaled to fit). If it was cropped, crop the reference alike. "
        "If it was padded in another way, such as off centre, cut the padding off."
    )


def _agreement(pairs: Sequence[tuple[Pixels, Pixels]]) -> dict[str, float]:
    """How well the candidates' outlines lie on their references', under each fit."""
    by_fit = {
        fit: fmean(_correlation(full, drawn[_window(size_of(full), size_of(drawn), fit)]) for full, drawn in pairs)
        for fit in ("resize", "pad", "letterbox")
    }
    # These cannot be scored. They are tried so as not to be taken for one of the fits.
    others = zip(*(_cropped_or_in_a_corner(*pair) for pair in pairs), strict=True)
    return by_fit | {"other": max(map(fmean, others))}


def _cropped_or_in_a_corner(full: Pixels, drawn: Pixels) -> tuple[float, float, float]:
    """The correlations if `drawn` was scaled and cropped, cropped at the centre, or aligned at the top left."""
    shared = min(full.shape[0], drawn.shape[0]), min(full.shape[1], drawn.shape[1])
    scaled = full[_window(size_of(drawn), size_of(full), "letterbox")]
    return (
        0 if _are_proportional(size_of(full), size_of(drawn)) else _correlation(scaled, drawn),
        0 if shared == size_of(full) else _correlation(*(one[middle(shared, size_of(one))] for one in (full, drawn))),
        _correlation(*(one[: shared[0], : shared[1]] for one in (full, drawn))),
    )


def _leaves_bar(reference: Pixels, candidate: Pixels, fit: str) -> bool:
    """Whether the fit leaves, along some side, a flat strip with a straight edge that the reference does not have."""
    inside = candidate[_window(size_of(reference), size_of(candidate), fit)]
    for turns in range(4):
        drawn, full = (np.rot90(one[..., 0], turns).astype(int) for one in (inside, resize(reference, size_of(inside))))
        level = np.median(drawn[0])
        differing = (np.abs(drawn - level) > FLAT).mean(1)
        depth = np.argmax(differing > 0)
        if depth and differing[depth : depth + 2].max() > 0.9 and abs(np.median(full[:depth]) - level) > 4 * FLAT:
            return True
    return False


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
        "FID and LPIPS see sketches in grey and photos in colour, so say which the references are: "
        "--direction photo-to-sketch for sketches, or --direction sketch-to-photo for photos."
    )


def _sample(files: Files) -> Files:
    return files[:: -(-len(files) // SAMPLES)]
