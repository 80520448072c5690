"""What the figures share: their style, a sheet of picture panels, and saving."""

import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sketchlab.errors import UserError
from sketchlab.images import Pixels, resize, rgb, size_of
from sketchlab.report.plotting import with_plain_text
from sketchlab.storage import Folder

PANEL_INCHES = 1.45
DPI = 200
LONGEST_SIDE = 1024  # pixels in a panel; a camera's photo would only swell the PDF
TITLE_LETTERS = 20  # to a line


def styled() -> AbstractContextManager[None]:
    return with_plain_text({"font.size": 8, "axes.titlesize": 8})


def panels(titles: Sequence[str], samples: Sequence[Pixels]) -> tuple[Figure, list[list[Axes]]]:
    """A column for each title, and a line for each sample, in that sample's shape."""
    heights = [min(2, max(0.5, sample.shape[0] / sample.shape[1])) for sample in samples]
    figure = Figure((PANEL_INCHES * len(titles) + 0.3, PANEL_INCHES * sum(heights) + 0.6), layout="compressed")
    axes = figure.subplots(len(samples), len(titles), squeeze=False, height_ratios=heights)
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(color="0.8", linewidth=0.5)
    for panel, title in zip(axes[0], titles, strict=True):
        panel.set_title(wrapped(title))
    return figure, axes.tolist()


def show(panel: Axes, pixels: Pixels) -> None:
    """In the image's own coordinates, with pixel centres at whole numbers."""
    height, width = size_of(pixels)
    scale = min(1, LONGEST_SIDE / max(height, width))
    shown = resize(pixels, (max(1, round(height * scale)), max(1, round(width * scale))))
    panel.imshow(rgb(shown), extent=(-0.5, width - 0.5, height - 0.5, -0.5), interpolation="none")


def wrapped(text: str) -> str:
    return textwrap.fill(text, TITLE_LETTERS, max_lines=3, placeholder="…")


def footnote(figure: Figure, text: str) -> None:
    figure.supxlabel(textwrap.fill(text, round(figure.get_figwidth() * 18)), fontsize=7, color="0.3")


def save(figure: Figure, folder: Folder, name: str) -> list[str]:
    try:
        for suffix in ("pdf", "png"):
            with folder.staged(f"{name}.{suffix}") as path:
                undated = {"CreationDate": None} if suffix == "pdf" else None
                figure.savefig(path, format=suffix, dpi=DPI, bbox_inches="tight", metadata=undated)
    except OSError as error:
        raise UserError(
            f"{folder} cannot be written ({error.strerror}). Copy the study to a folder of yours."
        ) from None
    return [f"{folder}/{name}.{suffix}" for suffix in ("pdf", "png")]
