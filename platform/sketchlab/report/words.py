"""Numbers, settings and names as people read them."""

import math
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import yaml

from sketchlab.analysis.ablation import Table
from sketchlab.analysis.comparisons import ComparisonResult
from sketchlab.errors import counted
from sketchlab.metrics import Metric, in_order
from sketchlab.record.events import BASE, Keys
from sketchlab.record.keys import changed_definitions
from sketchlab.record.state import Run, State

MISSING = "–"


def scaled(value: float, metric: Metric) -> float:
    return 100 * value if metric.in_percent else value


def number(value: float, metric: Metric, sign: str = "") -> str:
    """`sign` is "+" for a difference."""
    return f"{scaled(value, metric):{sign}.{metric.decimals}f}" if math.isfinite(value) else MISSING


def bound(value: float, metric: Metric) -> str:
    """Rounded up, so that it is still a bound."""
    step = 10**metric.decimals
    return f"{math.ceil(scaled(value, metric) * step) / step:.{metric.decimals}f}{points(metric)}"


def points(metric: Metric) -> str:
    """The unit of a difference."""
    return " points" if metric.in_percent else ""


def heading(metric: Metric) -> str:
    return f"{metric.title}{' %' if metric.in_percent else ''} {'↓' if metric.lower_is_better else '↑'}"


def score(value: float, metric: Metric) -> str:
    return f"{metric.title} {number(value, metric)}{'%' if metric.in_percent and math.isfinite(value) else ''}"


def scores(state: State, values: Mapping[str, float]) -> str:
    return ", ".join(score(values[name], state.metric(name)) for name in in_order(values))


def sides(result: ComparisonResult) -> tuple[str, str]:
    """What a sentence about a comparison calls its treatment and its control."""
    if not result.is_difference:
        return "its added side", "its subtracted side"
    return "it", "the base" if result.is_against_base else one_line(result.declared.against)


def title(result: ComparisonResult) -> str:
    """A factor has the name of the row in which it is applied alone, so its effect over all rows is marked."""
    is_averaged = result.declared.kind == "factor" and not result.is_difference
    return one_line(result.declared.name) + " (main effect)" * is_averaged


def gain_note(state: State, parts: Sequence[str]) -> list[str]:
    *others, last = [state.metric(name).title for name in parts] or [""]
    listed = f"the geometric mean of {', '.join(others)} and {last}, each" if others else last
    return [f"Gain is {listed} relative to the untouched input's, so 1 is no better than doing nothing."] * bool(last)


def against(result: ComparisonResult) -> str:
    """Names the row that is subtracted, unless that is the base, which goes without saying, or is in a pair's name."""
    is_unsaid = result.is_difference and not result.is_against_base and result.declared.kind != "pair"
    return f"against {sides(result)[1]}" if is_unsaid else ""


def subtraction(table: Table) -> str:
    """What the table's differences are."""
    usual = all(result.is_against_base for result in table.comparisons)
    return "variant minus base" if usual else "a row minus what it is tested against"


def fid_note(networks: Iterable[str | None]) -> list[str]:
    """A sentence for each network behind the FIDs shown."""
    return [
        "FID uses the canonical Inception-v3."
        if network == "canonical"
        else f"FID uses {network}, not the canonical network, so it cannot be compared with papers."
        for network in dict.fromkeys(networks)
        if network
    ]


def overlap_note(state: State, base: str) -> list[str]:
    """A sentence to show with the test scores, if some test pairs were also used in training."""
    if not (count := state.declared.seen_in_training.get(base)):
        return []
    return [
        f"{count} of the {counted(state.declared.pairs[base]['test'], 'test pair')} {'has' if count == 1 else 'have'} "
        "a photo or sketch that is also in training or validation, which flatters the scores."
    ]


def kept_stale_note(runs: Iterable[Run]) -> list[str]:
    """A sentence on those of the runs that `--keep-stale` kept after the user's code was edited."""
    proposals = (run.proposal for run in runs)
    edits = [changed_definitions(of.code, of.accepted_code) for of in proposals if of.accepted_code is not None]
    if not (count := sum(map(bool, edits))):
        return []
    names = ", ".join(dict.fromkeys(name for edited in edits for name in edited))
    return [
        f"{counted(count, 'run')} {'was' if count == 1 else 'were'} trained before an edit to {names}, and kept with "
        "--keep-stale. A trial step gave the same gradients and drawings before and after the edit."
    ]


def implied_note(row: str, implied: Mapping[str, Sequence[object]]) -> str:
    listed = ", ".join(f"{key}={_yaml(own)} (base: {_yaml(base)})" for key, (base, own) in implied.items())
    return one_line(f"{row} also differs from the base in defaults that the study does not set: {listed}.")


def endings(runs: Iterable[Run]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(run.status for run in runs).most_common())


def cause(run: Run) -> str:
    """The last line of why a run ended, which in a traceback is the error."""
    lines = run.ended.message.strip().splitlines() if run.ended else []
    return one_line(lines[-1]) if lines else "no cause was recorded"


def failures(runs: Sequence[Run]) -> str:
    causes = "; ".join(dict.fromkeys(cause(run).rstrip(".") for run in runs))
    return f"{counted(len(runs), 'run')} failed, which says nothing about the change: {causes}."


def one_line(name: str) -> str:
    """Without line breaks and control characters, which would break a table or steer a terminal."""
    return "".join(" " if unicodedata.category(char) in ("Cc", "Zl", "Zp") else char for char in name)


def subject(state: State, base: str, row: str = BASE) -> str:
    """What to call a base, or one of its rows. The only base of a study goes by the study's name."""
    name = state.study.name if list(state.study.bases) == [BASE] else base
    return name if row == BASE else f"{name} / {one_line(row)}"


def brief(keys: Keys) -> str:
    """Settings for reading, rounded."""
    return one_line(
        ", ".join(
            f"{key}={f'{value:.3g}' if isinstance(value, float) else _yaml(value)}" for key, value in keys.items()
        )
    )


def exact(keys: Keys) -> str:
    return ", ".join(f"{key}={_yaml(value)}" for key, value in keys.items())


def pasteable(keys: Keys) -> str:
    """Settings for a command line, exact."""
    return " ".join(shlex.quote(f"{key}={_yaml(value)}") for key, value in keys.items())


def _yaml(value: object) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=math.inf, allow_unicode=True).strip()[1:-1]
