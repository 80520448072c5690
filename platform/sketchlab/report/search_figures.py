"""A search's progress, the importance of its keys, and the trade-off between metrics."""

import math
from functools import partial
from itertools import accumulate, combinations

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sketchlab.analysis.curves import pareto_front
from sketchlab.metrics import in_order, metric_named
from sketchlab.record.events import Chosen
from sketchlab.record.state import Run
from sketchlab.report import words
from sketchlab.report.plotting import AMBER, BLUE, GREY, INK, RED, label, name_fid_network, new_figure

TRADED = ("scoot", "fsim", "fid")  # and the user's own
PANELS_IN_A_LINE = 3


def progress(trials: list[Run], chosen: Chosen | None, objective: str) -> Figure | None:
    scores = {run.id: words.scaled(run.score, objective) for run in trials}
    if not any(map(math.isfinite, scores.values())):
        return None
    importance = chosen.importance if chosen else {}
    figure = new_figure(max(2.8, 0.28 * len(importance) + 1))
    panels = figure.subplots(1, 2, width_ratios=(2, 1)) if importance else [figure.subplots()]
    axes: Axes = panels[0]
    finished = (scores[run.id] if run.status == "finished" else math.nan for run in trials)
    best: list[float] = list(accumulate(finished, partial(max, key=metric_named(objective).merit)))
    axes.step([run.proposal.number for run in trials], best, where="post", color=INK, lw=1, label="best so far")
    for name, statuses, colour, fill in (
        ("finished", ("finished",), BLUE, BLUE),
        ("pruned", ("pruned",), GREY, "white"),
        ("unfinished", ("running", "stopped"), AMBER, "white"),
    ):
        if shown := [run for run in trials if run.status in statuses]:
            numbers = [run.proposal.number for run in shown]
            axes.plot(numbers, [scores[run.id] for run in shown], "o", color=colour, mfc=fill, label=name)
    if lost := [run.proposal.number for run in trials if run.status in ("diverged", "failed")]:
        axes.plot(lost, [0.03] * len(lost), "x", color=RED, label="lost", transform=axes.get_xaxis_transform())
    for run in trials:
        if chosen and run.id == chosen.run:
            _mark_winner(axes, run.proposal.number, scores[run.id])
    axes.set(xlabel="trial", ylabel=f"validation {words.heading(objective)}")
    axes.margins(y=0.1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower center", ncols=6)
    if objective == "fid":
        name_fid_network(figure, trials)
    if importance:
        _draw_importance(panels[1], importance)
    return figure


def trade_off(trials: list[Run], chosen: Chosen | None, objective: str) -> Figure | None:
    kept = {run.id: best.scores for run in trials if run.status == "finished" and (best := run.best)}
    if len(kept) < 2:
        return None
    own = [name for name in in_order(next(iter(kept.values()))) if name not in words.NAMES]
    metrics = [
        name for name in (*TRADED, *own) if all(math.isfinite(found.get(name, math.nan)) for found in kept.values())
    ]
    if not (pairs := list(combinations(metrics, 2))):
        return None
    front = pareto_front(list(kept.values()), metrics)
    lines = math.ceil(len(pairs) / PANELS_IN_A_LINE)
    figure = new_figure(0.5 + 2.4 * lines)
    panels = [figure.add_subplot(lines, min(len(pairs), PANELS_IN_A_LINE), place + 1) for place in range(len(pairs))]
    for axes, pair in zip(panels, pairs, strict=True):
        points = {run: [words.scaled(scores[metric], metric) for metric in pair] for run, scores in kept.items()}
        for unbeaten, colour, name in ((False, GREY, "beaten on every metric"), (True, BLUE, "unbeaten")):
            if shown := [point for point, on in zip(points.values(), front, strict=True) if on == unbeaten]:
                axes.plot(*zip(*shown, strict=True), "o", color=colour, label=name)
        if chosen and chosen.run in points:
            _mark_winner(axes, *points[chosen.run])
        axes.set(xlabel=words.heading(pair[0]), ylabel=words.heading(pair[1]))
        axes.margins(0.1)
        axes.locator_params(nbins=4)
    if "fid" in metrics:
        name_fid_network(figure, trials)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _mark_winner(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", markersize=12, color=INK, mfc="none", label="winner")


def _draw_importance(axes: Axes, importance: dict[str, float]) -> None:
    keys = sorted(importance, key=importance.__getitem__)
    bars = axes.barh(range(len(keys)), [importance[key] for key in keys], height=0.55, color=BLUE)
    axes.bar_label(bars, [f"{importance[key]:.0%}" for key in keys], padding=3)
    axes.set_yticks(range(len(keys)), map(label, keys))
    axes.set(xlabel="importance", xlim=(0, 1.2), xticks=(0, 0.5, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
