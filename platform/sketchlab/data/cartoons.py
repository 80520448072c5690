"""The built-in data set: seeded cartoon faces, with pencil sketches and exact masks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from sketchlab.data.components import BACKGROUND, COMPONENTS, HAIR, from_labels
from sketchlab.data.samples import Sample
from sketchlab.images import GREY_WEIGHTS, Pixels, rounded

Colour = tuple[float, float, float]
Points = NDArray[np.float64]  # (N, 2): x and y

TRAIN_PAIRS, TEST_PAIRS = 48, 16
_SEED = 2009

HAIR_STYLES = ("short", "short", "bob", "long", "bun", "curly")
_SKINS = ((250, 214, 188), (234, 188, 150), (208, 156, 116), (170, 118, 82), (128, 86, 62))
_HAIRS = ((32, 26, 26), (66, 42, 30), (112, 72, 40), (158, 72, 36), (204, 166, 92), (158, 158, 164))
_IRISES = ((62, 40, 26), (98, 66, 34), (58, 104, 146), (66, 112, 76))

PAPER, INK = 255, 25
_ANGLES = np.linspace(0, 2 * np.pi, 73)
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)  # y points down, so the lower half comes first
_DARK = (30, 24, 26)
_EYE_LEVEL, _MOUTH_LEVEL = -0.08, 0.6

HEIGHT, WIDTH = 250, 200
_OVERSAMPLE = 2  # Pillow does not antialias polygons
_CANVAS = WIDTH * _OVERSAMPLE, HEIGHT * _OVERSAMPLE
_STROKE = 3 * _OVERSAMPLE  # a line is still most of a pixel wide when the image is shrunk to a quarter
_HATCHES_PER_TURN = 30
_Y, _X = np.indices((HEIGHT, WIDTH), np.float32)


class CartoonFace:
    """A random face. Lengths are in head units: it spans -1 to 1 from side to side, and from crown to chin."""

    def __init__(self, rng: np.random.Generator) -> None:
        between = rng.uniform

        def any_colour(low: float, high: float) -> Colour:
            return between(low, high), between(low, high), between(low, high)

        def near_one_of(colours: Sequence[Colour]) -> Colour:
            red, green, blue = rng.choice(np.array(colours)) * between(0.92, 1.02) + between(-5, 5, 3)
            return red, green, blue

        self.centre = between(90, 110), between(116, 134)  # pixels, x and y
        self.radii = between(52, 64), between(70, 82)  # pixels to a head unit, x and y
        self.tilt = between(-0.16, 0.16)  # radians
        self.turn = between(-0.13, 0.13)  # how far the features sit to one side
        self.jaw = between(0, 0.26)  # 0 is round; more is pointed
        self.hair_style = HAIR_STYLES[rng.integers(len(HAIR_STYLES))]
        self.hair_volume = between(1.1, 1.26)
        self.hairline = between(-0.76, -0.56)
        self.parting = between(-0.5, 0.5)
        self.eye_spacing = between(0.36, 0.45)
        self.eye_width = between(0.18, 0.24)
        self.eye_opening = between(0.06, 0.11)
        self.gaze = between(-0.06, 0.06)
        self.brow_slant = between(-0.04, 0.05)
        self.brow_weight = between(0.03, 0.05)
        self.nose_width = between(0.14, 0.23)
        self.nose_length = between(0.28, 0.36)
        self.mouth_width = between(0.27, 0.42)
        self.mouth_opening = between(0.015, 0.075)
        self.smile = between(-0.04, 0.1)
        self.glasses = rng.random() < 0.3
        self.skin = near_one_of(_SKINS)
        self.hair = near_one_of(_HAIRS)
        self.iris = near_one_of(_IRISES)
        self.shirt = any_colour(30, 220)
        self.wall = any_colour(70, 210)
        # Discs on the wall: x, y, radius and colour.
        self.clutter = [
            (between(0, 200), between(0, 250), between(20, 70), any_colour(60, 220)) for _ in range(rng.integers(5))
        ]
        self.light = between(-1, 1)  # below 0 from the left, above 0 from the right
        self.exposure = between(0.82, 1.05)
        self.noise = between(2, 7)  # grey levels


@dataclass(frozen=True)
class Shape:
    points: Points  # in head units, until `shapes_of` turns them into pixels
    component: str | None  # None leaves the masks beneath as they are
    colour: Colour | None  # in the photo; None is a dark line without a fill
    tone: int = PAPER  # in the sketch
    outlined: bool = True  # in the sketch

    def path(self) -> list[float]:
        return list((self.points * _OVERSAMPLE).flat)


def sample(number: int) -> Sample:
    rng = np.random.default_rng([_SEED, number])
    face = CartoonFace(rng)
    shapes = shapes_of(face)
    labels = draw_labels(shapes)
    photo, sketch = draw_photo(face, shapes, labels, rng), draw_sketch(face, shapes, labels)
    return Sample(f"face-{number:02}", "train" if number < TRAIN_PAIRS else "test", photo, sketch, from_labels(labels))


def shapes_of(face: CartoonFace) -> list[Shape]:
    """The face as polygons from back to front, in pixels. The photo, sketch and masks are all drawn from them."""
    shapes = [*_back_hair(face), *_body(face), *_head(face), *_eyes(face), *_nose(face), *_mouth(face), _fringe(face)]
    if face.glasses:
        shapes += _glasses(face)
    return [replace(shape, points=to_pixels(face, shape.points)) for shape in shapes]


def to_pixels(face: CartoonFace, points: Points) -> Points:
    cos, sin = np.cos(face.tilt), np.sin(face.tilt)
    placed: Points = (points * face.radii) @ np.array([[cos, sin], [-sin, cos]]) + face.centre
    return placed


def _oval(x: float, y: float, width: float, height: float, bend: float = 0, slant: float = 0) -> Points:
    """`bend` lifts both ends, and `slant` lowers the right one."""
    return np.stack([x + width * _COS, y + height * _SIN - bend * _COS**2 + slant * _COS], axis=1)


def _shade(colour: Colour, red: float, green: float, blue: float) -> Colour:
    return colour[0] * red, colour[1] * green, colour[2] * blue


def _back_hair(face: CartoonFace) -> list[Shape]:
    length = {"bob": 0.85, "long": 1.5}.get(face.hair_style, 0.3)
    curls = 1.06 + 0.06 * np.cos(12 * _ANGLES) if face.hair_style == "curly" else 1
    x = face.hair_volume * np.sign(_COS) * np.abs(_COS) ** np.where(_SIN > 0, 0.45, 0.85)
    y = _SIN * np.where(_SIN > 0, length + 0.2, face.hair_volume - 0.15)
    hair = Shape(np.stack([x * curls, y * curls - 0.2], axis=1), "hair", face.hair)
    if face.hair_style == "bun":
        return [Shape(_oval(face.parting, -1.2, 0.42, 0.28), "hair", face.hair), hair]
    return [hair]


def _body(face: CartoonFace) -> list[Shape]:
    return [
        Shape(_oval(0, 2.1, 1.75, 1.0), "background", face.shirt, tone=232),
        Shape(_oval(0, 0.9, 0.44, 0.52), "skin", _shade(face.skin, 0.84, 0.8, 0.8), tone=222),
    ]


def _head(face: CartoonFace) -> list[Shape]:
    ears = [Shape(_oval(side - face.turn / 3, 0.05, 0.14, 0.19), "skin", face.skin) for side in (-1, 1)]
    outline = np.stack([_COS * (1 - face.jaw * _SIN.clip(0) ** 2), _SIN], axis=1)
    return [*(ears if face.hair_style in ("short", "bun") else []), Shape(outline, "skin", face.skin)]


def _eyes(face: CartoonFace) -> list[Shape]:
    shapes = []
    for side in (-1, 1):
        x = face.turn + side * face.eye_spacing
        iris = face.eye_opening * face.radii[1] / face.radii[0], face.eye_opening
        brow = _oval(x, _EYE_LEVEL - 0.25, face.eye_width + 0.04, face.brow_weight, -0.04, side * face.brow_slant)
        shapes += [
            Shape(brow, "brows", _shade(face.hair, 0.6, 0.6, 0.6), tone=50, outlined=False),
            Shape(_oval(x, _EYE_LEVEL, face.eye_width, face.eye_opening), "eyes", (242, 240, 234)),
            Shape(_oval(x + face.gaze, _EYE_LEVEL, *iris), "eyes", face.iris, tone=70, outlined=False),
            Shape(_oval(x + face.gaze, _EYE_LEVEL, iris[0] / 2, iris[1] / 2), "eyes", _DARK, INK, outlined=False),
        ]
    return shapes


def _nose(face: CartoonFace) -> list[Shape]:
    x, tip, width = 1.4 * face.turn, face.nose_length, face.nose_width
    bridge = np.array([[face.turn - 0.05, -0.08], [face.turn + 0.05, -0.08], [x + width, tip], [x - width, tip]])
    return [
        Shape(bridge, "nose", _shade(face.skin, 0.93, 0.88, 0.86), tone=228, outlined=False),
        Shape(_oval(x, tip + 0.025, width, 0.035, 0.04), "nose", _shade(face.skin, 0.66, 0.56, 0.54), 60, False),
    ]


def _mouth(face: CartoonFace) -> list[Shape]:
    x, y, width, opening = face.turn, _MOUTH_LEVEL + face.smile / 3, face.mouth_width, face.mouth_opening
    return [
        Shape(_oval(x, y, width, opening + 0.075, face.smile), "lips", _shade(face.skin, 0.86, 0.52, 0.58), tone=190),
        Shape(_oval(x, y, width * 0.85, opening, face.smile * 0.72), "inner mouth", (66, 20, 26), INK, outlined=False),
    ]


def _fringe(face: CartoonFace) -> Shape:
    """From temple to temple over the crown, and back along a hairline that peaks at the parting."""
    crown = _oval(0, -0.2, 1.04, 0.88)[len(_ANGLES) // 2 :]
    sweep = np.linspace(1, -1, 25)
    x = face.parting + sweep * (1.04 - np.sign(sweep) * face.parting)
    y = face.hairline + (-0.2 - face.hairline) * (0.35 * np.abs(sweep) + 0.65 * sweep**6)
    return Shape(np.concatenate([crown, np.stack([x, y], axis=1)]), "hair", face.hair, outlined=False)


def _glasses(face: CartoonFace) -> list[Shape]:
    radius = face.eye_spacing - 0.07
    lenses = [_oval(face.turn + side * face.eye_spacing, _EYE_LEVEL + 0.02, radius, 0.19) for side in (-1, 1)]
    rim = face.eye_spacing + radius
    bars = [(face.turn - 0.07, face.turn + 0.07), (-1, face.turn - rim), (face.turn + rim, 1)]
    wires = [np.array([[start, _EYE_LEVEL], [end, _EYE_LEVEL]]) for start, end in bars]
    return [Shape(points, None, None) for points in lenses + wires]


def draw_labels(shapes: Sequence[Shape]) -> NDArray[np.uint8]:
    image = Image.new("L", _CANVAS)
    pen = ImageDraw.Draw(image)
    for shape in shapes:
        if shape.component:
            pen.polygon(shape.path(), COMPONENTS.index(shape.component))
    return np.asarray(image)[::_OVERSAMPLE, ::_OVERSAMPLE]


def draw_photo(
    face: CartoonFace, shapes: Sequence[Shape], labels: NDArray[np.uint8], rng: np.random.Generator
) -> Pixels:
    image = Image.new("RGB", _CANVAS, _fill(face.wall))
    pen = ImageDraw.Draw(image)
    for x, y, radius, colour in face.clutter:
        pen.circle((x * _OVERSAMPLE, y * _OVERSAMPLE), radius * _OVERSAMPLE, _fill(colour))
    for shape in shapes:
        if shape.colour:
            pen.polygon(shape.path(), _fill(shape.colour))
        else:
            pen.line(shape.path(), (INK, INK, INK), _STROKE)
    light = face.exposure * (1 - 0.2 * _shadow(face))
    sheen = 9 * _strands(face) * (labels == HAIR)
    noise = face.noise * rng.standard_normal((HEIGHT, WIDTH, 3), np.float32)
    return rounded(np.asarray(image.reduce(_OVERSAMPLE)) * light[..., None] + sheen[..., None] + noise)


def draw_sketch(face: CartoonFace, shapes: Sequence[Shape], labels: NDArray[np.uint8]) -> Pixels:
    """Takes no random numbers: hatching follows the photo's strands of hair, and shading its light."""
    image = Image.new("L", _CANVAS, PAPER)
    pen = ImageDraw.Draw(image)
    for shape in shapes:
        if shape.colour:
            pen.polygon(shape.path(), shape.tone)
        if shape.outlined:
            pen.line(shape.path(), INK, _STROKE)
    lines = np.asarray(image.reduce(_OVERSAMPLE))
    hair_tone = 85 + 0.6 * float(GREY_WEIGHTS @ face.hair)
    hatching = hair_tone + 65 * (2 * _strands(face)).clip(-1, 1)
    shaded = lines * (1 - 0.2 * _shadow(face).clip(0) * (labels != BACKGROUND))
    return rounded(np.where(labels == HAIR, np.minimum(lines, hatching), shaded)[..., None])


def _shadow(face: CartoonFace) -> NDArray[np.floating]:
    """From -1 on the lit side of the head to 1 on the other."""
    return np.clip(face.light * (face.centre[0] - _X) / face.radii[0], -1, 1)


def _strands(face: CartoonFace) -> NDArray[np.floating]:
    """A wave from -1 to 1 whose crests fan out from above the parting."""
    x, y = to_pixels(face, np.array([[face.parting, -1.7]]))[0].tolist()
    wave: NDArray[np.floating] = np.sin(_HATCHES_PER_TURN * np.arctan2(_X - x, _Y - y) + (_X - x) / 4)
    return wave


def _fill(colour: Colour) -> tuple[int, ...]:
    return tuple(min(255, round(channel)) for channel in colour)
