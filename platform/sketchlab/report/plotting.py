"""What all figures share: their style, and being saved once for the page and once for a paper."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.transforms import Bbox

from sketchlab.record.state import Run
from sketchlab.report import words
from sketchlab.report.frames import evaluations_of

WIDTH = 9.0  # inches
INK, GREY, BLUE, GREEN, RED, AMBER = "#1f2933", "#8792a0", "#0072b2", "#00835f", "#c8401e", "#b87a00"
PALETTE = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195")  # mostly Okabe and Ito's
DASHES = ("-", "--", ":", "-.")  # one for each time round the colours
LONGEST_LABEL = 36

# For names in scripts that Matplotlib's own font lacks.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "IPAexGothic", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")
_TEXT: dict[Any, Any] = {
    "text.parse_math": False,  # a variant may be called $x^2$
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
_STYLE = {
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


@dataclass(frozen=True)
class Chart:
    name: str  # of its file, without the suffix
    caption: str
    svg: bytes
    pdf: bytes


def styled() -> AbstractContextManager[None]:
    return with_plain_text(_STYLE)


@contextmanager
def with_plain_text(style: dict[Any, Any]) -> Iterator[None]:
    """A style in which the user's names come out as they were written, in any script."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"]
    with matplotlib.rc_context(_TEXT | style | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def name_fid_network(figure: Figure, runs: Iterable[Run]) -> None:
    """A figure travels without its page, so one that shows FID says itself which network gave it."""
    networks = (scored.evaluation.fid_network for scored in evaluations_of(*runs))
    figure.suptitle(" ".join(words.fid_note(networks)), fontsize=8)


def label(name: str) -> str:
    return textwrap.fill(words.one_line(name), LONGEST_LABEL, max_lines=2, placeholder="…")


def chart(name: str, caption: str, figure: Figure) -> Chart:
    pdf, svg = io.BytesIO(), io.BytesIO()
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laying it out again would double the time
    # The layout can change an axis's ticks, whose wider labels then push its title over the edge.
    whole = Bbox.union([figure.get_tightbbox(), figure.bbox_inches])
    figure.savefig(pdf, format="pdf", bbox_inches=whole, metadata={"CreationDate": None})
    figure.savefig(svg, format="svg", bbox_inches=whole, metadata={"Date": None})
    return Chart(name, caption, svg.getvalue(), pdf.getvalue())
