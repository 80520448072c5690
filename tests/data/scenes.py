"""A face of coloured discs at a known place, drawn from its geometry so that no resampling is shared with the code."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

EYE, OTHER_EYE, MOUTH = 75 + 125j, 125 + 125j, 100 + 180j
TARGETS = np.array([[75, 125], [125, 125], [100, 180]])


@dataclass(frozen=True)
class Pose:
    degrees: float = 0
    scale: float = 1
    shift: complex = 0
    size: tuple[int, int] = (300, 280)
    mouth: complex = MOUTH

    def place(self, point):
        centre = complex(self.size[1] / 2, self.size[0] / 2) + self.shift
        return centre + (point - (100 + 140j)) * self.scale * np.exp(1j * np.radians(self.degrees))

    def points(self):
        return np.array([[point.real, point.imag] for point in map(self.place, (EYE, OTHER_EYE, self.mouth))])

    def disc(self, centre, radius):
        y, x = np.ogrid[: self.size[0], : self.size[1]]
        return np.clip(radius * self.scale - abs(x + 1j * y - self.place(centre)) + 0.5, 0, 1)

    def picture(self):
        """One eye is red, the other green and the mouth blue, so a mirrored face shows."""
        discs = [self.disc(point, 7) for point in (EYE, OTHER_EYE, self.mouth)]
        return np.rint(255 * np.stack(discs, axis=2)).astype(np.uint8)

    def labels(self):
        labels = np.zeros(self.size, np.uint8)
        for label, centre, radius in [
            (1, 100 + 140j, 65),
            (3, EYE, 7),
            (3, OTHER_EYE, 7),
            (5, self.mouth, 10),
            (6, self.mouth, 4),
        ]:
            labels[self.disc(centre, radius) > 0.5] = label
        return labels


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.squeeze()).save(path, compress_level=1, **options)


def save_points(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, points)


def load(path):
    with Image.open(path) as image:
        return np.array(image)


def centroid(weights):
    y, x = np.indices(weights.shape)
    return np.array([np.average(x, weights=weights), np.average(y, weights=weights)])


def found_points(path):
    picture = load(path).astype(float)
    return np.array([centroid(picture[..., channel]) for channel in range(3)])


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
