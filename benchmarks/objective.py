"""What gain makes of a method's drawings, once they are spoilt in known ways.

python benchmarks/objective.py SKETCHES DRAWINGS PHOTOS
"""

import argparse
import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from sketchlab.images import Pixels, grey, list_files, read_picture, resize, size_of
from sketchlab.metrics import GAIN_PARTS, METRICS, gain
from sketchlab.metrics.scorer import Scorer, summarise

BLUR = 1.2  # pixels


def blurred(image, sigma=BLUR):
    return gaussian_filter(image.astype(float), (sigma, sigma, 0))


def noise(image, sigma=0.0):
    values = blurred(np.random.default_rng(int(image.sum())).normal(size=image.shape), sigma)
    return values / values.std()


def pattern(image, rule):
    """+1 where the rule holds for a pixel's row and column, and −1 elsewhere."""
    rows, columns, _ = np.indices(image.shape)
    return 2.0 * rule(rows, columns) - 1


def jpeg(image, quality):
    Image.fromarray(image[..., 0]).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))[..., None]


# What is added to a drawing, with a standard deviation of one grey level.
GRAINS = {
    "noise": noise,
    "coarse noise": lambda image: noise(image, 0.8),
    "checkerboard": lambda image: pattern(image, lambda y, x: (y + x) % 2),
    "2 x 2 checkerboard": lambda image: pattern(image, lambda y, x: (y // 2 + x // 2) % 2),
    "stripes": lambda image: pattern(image, lambda y, x: x % 2),
    "hatching": lambda image: pattern(image, lambda y, x: (y + x) // 2 % 2),
}


def artefacts(strengths: Sequence[int] = (2, 4, 8, 16)) -> dict[str, Callable[[Pixels], np.ndarray]]:
    ways = {}
    for name, grain in GRAINS.items():
        for level in strengths:
            ways[f"{name}, {level}"] = lambda x, grain=grain, level=level: x + level * grain(x)
            # A network's grain lies on its strokes, not on the white paper.
            ways[f"{name} on ink, {level}"] = lambda x, grain=grain, level=level: x + level * grain(x) * (x < 200)
    return ways | {
        "salt and pepper": lambda x: np.where(np.abs(noise(x)) > 2.8, 255 * (noise(x) > 0), x),
        "8 grey levels": lambda x: np.rint(x / 255 * 7) * 255 / 7,
        "dithered": lambda x: np.rint(x / 255 * 7 + 0.3 * noise(x)) * 255 / 7,
        "JPEG blocks": lambda x: jpeg(x, 15),
        "pixelated": lambda x: x[::2, ::2].repeat(2, 0).repeat(2, 1)[: len(x), : x.shape[1]],
        "halos": lambda x: x + 3 * (x - blurred(x, 3)),
    }


def as_pixels(image) -> Pixels:
    return np.rint(image).clip(0, 255).astype(np.uint8)


class Faces:
    """Some faces' references, and what the untouched photos score on them."""

    def __init__(self, sketches: Path, photos: Path, count: int, parts: Sequence[str] = GAIN_PARTS) -> None:
        self._step, self.parts = max(1, len(list_files(sketches)) // count), [METRICS[name] for name in parts]
        self._scorer = Scorer(dict.fromkeys(["scoot", "fsim", *parts]))
        self.references = [grey(read_picture(path)) for path in list_files(sketches)[:: self._step][:count]]
        self.untouched = self.scores(self.read(photos))

    def read(self, folder: Path) -> list[Pixels]:
        paths = list_files(folder)[:: self._step]
        return [
            resize(grey(read_picture(path)), size_of(full)) for path, full in zip(paths, self.references, strict=False)
        ]

    def scores(self, drawings) -> dict[str, float]:
        return summarise(self._scorer.measure(zip(self.references, map(as_pixels, drawings), strict=True)))

    def gain(self, drawings) -> float:
        return gain(self.scores(drawings), self.untouched, self.parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("sketches", "drawings", "photos"):
        parser.add_argument(name, type=Path, help="a folder, with the same file names as the others")
    parser.add_argument("--others", type=Path, nargs="*", default=[], help="further methods' drawings, to be ranked")
    parser.add_argument("--faces", type=int, default=8)
    parser.add_argument("--gain", default=",".join(GAIN_PARTS), help="its parts")
    arguments = parser.parse_args()

    faces = Faces(arguments.sketches, arguments.photos, arguments.faces, arguments.gain.split(","))
    sharp, sketches = faces.read(arguments.drawings), faces.references
    ranked = {folder.name: faces.read(folder) for folder in arguments.others}
    ranked["the next person's sketch"] = sketches[1:] + sketches[:1]
    ranked["the artist's sketch, moved by 3 pixels"] = [np.roll(sketch, 3, 1) for sketch in sketches]
    for name, drawings in ranked.items():
        print(f"{name}: {faces.gain(drawings):.3f}", flush=True)
    print("| drawings | sharp | blurred |\n|---|---|---|")
    for name, spoil in ({"as they are": lambda x: x} | artefacts()).items():
        gains = (faces.gain(map(spoil, each)) for each in (sharp, [as_pixels(blurred(x)) for x in sharp]))
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in gains)} |", flush=True)


if __name__ == "__main__":
    main()
