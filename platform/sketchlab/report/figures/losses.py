"""Each row's global L1 and adversarial loss over training: CA-GAN's figure 8."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from sketchlab.report.figures.sheet import footnote
from sketchlab.report.figures.subject import Row, Subject
from sketchlab.report.plotting import DASHES

LOSSES = {"l1": "global L1 (pixels from −1 to 1)", "adversarial": "generator's adversarial loss"}
WIDEST_WINDOW = 40  # the paper's
COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888")  # colour-blind safe


def losses(subject: Subject) -> Figure:
    rows = subject.rows
    window = subject.choices.smooth or min(WIDEST_WINDOW, max(1, min(row.chosen.epoch for row in rows) // 10))
    mixed = len({row.settings["loss.adversarial"] for row in rows}) > 1
    figure = Figure((8.5, 3.2), layout="constrained")
    for panel, (loss, title) in zip(figure.subplots(1, len(LOSSES)), LOSSES.items(), strict=True):
        for index, row in enumerate(rows):
            epochs, seeds = smoothed(row, loss, window)
            colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]
            panel.plot(epochs, seeds.mean(0), dashes, color=colour, linewidth=1.2, marker="o" * (len(epochs) == 1))
            panel.fill_between(epochs, seeds.min(0), seeds.max(0), color=colour, alpha=0.12, linewidth=0)
        panel.set(xlabel="epoch", title=title)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.spines[["top", "right"]].set_visible(False)
    labels = [row.title + (f" [{row.settings['loss.adversarial']}]" if mixed else "") for row in rows]
    figure.legend(figure.axes[0].lines, labels, loc="outside right center", frameon=False)
    footnote(
        figure,
        f"{subject.direction}, on training pairs. Lines are means over seeds, and bands their range."
        + (f" Averaged over {window} adjacent epochs." if window > 1 else "")
        + (" Adversarial losses of different kinds are on different scales." if mixed else ""),
    )
    return figure


def smoothed(row: Row, loss: str, window: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The middle epoch of each window, and its mean for each seed. Windows are whole, so the ends are not bent."""
    epochs = sorted(set.intersection(*(set(run.losses) for run in row.runs)))
    values = np.array([epochs, *([run.losses[epoch][loss] for epoch in epochs] for run in row.runs)], np.float64)
    means = np.lib.stride_tricks.sliding_window_view(values, min(window, len(epochs)), axis=1).mean(2)
    return means[0], means[1:]
