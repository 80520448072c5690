"""The forest plot and the learning curves."""

import math

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sketchlab.analysis.ablation import Table
from sketchlab.analysis.curves import Point, band
from sketchlab.analysis.verdicts import Verdict
from sketchlab.metrics import metric_named
from sketchlab.record.state import Run
from sketchlab.report import words
from sketchlab.report.cells import VERDICTS
from sketchlab.report.plotting import BLUE, DASHES, GREEN, GREY, INK, PALETTE, RED, label, name_fid_network, new_figure

COLOURS = {Verdict.BETTER: GREEN, Verdict.WORSE: RED, Verdict.SAME: BLUE}
LEGEND_COLUMNS = 3


def forest(table: Table) -> Figure | None:
    results, metric = table.comparisons, table.objective
    if not any(math.isfinite(result.difference) for result in results):
        return None
    figure = new_figure(0.8 + 0.36 * len(results))
    axes = figure.subplots()
    margin = words.scaled(table.design.margin, metric)
    axes.use_sticky_edges = False
    axes.axvspan(-margin, margin, color=BLUE, alpha=0.14, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for place, result in enumerate(results):
        colour, verdict = COLOURS.get(result.verdict, INK), VERDICTS[result.verdict]
        low, middle, high = (words.scaled(value, metric) for value in (result.low, result.difference, result.high))
        axes.plot([low, high], [place, place], color=colour, marker="|", linewidth=1.6)
        axes.plot(middle, place, "o", color=colour)
        axes.text(1.02, place, verdict, color=colour, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(results)), [label(f"{each.declared.name} {words.against(each)}") for each in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    side = "left" if metric_named(metric).lower_is_better else "right"
    unit = ", in points" if metric in words.IN_PERCENT else ""
    axes.set_xlabel(
        f"test {words.name_of(metric)}, {words.subtraction(table)}{unit} (a change that helps lies {side} of 0)"
    )
    if metric == "fid":
        name_fid_network(figure, (run for row in table.rows for run in row.runs))
    return figure


def learning_curves(rows: dict[str, list[Run]], objective: str) -> Figure | None:
    """The validation scores of each row; without validation, its training losses."""
    validations = {
        name: [{epoch: scored.scores for epoch, scored in run.validations.items()} for run in runs]
        for name, runs in rows.items()
    }
    validated = any(curve for curves in validations.values() for curve in curves)
    curves = validations if validated else {name: [run.losses for run in runs] for name, runs in rows.items()}
    known = [key for seeds in curves.values() for curve in seeds for scores in curve.values() for key in scores]
    own = [key for key in known if key not in words.NAMES]
    keys = list(dict.fromkeys([objective, "scoot", "fsim", *own] if validated else known))
    if not known:
        return None
    figure = new_figure(2.5 + 0.22 * math.ceil(len(rows) / LEGEND_COLUMNS))
    handles: dict[str, Artist] = {}
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        for index, (name, seeds) in enumerate(curves.items()):
            if points := band(seeds, key):
                handles[name] = _draw_band(axes, points, key, index)
        axes.set(xlabel="epoch", title=f"validation {words.heading(key)}" if validated else f"training loss: {key}")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if "fid" in keys:
        name_fid_network(figure, (run for runs in rows.values() for run in runs))
    if handles:
        legend = figure.legend(handles.values(), [" "] * len(handles), loc="outside lower center", ncols=LEGEND_COLUMNS)
        for text, name in zip(legend.get_texts(), handles, strict=True):
            text.set_text(label(name))  # given to `legend`, a name that starts with _ may be dropped
    return figure


def _draw_band(axes: Axes, points: list[Point], key: str, index: int) -> Artist:
    lap, place = divmod(max(0, index - 1), len(PALETTE))
    colour = PALETTE[place] if index else INK
    epochs, unit = [point.epoch for point in points], words.scaled(1, key)
    lowest, highest = [unit * point.lowest for point in points], [unit * point.highest for point in points]
    axes.fill_between(epochs, lowest, highest, color=colour, alpha=0.14, linewidth=0)
    [line] = axes.plot(
        epochs,
        [unit * point.mean for point in points],
        color=colour,
        linestyle=DASHES[lap % len(DASHES)],
        marker="." if len(points) < 12 else "",
    )
    return line
