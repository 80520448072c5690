"""The `sketchlab` command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from sketchlab.cli.bench import bench
from sketchlab.cli.data import align, data, masks
from sketchlab.cli.draw import draw
from sketchlab.cli.init import init, schema
from sketchlab.cli.report import figure, report, status, ui
from sketchlab.cli.run import plan, run, train
from sketchlab.cli.score import score
from sketchlab.errors import UserError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
for command in (init, run, plan, train, status, report, ui, draw, figure, score, data, masks, align, schema):
    app.command()(command)
app.add_typer(bench, name="bench")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sketchlab {version('sketchlab')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tune and ablate face photo-sketch GANs. Start with: sketchlab run demo"""


def main(arguments: Sequence[str] | None = None) -> None:
    atexit.register(gc.freeze)  # or Python spends its last two seconds collecting torch's objects
    try:
        app(arguments, prog_name="sketchlab")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
