from typing import Annotated

import typer

from sketchlab.cli.options import Data, Device, Out, Overrides
from sketchlab.environment import DEFAULT_OUT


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
