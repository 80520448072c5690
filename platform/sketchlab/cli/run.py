"""The commands that train: `run` and `train`."""

from typing import Annotated

import typer

from sketchlab.cli.options import Data, Device, Out, Overrides
from sketchlab.environment import DEFAULT_OUT


def run(
    study: Annotated[
        str, typer.Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")
    ] = "demo",
    overrides: Overrides = None,
    data: Data = None,
    out: Out = DEFAULT_OUT,
    rerun: Annotated[bool, typer.Option("--rerun", help="Redo recorded work that no longer fits the study.")] = False,
    keep_stale: Annotated[
        bool,
        typer.Option("--keep-stale", help="Keep runs whose code was edited, if a trial step gives the same result."),
    ] = False,
) -> None:
    """Search and ablate, on the running Ray cluster or a local one. Run it again to resume.

    Example: sketchlab run panet-table4 --data faces/ model.width=16 resources.workers=2
    """
    from sketchlab import api
    from sketchlab.cli.summary import print_summary
    from sketchlab.config.yaml_text import parse_overrides

    arguments = overrides or []
    if "=" in study:  # the study was left out
        study, arguments = "demo", [study, *arguments]
    results = api.run(study, data, out, parse_overrides(arguments), rerun, keep_stale)
    print_summary(results)
    if results.broken:
        raise typer.Exit(1)


def train(
    overrides: Overrides = None,
    data: Data = None,
    out: Out = DEFAULT_OUT,
    device: Device = None,
    test: Annotated[bool, typer.Option("--test", help="Score the kept generator on the test set.")] = False,
) -> None:
    """Train one run in this process, without Ray. Run it again to resume.

    Example: sketchlab train --data faces/ model.name=cagan train.epochs=100
    """
    from sketchlab import api
    from sketchlab.cli.summary import print_summary
    from sketchlab.config.yaml_text import parse_overrides

    results = api.train(parse_overrides(overrides or []), data, out, device, test)
    print_summary(results)
    if results.broken:
        raise typer.Exit(1)
