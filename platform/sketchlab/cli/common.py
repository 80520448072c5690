"""The options that several commands take, and the tables and JSON that they print."""

import json
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as model.width=16.", show_default=False),
]
Data = Annotated[str | None, typer.Option(metavar="DIR", help="Photos and sketches. By default, the built-in faces.")]
Out = Annotated[
    str,
    typer.Option(
        metavar="DIR",
        help="Where results are kept: a folder or a bucket URI.",
        show_default="$SKETCHLAB_OUT, or ~/sketchlab-runs",
    ),
]
Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, cuda or cuda:N. By default, a GPU if there is one.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


if TYPE_CHECKING:
    from sketchlab.report.cells import TextTable

NOTES_WIDTH = 120
COLOURS = {"better": "green", "worse": "red"}


def print_json(document: object) -> None:
    print(json.dumps(_without_nan(document), indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*row)
    _console().print(table)


def print_text_table(text: "TextTable") -> None:
    """An ablation table, with its title and notes. A narrow terminal gets fewer metrics, and not folded numbers."""
    console, columns, left_out = _console(), list(range(len(text.header))), list[str]()
    optional = [index for index in columns[2:-1] if index != text.objective_column]
    while (
        optional
        and console.measure(_laid_out(text, columns), options=console.options.update_width(1000)).maximum
        > console.width
    ):
        columns.remove(dropped := optional.pop())
        left_out.insert(0, text.header[dropped].split()[0])
    notes = [*text.notes, *[f"Left out for lack of room, and in table.md: {', '.join(left_out)}."] * bool(left_out)]
    console.print(text.title, style="bold")
    console.print(_laid_out(text, columns))
    console.print(textwrap.fill(" ".join(notes), min(NOTES_WIDTH, console.width), break_on_hyphens=False), style="dim")
    console.print()


def _laid_out(text: "TextTable", columns: list[int]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for index in columns:
        if index in (columns[0], columns[-1]):
            table.add_column(text.header[index], overflow="fold", max_width=32)
        else:
            table.add_column(text.header[index], overflow="fold", justify="right")
    for heading, lines in text.sections:
        if heading:
            table.add_section()
            table.add_row(heading, style="italic")
        for line in lines:
            table.add_row(*("\n".join(line.cells[index]) for index in columns), style=COLOURS.get(line.tone))
    return table


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a log has no right edge to wrap at
    return console


def _without_nan(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
