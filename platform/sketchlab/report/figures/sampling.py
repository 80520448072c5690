"""The sampling points behind chosen pixels, in a deformable and a plain decoder: PANet's figure 8."""

from collections.abc import Sequence

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from sketchlab.errors import UserError
from sketchlab.images import size_of
from sketchlab.report.figures.faces import Face
from sketchlab.report.figures.sheet import footnote, panels, show, wrapped
from sketchlab.report.figures.subject import DoesNotApply, Row, Subject
from sketchlab.report.figures.tracing import Placement, learned_offsets, no_offsets, trace

# As shares of the height and width.
USUAL_PIXELS = {"face": (0.58, 0.5), "background": (0.14, 0.14)}
POINT_COLOUR, PIXEL_COLOUR = "#22e04a", "#1546ff"
CLOSE_UP_MARGIN = 1.2


def sampling(subject: Subject) -> Figure:
    deformable, plain = _counterparts(subject.rows)
    face, predictor = subject.faces[0], subject.predictor(deformable)
    pixels, data = _pixels(face, subject.choices.pixels), predictor.settings.data
    placement = Placement.of(size_of(face.source), data.size, data.fit, predictor.proportions)
    learned = learned_offsets(predictor, face.source)
    clouds = [
        [placement.to_photo(trace(offsets, placement.to_canvas(pixel))) for pixel in pixels.values()]
        for offsets in (learned, no_offsets(learned))
    ]

    titles = [subject.input_title, *(f"{name}, close up" for name in pixels), "drawing"]
    figure, lines = panels(titles, [face.source] * 2)
    for line, cloud, row, kind in zip(lines, clouds, (deformable, plain), ("deformable", "plain"), strict=True):
        line[0].set_ylabel(f"{kind} decoder" + (f"\n{wrapped(row.title)}" if row else ""))
        for panel in line[:-1]:
            show(panel, face.source)
            panel.autoscale(False)
        for index, pixel in enumerate(pixels.values()):
            _scatter(line[0], cloud[index], pixel, size=0.6)
            _scatter(line[index + 1], cloud[index], pixel, size=2.5)
            _close_in(line[index + 1], torch.cat([each[index] for each in clouds]), pixel, face)
        if row:
            show(line[-1], (predictor if row is deformable else subject.predictor(row)).draw(face.source))
        else:
            line[-1].set_axis_off()
    footnote(
        figure,
        f"{face.name}. Green: the 9³ = 729 points that the decoder reads for the blue pixel. "
        "Some coincide, and those that read only padding are left out.",
    )
    return figure


def _counterparts(rows: Sequence[Row]) -> tuple[Row, Row | None]:
    """A deformable row and a plain one, as alike as the study has them."""
    deformable, plain = ([row for row in rows if row.settings.get("model.deformable") is on] for on in (True, False))
    if not deformable:
        raise DoesNotApply("it needs a PANet with a deformable decoder")

    def differences(pair: tuple[Row, Row]) -> int:
        return sum(value != pair[1].settings.get(key) for key, value in pair[0].settings.items() if key != "train.seed")

    return min(((a, b) for a in deformable for b in plain), key=differences) if plain else (deformable[0], None)


def _pixels(face: Face, asked: Sequence[tuple[int, int]]) -> dict[str, Tensor]:
    height, width = size_of(face.source)
    for row, column in asked:
        if not (0 <= row < height and 0 <= column < width):
            raise UserError(
                f"--pixel {column},{row} is outside {face.name}. Keep X below {width} and Y below {height}."
            )
    usual = {name: (int(down * height), int(across * width)) for name, (down, across) in USUAL_PIXELS.items()}
    named = {f"{column},{row}": (row, column) for row, column in asked} or usual
    return {name: torch.tensor(pixel, dtype=torch.float32) for name, pixel in named.items()}


def _scatter(panel: Axes, points: Tensor, pixel: Tensor, size: float) -> None:
    rows, columns = points.numpy().T
    panel.scatter(columns, rows, size, POINT_COLOUR, linewidths=0)
    panel.scatter(float(pixel[1]), float(pixel[0]), 8 + 4 * size, PIXEL_COLOUR, edgecolors="white", linewidths=0.5)


def _close_in(panel: Axes, points: Tensor, pixel: Tensor, face: Face) -> None:
    """The smallest window about the pixel that has the photo's shape and holds the points."""
    size = torch.tensor(size_of(face.source))
    reach = size * ((points - pixel).abs() / size).max() * CLOSE_UP_MARGIN
    (top, left), (bottom, right) = (pixel - reach).tolist(), (pixel + reach).tolist()
    panel.set(xlim=(left, right), ylim=(bottom, top))
