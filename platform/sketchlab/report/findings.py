"""What a study found, in plain sentences."""

import math
from collections.abc import Collection

from sketchlab.analysis.ablation import Table
from sketchlab.analysis.comparisons import ComparisonResult
from sketchlab.analysis.estimates import highest_rate
from sketchlab.analysis.looks import MIN_PAIRS
from sketchlab.analysis.progress import is_finished, runs_done, searches_without_usable_trial
from sketchlab.analysis.search import confirmations, edges
from sketchlab.analysis.verdicts import FINDINGS, LostRuns, Verdict
from sketchlab.errors import counted
from sketchlab.metrics import GAIN, Metric
from sketchlab.record.events import Chosen
from sketchlab.record.state import State
from sketchlab.report import words
from sketchlab.report.cells import scoped_verdict


def troubles(state: State, *statuses: str) -> dict[str, list[str]]:
    """The titles of the runs that ended in these ways, by how and why."""
    found: dict[str, list[str]] = {}
    for run in state.active():
        if run.status in statuses:
            found.setdefault(f"{run.status}: {words.cause(run)}", []).append(words.one_line(run.title))
    return found


def cautions(state: State, tables: Collection[Table]) -> list[str]:
    """What to know before trusting any number."""
    found = [
        f"The search of {words.subject(state, base, row)} has no usable trial "
        f"({words.endings(state.runs_of(base, row, 'search'))})."
        for base, row in searches_without_usable_trial(state)
    ]
    found += [
        "Averaged and plain weights disagree about the direction of "
        f"{words.subject(state, table.base, words.title(result))}."
        for table in tables
        for result in table.comparisons
        if result.plain_disagrees
    ]
    found += words.kept_stale_note(state.active())
    if not is_finished(state):
        done, expected = runs_done(state)
        found.append(
            f"This study is unfinished: {done} of at least {expected} runs have ended. Its numbers may change."
            + (" Run it again to retry the runs that failed." if troubles(state, "failed") else "")
        )
    return found


def winner_scores(state: State, chosen: Chosen) -> list[str]:
    run, objective = state.runs[chosen.run], state.objective
    basis = "on the seed that chose it, so it may be lucky"
    if chosen.confirmed:
        repeats = confirmations(state, run)
        scored = sum(math.isfinite(repeat.score) for repeat in repeats)
        basis = f"confirmed on {counted(scored, 'fresh seed')}"
        if scored < len(repeats):
            basis = f"and {len(repeats) - scored} of its {counted(len(repeats), 'fresh seed')} gave no score"
    found = [f"Validation: {words.score(chosen.score, objective)}, {basis}."]
    if scale := state.study.bases[chosen.base].search_scale:
        found.append(f"That is at the search's scale: {words.brief(scale)}.")
    trials = state.runs_of(chosen.base, chosen.variant, "search")
    if failed := sum(trial.status == "failed" for trial in trials):
        found.append(f"{failed} of {counted(len(trials), 'trial')} failed, so their settings were not judged.")
    if run.test:
        found += [f"Test: {words.scores(state, run.test.scores)}.", *words.overlap_note(state, chosen.base)]
    return found


def edge_warnings(state: State, chosen: Chosen) -> list[str]:
    search = state.study.bases[chosen.base].searches.get(chosen.variant)
    if search is None:
        return []
    return [
        f"{key} sits at the {side} edge of its range, {' to '.join(f'{end:g}' for end in search.space[key].values)}. "
        "A better value may lie beyond it."
        for key, side in edges(search, state.runs[chosen.run].proposal.searched).items()
    ]


def base_sentence(table: Table, state: State) -> str:
    base, objective = table.rows[0], state.objective
    means = {metric: spread.mean for metric, spread in base.scores.items()}
    if not math.isfinite(means[GAIN.name]):
        return "No run of the base has a test score."
    ahead = objective.merit(means[objective.name]) > objective.merit(table.untouched[objective.name])
    return (
        f"On {objective.title}, the base {'beats' if ahead else 'does not beat'} the {table.untouched_name}: "
        f"{words.scores(state, means)} ({counted(len(base.runs) - sum(base.lost.values()), 'seed')})."
    )


def comparison_sentence(result: ComparisonResult, table: Table, objective: Metric) -> str:
    """What follows a comparison's name."""
    text, (treatment, control) = f"{scoped_verdict(result)}.", words.sides(result)
    if result.verdict is Verdict.IDENTICAL:
        return f"{text} As the search and the hardware left it, the base already trains like this."
    if result.failed:
        return f"{text} {words.failures(result.failed)}"
    if result.lost_runs is LostRuns.NO_EFFECT and math.isfinite(result.low):
        text += f" {_effect(result, objective)}"
    if result.control_lost or result.treatment_lost:
        lost = f"{result.treatment_lost} of {counted(result.seeds, 'seed')}"
        text += f" {treatment.capitalize()} lost {lost}, and {control} {result.control_lost}."
    elif result.verdict is Verdict.TOO_FEW:
        needed = max(MIN_PAIRS, table.design.min_seeds)
        text += f" It has {counted(result.pairs, 'paired seed')}; a verdict takes {needed}."
    if result.verdict in (Verdict.BETTER, Verdict.SAME) and result.lost_runs is LostRuns.NO_EFFECT:
        rate = highest_rate(result.treatment_lost, result.seeds)
        text += f" That is for a typical run: these seeds leave open that up to {rate:.0%} of its runs collapse."
    if result.faces and result.verdict in FINDINGS:
        text += f" It is better on {result.faces.wins} of {result.faces.faces} faces; over seeds and faces together, "
        text += f"the interval is {_span(result.faces.low, result.faces.high, objective)}."
    if result.plain_disagrees:
        text += f" With plain weights it is {_signed(result.plain[objective.name][0], objective)}: the other direction."
    if result.verdict is Verdict.UNDECIDED and result.lost_runs is LostRuns.NO_EFFECT:
        text += f" Any effect is smaller than {words.bound(result.largest_effect, objective)}."
    if result.is_futile:
        text += f" It got no more seeds, since {table.design.max_seeds} would hardly decide it."
    if result.more_seeds:
        text += f" If its mean and spread hold, about {counted(result.more_seeds, 'more seed')} would decide it."
    return text


def _signed(value: float, metric: Metric) -> str:
    return words.number(value, metric, "+").replace("-", "−")


def _span(low: float, high: float, metric: Metric) -> str:
    return f"{_signed(low, metric)} to {_signed(high, metric)}"


def _effect(result: ComparisonResult, metric: Metric) -> str:
    size = words.number(abs(result.difference), metric) + words.points(metric)
    distance, declared = f"{size} {'below' if result.difference < 0 else 'above'}", result.declared
    if result.is_against_base:
        claim = f"The variant's {metric.title} is {distance} the base's"
    elif result.is_difference:
        claim = f"The {metric.title} of {declared.row} is {distance} that of {declared.against}"
    else:
        claim = f"On {metric.title}, this {declared.kind} comes to {'−' if result.difference < 0 else '+'}{size}"
    return f"{claim} (interval {_span(result.low, result.high, metric)}, {counted(result.pairs, 'paired seed')})."
