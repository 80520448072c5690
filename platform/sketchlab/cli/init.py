"""`sketchlab init` and `sketchlab schema`, which help to write a study file."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sketchlab.cli.common import print_json
from sketchlab.errors import UserError


def init(
    source: Annotated[str, typer.Argument(metavar="DIR", help="A folder of pairs, a list of them, or a bucket URI.")],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A built-in model or module:Class. By default panet, or cagan with masks."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The study file. It must not exist.")] = Path("study.yaml"),
    mask_layout: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="How the masks number their classes: helen11, cagan19 or bisenet19."),
    ] = None,
) -> None:
    """Look at a data set, and write a short study of it that runs as it is.

    Example: sketchlab init ~/faces --model nets:Generator --out first.yaml
    """
    out = out.expanduser()
    if out.exists():
        raise UserError(f"{out} exists, and is never overwritten. Name another file with --out.")

    from sketchlab.config.imports import look_again
    from sketchlab.preflight.first_study import first_study

    look_again(out.parent)
    study = first_study(source, model, mask_layout)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as file:
            file.write(study.text())
    except OSError as error:
        raise UserError(f"{out} cannot be written ({error.strerror}). Name another file with --out.") from None
    print(f"Wrote {out}: {study.model} beside {', '.join(study.variants)}. Run it with:")
    print(shlex.join(["sketchlab", "run", str(out), "--data", study.source]))


def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the settings reference instead.")] = False,
) -> None:
    """Print the JSON Schema of study files, with which an editor completes and checks them.

    Example: sketchlab schema > study.schema.json
    """
    from sketchlab.config.schema import settings_reference, study_schema

    if markdown:
        print(settings_reference(), end="")
    else:
        print_json(study_schema())
