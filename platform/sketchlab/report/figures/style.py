"""What all figures share: one style, their building blocks, and one way to save them."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator

from sketchlab.analysis.search import Point
from sketchlab.images import Pixels, resize, rgb, size_of
from sketchlab.report.words import one_line

WIDTH, PANEL_WIDTH = 9.0, 1.6  # inches: of a chart, and of one picture
DPI = 200
LONGEST_SIDE = 1024  # pixels in a picture; a camera's photo would only swell the PDF
INK, GREY, BLUE, GREEN, RED, AMBER = "#1f2933", "#8792a0", "#0072b2", "#00835f", "#c8401e", "#b87a00"
PALETTE = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195")  # mostly Okabe and Ito's
DASHES = ("-", "--", ":", "-.")  # one for each time round the colours
LABEL_LETTERS, TITLE_LETTERS = 36, 20  # to a line: beside a chart, and over a picture
PANELS_IN_A_LINE, LEGEND_COLUMNS = 4, 3

# For names in scripts that Matplotlib's own font lacks.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "IPAexGothic", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a variant may be called $x^2$
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "sketchlab",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved inside this. The user's names come out as they were written, in any script."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"]
    with matplotlib.rc_context(_STYLE | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def encoded(figure: Figure, *formats: str) -> dict[str, bytes]:
    """The figure's file in each format. Files hold no date, so the same figure always gives the same bytes."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laying it out again for each format would double the time
    # The layout can change an axis's ticks, whose wider labels then push its title over the figure's edge.
    box, files = figure.get_tightbbox().padded(0.05), {}
    for name in formats:
        file, undated = io.BytesIO(), {"CreationDate" if name == "pdf" else "Date": None}
        figure.savefig(file, format=name, dpi=DPI, bbox_inches=box, metadata=undated)
        files[name] = file.getvalue()
    return files


def new_figure(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def chart_grid(count: int, extra_height: float) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels, which wrap onto further lines."""
    lines = math.ceil(count / PANELS_IN_A_LINE)
    figure = new_figure(2.4 * lines + extra_height)
    return figure, [figure.add_subplot(lines, math.ceil(count / lines), place + 1) for place in range(count)]


def curves(panels: Mapping[str, Sequence[Sequence[Point]]], names: Sequence[str]) -> Figure:
    """For each title, a panel with a curve for each name: a mean by epoch, in a band from the lowest to the highest."""
    figure, all_axes = chart_grid(len(panels), 0.1 + 0.22 * math.ceil(len(names) / LEGEND_COLUMNS))
    lines = {}
    for axes, (title, bands) in zip(all_axes, panels.items(), strict=True):
        for index, points in enumerate(bands):
            if points:
                lap, place = divmod(max(0, index - 1), len(PALETTE))
                colour, dashes = PALETTE[place] if index else INK, DASHES[lap % len(DASHES)]
                epochs, mean, lowest, highest = zip(*points, strict=True)
                axes.fill_between(epochs, lowest, highest, color=colour, alpha=0.14, linewidth=0)
                [lines[index]] = axes.plot(epochs, mean, dashes, color=colour, marker="." * (len(points) < 12))
        axes.set(xlabel="epoch", title=title)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if lines:
        legend = figure.legend(lines.values(), [" "] * len(lines), loc="outside lower center", ncols=LEGEND_COLUMNS)
        for text, index in zip(legend.get_texts(), lines, strict=True):
            text.set_text(names[index])  # given to `legend`, a name that starts with _ may be dropped
    return figure


def panels(titles: Sequence[str], samples: Sequence[Pixels]) -> tuple[Figure, list[list[Axes]]]:
    """Panels for pictures: a column for each title, and a line for each sample, in that sample's shape."""
    heights = [min(2, max(0.5, sample.shape[0] / sample.shape[1])) for sample in samples]
    figure = Figure((PANEL_WIDTH * len(titles) + 0.3, PANEL_WIDTH * sum(heights) + 0.6), layout="compressed")
    axes = figure.subplots(len(samples), len(titles), squeeze=False, height_ratios=heights)
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="0.8", linewidth=0.5)
    for panel, title in zip(axes[0], titles, strict=True):
        panel.set_title(wrapped(title))
    return figure, axes.tolist()


def show(panel: Axes, pixels: Pixels) -> None:
    """Draws a picture in its own coordinates, with pixel centres at whole numbers."""
    height, width = size_of(pixels)
    scale = min(1, LONGEST_SIDE / max(height, width))
    shown = resize(pixels, (max(1, round(height * scale)), max(1, round(width * scale))))
    panel.imshow(rgb(shown), extent=(-0.5, width - 0.5, height - 0.5, -0.5), interpolation="none")


def label(name: str) -> str:
    return textwrap.fill(one_line(name), LABEL_LETTERS, max_lines=2, placeholder="…")


def wrapped(title: str) -> str:
    return textwrap.fill(one_line(title), TITLE_LETTERS, max_lines=3, placeholder="…")


def note(figure: Figure, text: str) -> None:
    """A line of small print over the figure, where no legend is."""
    figure.suptitle(textwrap.fill(text, round(figure.get_figwidth() * 16)), fontsize=8)
