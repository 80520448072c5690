"""The results as numbers in full precision: the Parquet and CSV files, and the data frames of notebooks."""

import csv
import io
import json
import math
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa

from sketchlab.analysis.ablation import Row, Spread, Table, set_rows, tables
from sketchlab.analysis.comparisons import ComparisonResult
from sketchlab.analysis.estimates import highest_rate
from sketchlab.metrics import GAIN, METRICS, in_order
from sketchlab.record.state import Run, Scored, State
from sketchlab.report.cells import VERDICTS, scoped_verdict, verdict_of

FORMAT = 1
CAUSES = ("diverged", "failed", "blank", "collapsed")
STATISTICS = ("", "_sd", "_difference", "_low", "_high")

Fields = dict[str, Any]
Columns = dict[str, str]  # by metric: the name of its column


def _evaluations_of(run: Run) -> list[Scored]:
    return [run.validations[epoch] for epoch in sorted(run.validations)] + ([run.test] if run.test else [])


def _evaluation_types(scores: Collection[str]) -> dict[str, pa.DataType]:
    return {
        **dict.fromkeys(("run", "base", "phase", "variant"), pa.string()),
        **dict.fromkeys(("number", "seed"), pa.int64()),
        **dict.fromkeys(("status", "device"), pa.string()),
        "epoch": pa.int64(),
        "split": pa.string(),
        **dict.fromkeys(scores, pa.float64()),
        "fid_network": pa.string(),
        **dict.fromkeys(("kept", "winner"), pa.bool_()),
        "seconds": pa.float64(),
        **dict.fromkeys(("message", "searched", "gain_parts"), pa.string()),
        **{f"plain_{score}": pa.float64() for score in scores},
    }


def _ablation_types(scores: Collection[str]) -> dict[str, pa.DataType]:
    return {
        **dict.fromkeys(("base", "variant", "kind", "objective", "verdict"), pa.string()),
        **dict.fromkeys(("more_seeds", "seeds", *CAUSES), pa.int64()),
        **{score + statistic: pa.float64() for score in scores for statistic in STATISTICS},
        **dict.fromkeys(("fid_network", "changes", "published_in"), pa.string()),
        **{f"published_{metric}": pa.float64() for metric in METRICS},
        "implied": pa.string(),
        "seen_in_training": pa.int64(),
        "on_these_faces": pa.bool_(),
        **{f"plain_{score}": pa.float64() for score in scores},
    }


VERDICT_TYPES = {
    **dict.fromkeys(("base", "comparison", "kind", "row", "against"), pa.string()),
    **dict.fromkeys(("difference", "low", "high"), pa.float64()),
    **dict.fromkeys(("verdict", "objective"), pa.string()),
    **dict.fromkeys(("seeds", "more_seeds", "lost", "against_lost", "faces", "wins"), pa.int64()),
    **dict.fromkeys(("low_over_faces", "high_over_faces", "highest_collapse_rate"), pa.float64()),
    **dict.fromkeys(("plain_difference", "plain_low", "plain_high"), pa.float64()),
    "weights": pa.string(),
}


def _face_types(scores: Iterable[str]) -> dict[str, pa.DataType]:
    return {
        **dict.fromkeys(("run", "base", "phase", "variant"), pa.string()),
        "seed": pa.int64(),
        **dict.fromkeys(("face", "set"), pa.string()),
        **dict.fromkeys(scores, pa.float64()),
    }


def _set_types(scores: Iterable[str]) -> dict[str, pa.DataType]:
    return {
        **dict.fromkeys(("base", "set", "variant"), pa.string()),
        "seeds": pa.int64(),
        **{score + statistic: pa.float64() for score in scores for statistic in STATISTICS[:2]},
        "fid_network": pa.string(),
        "seen_in_training": pa.int64(),
    }


_TYPES = (_evaluation_types, _ablation_types, _set_types, _face_types)


def _score_columns(state: State) -> Columns:
    """A user's metric gets `own_` before its name if some table already has a column of that name."""
    scored = {metric for run in state.active() for each in _evaluations_of(run) for metric in each.scores}
    columns = {metric: metric for metric in (*METRICS, GAIN.name)}
    for metric in sorted(scored - columns.keys()):
        taken = {name for types in _TYPES for name in types(columns.values())}
        columns[metric] = metric
        while f"plain_{columns[metric]}" in taken or any(columns[metric] + each in taken for each in STATISTICS):
            columns[metric] = f"own_{columns[metric]}"
    return {metric: columns[metric] for metric in in_order(columns)}


def evaluations(state: State) -> pa.Table:
    """A row for each run and evaluation, with a column for each setting. A run without any evaluation has one row."""
    pairs = [(run, scored) for run in state.active() for scored in _evaluations_of(run) or (None,)]
    columns = _score_columns(state)
    schema = pa.schema(_evaluation_types(columns.values()), metadata={"sketchlab.format": str(FORMAT)})
    rows = [_evaluation(run, scored, state, columns) for run, scored in pairs]
    table = pa.Table.from_pylist(rows, schema)
    for key in dict.fromkeys(key for run in state.active() for key in run.proposal.settings):
        table = table.append_column(key, _setting_column([run.proposal.settings.get(key) for run, _ in pairs]))
    return table


def ablation(state: State) -> pa.Table:
    """A row for each row of the tables. Published values have columns of their own, as their scales are the papers'."""
    columns = _score_columns(state)
    rows = [_of_base(state, table.base) | row for table in tables(state) for row in _ablation_rows(table, columns)]
    return pa.Table.from_pylist(rows, pa.schema(_ablation_types(columns.values())))


def by_set(state: State) -> pa.Table:
    """A row for each pooled set and row of the tables. It is empty unless several sets were scored."""
    columns, by_base = _score_columns(state), {table.base: table for table in tables(state)}
    rows = [
        _of_base(state, base)
        | {"set": row.set, "variant": row.variant, "seeds": row.seeds, "fid_network": row.fid_network}
        | _spread_fields(row.scores, columns)
        for base in state.study.bases
        for row in set_rows(state, base, by_base.get(base))
    ]
    return pa.Table.from_pylist(rows, pa.schema(_set_types(columns.values())))


def verdicts(state: State) -> pa.Table:
    """A row for each comparison, on the objective."""
    rows = [_verdict_fields(table, result) for table in tables(state) for result in table.comparisons]
    return pa.Table.from_pylist(rows, pa.schema(VERDICT_TYPES))


def faces(state: State) -> pa.Table:
    """A row for each tested run and test face, with the metrics that are taken pair by pair."""
    columns = {metric: name for metric, name in _score_columns(state).items() if not state.metric(metric).over_set}
    schema, parts = pa.schema(_face_types(columns.values())), []
    for run, test in ((run, run.test.evaluation) for run in state.active() if run.test):
        labels = run.proposal.model_dump(include={"run", "base", "phase", "variant"}) | {"seed": run.seed}
        missing: list[Any] = [None] * len(test.gains)
        fields: dict[str, list[Any]] = {name: [label] * len(missing) for name, label in labels.items()}
        fields |= {"face": list(test.gains), "set": test.pair_sets or missing}
        fields |= {name: list(test.by_face(metric).values()) or missing for metric, name in columns.items()}
        parts.append(pa.table(fields, schema))
    return pa.concat_tables([schema.empty_table(), *parts]).combine_chunks()


def _verdict_fields(table: Table, result: ComparisonResult) -> Fields:
    declared, faces = result.declared, result.faces
    fields: Fields = {"base": table.base, "comparison": declared.name, "objective": table.objective}
    fields |= declared.model_dump(include={"kind", "row", "against"})
    fields |= {name: getattr(result, name) for name in ("difference", "low", "high", "seeds", "more_seeds")}
    fields |= {"lost": result.treatment_lost, "against_lost": result.control_lost}
    fields |= {"highest_collapse_rate": highest_rate(result.treatment_lost, result.seeds)}
    if faces:
        fields |= {"faces": faces.faces, "wins": faces.wins, "low_over_faces": faces.low, "high_over_faces": faces.high}
    fields |= zip(("plain_difference", "plain_low", "plain_high"), result.plain.get(table.objective, ()), strict=False)
    return fields | {"verdict": scoped_verdict(result), "weights": json.dumps(declared.weights, ensure_ascii=False)}


def as_csv(table: pa.Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(table.column_names)
    writer.writerows(map(_csv_value, row.values()) for row in table.to_pylist())
    return text.getvalue()


def _of_base(state: State, base: str) -> Fields:
    return {"base": base, "seen_in_training": state.declared.seen_in_training.get(base)}


def _csv_value(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return None if isinstance(value, float) and math.isnan(value) else value


def _evaluation(run: Run, scored: Scored | None, state: State, columns: Columns) -> Fields:
    proposal = run.proposal
    chosen = state.winners.get((proposal.base, proposal.variant))
    fields: Fields = {
        "run": run.id,
        "base": proposal.base,
        "phase": proposal.phase,
        "variant": proposal.variant,
        "number": proposal.number,
        "seed": run.seed,
        "status": run.status,
        "device": run.device,
        "epoch": scored.epoch if scored else run.epoch,
        "kept": scored is not None and (scored is run.test or (scored is run.best and run.status == "finished")),
        "winner": chosen is not None and chosen.run == run.id,
        "seconds": run.seconds,
        "message": run.ended.message or None if run.ended else None,
        "searched": json.dumps(proposal.searched),
    }
    if scored:
        fields |= {columns[metric]: score for metric, score in scored.scores.items()}
        fields |= {f"plain_{columns[metric]}": score for metric, score in scored.evaluation.plain.items()}
        fields["gain_parts"] = ",".join(scored.evaluation.gain_parts)
        fields |= {"split": scored.evaluation.split, "fid_network": scored.evaluation.fid_network}
    return fields


def _setting_column(values: list[Any]) -> pa.Array:
    """Numbers, switches and words keep their type. Lists, and keys whose type differs between models, become JSON."""
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds in ({bool}, {str}):
        return pa.array(values)
    return pa.array([None if value is None else json.dumps(value) for value in values])


def _ablation_rows(table: Table, columns: Columns) -> list[Fields]:
    untouched: Fields = {columns[metric]: score for metric, score in table.untouched.items()}
    ours = []
    for row in table.rows:
        fields = _row_fields(row, columns) | {"kind": "base" if row is table.rows[0] else "variant"}
        ours.append(fields | _comparison_fields(row.comparison, columns) if row.comparison else fields)
        ours += [{"seeds": result.seeds} | _comparison_fields(result, columns) for result in row.further]
    ours.append({"variant": table.untouched_name, "kind": "untouched"} | untouched)
    published = [
        {"variant": name, "kind": "published", "published_in": source}
        | {f"published_{metric}": value for metric, value in values.items()}
        for source, rows in table.published.items()
        for name, values in rows.items()
    ]
    return [*(row | {"objective": table.objective, "fid_network": table.fid_network} for row in ours), *published]


def _row_fields(row: Row, columns: Columns) -> Fields:
    fields: Fields = {
        "variant": row.name,
        "verdict": verdict_of(row) or None,
        "seeds": len(row.runs),
        "changes": json.dumps(row.changes, ensure_ascii=False),
        "implied": json.dumps({key: own for key, (_, own) in row.implied.items()}, ensure_ascii=False),
    }
    lost = {cause: row.lost.get(cause, 0) for cause in CAUSES} | {"failed": len(row.failed)}
    plain = {f"plain_{columns[metric]}": spread.mean for metric, spread in row.plain.items()}
    return fields | lost | plain | _spread_fields(row.scores, columns)


def _spread_fields(scores: dict[str, Spread], columns: Columns) -> Fields:
    means = {columns[metric]: spread.mean for metric, spread in scores.items()}
    return means | {f"{columns[metric]}_sd": spread.deviation for metric, spread in scores.items()}


def _comparison_fields(result: ComparisonResult, columns: Columns) -> Fields:
    fields: Fields = {"variant": result.declared.name, "kind": result.declared.kind}
    for metric, values in result.differences.items():
        fields |= {columns[metric] + suffix: value for suffix, value in zip(STATISTICS[2:], values, strict=True)}
    fields["on_these_faces"] = result.is_on_these_faces
    return fields | {"verdict": VERDICTS[result.verdict], "more_seeds": result.more_seeds}
