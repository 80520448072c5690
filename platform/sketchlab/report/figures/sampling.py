"""The sampling points behind chosen pixels, in a deformable and a plain decoder: PANet's figure 8.

An output pixel is followed back through PANet's three perceiving layers, to the 9 x 9 x 9 places that it reads. Points
are (row, column), with pixel centres at whole numbers. Only the centres of the fixed convolutions between those layers
are followed, since their spread is the same for every pixel.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from sketchlab.data.canvas import Fit, Proportions, window
from sketchlab.errors import UserError
from sketchlab.images import Pixels, Size, size_of
from sketchlab.inference.predictor import Predictor
from sketchlab.report.figures.inputs import DoesNotApply, FigureInputs, ShownFace, TrainedRow
from sketchlab.report.figures.style import note, panels, show, wrapped
from sketchnets.layers import DeformableConv
from sketchnets.ops.deformable import TAPS, sample, tap_positions

SCALES = (4, 2, 1)  # canvas pixels to one of each perceiving layer's, in the order in which they run
# As shares of the height and width.
DEFAULT_PIXELS = {"face": (0.58, 0.5), "background": (0.14, 0.14)}
POINT_COLOUR, PIXEL_COLOUR = "#22e04a", "#1546ff"
CLOSE_UP_MARGIN = 1.2


@dataclass(frozen=True)
class Placement:
    """Where a photo lies on the network's canvas."""

    corner: Tensor
    stretch: Tensor

    @staticmethod
    def of(original: Size, canvas: Size, fit: Fit, proportions: Proportions | None = None) -> "Placement":
        sides = window(original, canvas, fit, proportions)
        corner, inner = [side.start for side in sides], [side.stop - side.start for side in sides]
        return Placement(torch.tensor(corner), torch.tensor(inner) / torch.tensor(original))

    def to_canvas(self, points: Tensor) -> Tensor:
        return _rescaled(points, self.stretch) + self.corner

    def to_photo(self, points: Tensor) -> Tensor:
        return _rescaled(points - self.corner, 1 / self.stretch)


def learned_offsets(predictor: Predictor, image: Pixels) -> list[Tensor]:
    """(1, 18, H, W) for each deformable layer of the last stage, in the order in which they run."""
    offsets: list[Tensor] = []

    def keep(layer: DeformableConv, inputs: tuple[Tensor, ...]) -> None:
        offsets.append(layer.offsets(inputs[0]).float().cpu())

    with ExitStack() as hooks:
        for layer in predictor.generator[-1].modules():
            if isinstance(layer, DeformableConv):
                hooks.enter_context(layer.register_forward_pre_hook(keep))
        predictor.draw(image)
    return offsets


def trace(offsets: Sequence[Tensor], pixel: Tensor) -> Tensor:
    """The (N, 2) points on the canvas behind one of its pixels: 729, less those that read only a layer's padding."""
    points = pixel.view(1, 2).float()
    for layer, scale in zip(reversed(offsets), reversed(SCALES), strict=True):
        # A 4x4 transposed convolution of stride 2 and padding 1 doubles a map about its outer edge, as a resize does.
        points = _rescaled(_taps(layer, _rescaled(points, 1 / scale)), scale)
    return points


def _taps(offsets: Tensor, points: Tensor) -> Tensor:
    """A point between pixels is a blend of its neighbours, and so reads at the same blend of their taps."""
    size = torch.tensor(offsets.shape[2:])
    nearest = torch.minimum(points.clamp(min=0), size - 1)
    positions = tap_positions(offsets).flatten(3).permute(0, 3, 1, 2)
    taps = (sample(positions, nearest[None]).view(-1, TAPS, 2) + (points - nearest)[:, None]).flatten(0, 1)
    return taps[((taps > -1) & (taps < size)).all(1)]


def _rescaled(points: Tensor, factor: Tensor | float) -> Tensor:
    return (points + 0.5) * factor - 0.5


def sampling(inputs: FigureInputs) -> Figure:
    deformable, plain = _counterparts(inputs.rows)
    face, predictor = inputs.faces[0], inputs.predictor(deformable)
    pixels, data = _pixels(face, inputs.options.pixels), predictor.settings.data
    placement = Placement.of(size_of(face.source), data.size, data.fit, predictor.proportions)
    learned = learned_offsets(predictor, face.source)
    clouds = [
        [placement.to_photo(trace(offsets, placement.to_canvas(pixel))) for pixel in pixels.values()]
        # A plain convolution is a deformable one without offsets.
        for offsets in (learned, list(map(torch.zeros_like, learned)))
    ]

    titles = [inputs.input_title, *(f"{name}, close up" for name in pixels), "drawing"]
    figure, lines = panels(titles, [face.source] * 2)
    for line, cloud, row, kind in zip(lines, clouds, (deformable, plain), ("deformable", "plain"), strict=True):
        line[0].set_ylabel(f"{kind} decoder" + (f"\n{wrapped(row.title)}" if row else ""))
        for panel in line[:-1]:
            show(panel, face.source)
            panel.autoscale(False)
        for index, pixel in enumerate(pixels.values()):
            _scatter(line[0], cloud[index], pixel, size=0.6)
            _scatter(line[index + 1], cloud[index], pixel, size=2.5)
            _zoom(line[index + 1], torch.cat([each[index] for each in clouds]), pixel, face)
        if row:
            show(line[-1], (predictor if row is deformable else inputs.predictor(row)).draw(face.source))
        else:
            line[-1].set_axis_off()
    note(
        figure,
        f"{face.name}. Green: the 9³ = 729 points that the decoder reads for the blue pixel. "
        "Some coincide, and those that read only padding are left out.",
    )
    return figure


def _counterparts(rows: Sequence[TrainedRow]) -> tuple[TrainedRow, TrainedRow | None]:
    """A deformable row and a plain one, as alike as the study has them."""
    deformable, plain = ([row for row in rows if row.settings.get("model.deformable") is on] for on in (True, False))
    if not deformable:
        raise DoesNotApply("it needs a PANet with a deformable decoder")

    def differences(pair: tuple[TrainedRow, TrainedRow]) -> int:
        return sum(value != pair[1].settings.get(key) for key, value in pair[0].settings.items() if key != "train.seed")

    return min(((a, b) for a in deformable for b in plain), key=differences) if plain else (deformable[0], None)


def _pixels(face: ShownFace, asked: Sequence[tuple[int, int]]) -> dict[str, Tensor]:
    height, width = size_of(face.source)
    for row, column in asked:
        if not (0 <= row < height and 0 <= column < width):
            raise UserError(
                f"--pixel {column},{row} is outside {face.name}. Keep X below {width} and Y below {height}."
            )
    usual = {name: (int(down * height), int(across * width)) for name, (down, across) in DEFAULT_PIXELS.items()}
    named = {f"{column},{row}": (row, column) for row, column in asked} or usual
    return {name: torch.tensor(pixel, dtype=torch.float32) for name, pixel in named.items()}


def _scatter(panel: Axes, points: Tensor, pixel: Tensor, size: float) -> None:
    rows, columns = points.numpy().T
    panel.scatter(columns, rows, size, POINT_COLOUR, linewidths=0)
    panel.scatter(float(pixel[1]), float(pixel[0]), 8 + 4 * size, PIXEL_COLOUR, edgecolors="white", linewidths=0.5)


def _zoom(panel: Axes, points: Tensor, pixel: Tensor, face: ShownFace) -> None:
    """The smallest window about the pixel that has the photo's shape and holds the points."""
    size = torch.tensor(size_of(face.source))
    reach = size * ((points - pixel).abs() / size).max() * CLOSE_UP_MARGIN
    (top, left), (bottom, right) = (pixel - reach).tolist(), (pixel + reach).tolist()
    panel.set(xlim=(left, right), ylim=(bottom, top))
