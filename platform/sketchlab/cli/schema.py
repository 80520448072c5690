"""`sketchlab schema`."""

from typing import Annotated

import typer

from sketchlab.cli.output import print_json


def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the settings reference instead.")] = False,
) -> None:
    """Print the JSON Schema of study files, with which an editor completes and checks them.

    Example: sketchlab schema > study.schema.json
    """
    from sketchlab.config.reference import settings_reference
    from sketchlab.config.schema import study_schema

    if markdown:
        print(settings_reference(), end="")
    else:
        print_json(study_schema())
