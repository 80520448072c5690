"""The page's charts: the forest plot, sweeps, learning curves, a search's progress and trade-offs between metrics."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, combinations
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sketchlab.analysis.ablation import Table
from sketchlab.analysis.search import band, comparable_metrics, pareto_front
from sketchlab.analysis.verdicts import Verdict
from sketchlab.metrics import GAIN, Metric
from sketchlab.record.events import BASE, Chosen
from sketchlab.record.state import Run, Scored, State
from sketchlab.report import words
from sketchlab.report.cells import scoped_verdict
from sketchlab.report.figures import style
from sketchlab.report.figures.style import AMBER, BLUE, GREEN, GREY, INK, RED, label

COLOURS = {Verdict.BETTER: GREEN, Verdict.WORSE: RED, Verdict.SAME: BLUE}
LOG_SPAN = 8  # a sweep over values that differ by this factor gets a log scale


def forest(table: Table, metric: Metric) -> Figure | None:
    results = table.comparisons
    if not any(math.isfinite(result.difference) for result in results):
        return None
    figure = style.new_figure(0.8 + 0.36 * len(results))
    axes = figure.subplots()
    margin = words.scaled(table.design.margin, metric)
    axes.use_sticky_edges = False
    axes.axvspan(-margin, margin, color=BLUE, alpha=0.14, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for place, result in enumerate(results):
        colour, verdict = COLOURS.get(result.verdict, INK), scoped_verdict(result).replace(" on these", "\non these")
        low, middle, high = (words.scaled(value, metric) for value in (result.low, result.difference, result.high))
        axes.plot([low, high], [place, place], color=colour, marker="|", linewidth=1.6)
        axes.plot(middle, place, "o", color=colour)
        axes.text(1.02, place, verdict, color=colour, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(results)), [label(f"{words.title(each)} {words.against(each)}") for each in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    side, unit = "left" if metric.lower_is_better else "right", ", in points" if metric.in_percent else ""
    axes.set_xlabel(f"test {metric.title}, {words.subtraction(table)}{unit} (a change that helps lies {side} of 0)")
    return _with_network(figure, [metric], (run.test for row in table.rows for run in row.runs))


def sweep_curve(table: Table, key: str, points: Sequence[tuple[Any, str]], metric: Metric) -> Figure | None:
    """Each value is drawn at the base's mean plus its paired difference, since rows may have different seeds."""
    base, effects = table.rows[0], {BASE: (0.0, 0.0, 0.0)}
    effects |= {each.declared.row: each.differences[metric.name] for each in table.comparisons if each.is_against_base}
    if not math.isfinite(mean := base.scores[metric.name].mean):
        return None
    if BASE not in (row for _, row in points) and key in base.runs[0].proposal.settings:
        points = [(base.runs[0].proposal.settings[key], BASE), *points]
    is_numeric = all(type(value) in (int, float) for value, _ in points)
    values, rows = zip(*(sorted(points) if is_numeric else points), strict=True)
    places = values if is_numeric else range(len(values))
    middle, low, high = zip(*([words.scaled(mean + x, metric) for x in effects[row]] for row in rows), strict=True)
    figure = style.new_figure(2.8)
    axes = figure.subplots()
    axes.axhline(words.scaled(mean, metric), color=GREY, linewidth=0.8)
    axes.vlines(places, low, high, color=BLUE)
    axes.plot(places, middle, "o-" if is_numeric else "o", color=BLUE)
    if is_numeric and 0 < LOG_SPAN * values[0] <= values[-1]:
        axes.set_xscale("log")
        axes.minorticks_off()
    names = (words.brief({key: value}).partition("=")[2] for value in values)
    axes.set_xticks(places, [label(name) + "\n(base)" * (row == BASE) for name, row in zip(names, rows, strict=True)])
    axes.set(xlabel=label(key), ylabel=f"test {words.heading(metric)}")
    return _with_network(figure, [metric], (run.test for run in base.runs))


def learning_curves(state: State, rows: dict[str, list[Run]]) -> Figure | None:
    """Each row's validation scores on the objective and on the metrics that are taken pair by pair."""
    validations = [scored for runs in rows.values() for run in runs for scored in run.validations.values()]
    if not validations:
        return _loss_curves(rows)
    others = (each for each in comparable_metrics(state, validations) if not each.over_set and each != GAIN)
    metrics = list(dict.fromkeys([state.objective, *others]))

    def curve(run: Run) -> dict[int, dict[str, float]]:
        return {
            epoch: {each.name: words.scaled(scored.scores.get(each.name, math.nan), each) for each in metrics}
            for epoch, scored in run.validations.items()
        }

    seeds = [list(map(curve, runs)) for runs in rows.values()]
    panels = {f"validation {words.heading(each)}": [band(row, each.name) for row in seeds] for each in metrics}
    return _with_network(style.curves(panels, list(map(label, rows))), metrics, validations)


def _loss_curves(rows: dict[str, list[Run]]) -> Figure | None:
    seeds = [[run.losses for run in runs] for runs in rows.values()]
    names = dict.fromkeys(name for row in seeds for curve in row for losses in curve.values() for name in losses)
    panels = {f"training loss: {name}": [band(row, name) for row in seeds] for name in names}
    return style.curves(panels, list(map(label, rows))) if panels else None


def search_progress(trials: list[Run], chosen: Chosen | None, objective: Metric) -> Figure | None:
    scores = {run.id: words.scaled(run.score, objective) for run in trials}
    if not any(map(math.isfinite, scores.values())):
        return None
    importance = chosen.importance if chosen else {}
    figure = style.new_figure(max(2.8, 0.28 * len(importance) + 1))
    panels = figure.subplots(1, 2, width_ratios=(2, 1)) if importance else [figure.subplots()]
    axes: Axes = panels[0]
    finished = (scores[run.id] if run.status == "finished" else math.nan for run in trials)
    best: list[float] = list(accumulate(finished, partial(max, key=objective.merit)))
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
    if importance:
        _draw_importance(panels[1], importance)
    return _with_network(figure, [objective], (run.best for run in trials))


def trade_off(state: State, trials: list[Run], chosen: Chosen | None) -> Figure | None:
    """Each two metrics that all the finished trials have. Gain is left out, since it is made of the others."""
    kept = {run.id: best for run in trials if run.status == "finished" and (best := run.best)}
    metrics = [
        metric
        for metric in comparable_metrics(state, kept.values())
        if metric != GAIN and all(math.isfinite(best.scores.get(metric.name, math.nan)) for best in kept.values())
    ]
    if len(kept) < 2 or not (pairs := list(combinations(metrics, 2))):
        return None
    front = pareto_front([best.scores for best in kept.values()], metrics)
    figure, panels = style.chart_grid(len(pairs), 0.5)
    for axes, pair in zip(panels, pairs, strict=True):
        points = {run: [words.scaled(best.scores[each.name], each) for each in pair] for run, best in kept.items()}
        for unbeaten, colour, name in ((False, GREY, "beaten on every metric"), (True, BLUE, "unbeaten")):
            if shown := [point for point, on in zip(points.values(), front, strict=True) if on == unbeaten]:
                axes.plot(*zip(*shown, strict=True), "o", color=colour, label=name)
        if chosen and chosen.run in points:
            _mark_winner(axes, *points[chosen.run])
        axes.set(xlabel=words.heading(pair[0]), ylabel=words.heading(pair[1]))
        axes.margins(0.1)
        axes.locator_params(nbins=4)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return _with_network(figure, metrics, kept.values())


def _with_network(figure: Figure, metrics: list[Metric], shown: Iterable[Scored | None]) -> Figure:
    """A figure may be used without its page, so one that shows FID says itself which network gave it."""
    if any(metric.uses_fid_network for metric in metrics):
        style.note(figure, " ".join(words.fid_note(scored.evaluation.fid_network for scored in shown if scored)))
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
