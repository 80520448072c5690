"""`sketchlab figure`."""

import re
from typing import Annotated

import typer

from sketchlab.cli.draw import MaskLayout, Masks
from sketchlab.cli.options import Device, Out
from sketchlab.environment import DEFAULT_OUT
from sketchlab.errors import UserError


def figure(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A finished study: its name, file or folder.")],
    kind: Annotated[
        str | None, typer.Argument(metavar="[KIND]", help="losses, grid, sampling, capm or blur. By default, all.")
    ] = None,
    out: Out = DEFAULT_OUT,
    data: Annotated[str | None, typer.Option(metavar="DIR", help="The study's data, if it has moved.")] = None,
    base: Annotated[str | None, typer.Option(metavar="NAME", help="One of the study's bases.")] = None,
    row: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A row to show. Repeat it for more.")] = None,
    face: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A face to show. Repeat it for more.")] = None,
    count: Annotated[int, typer.Option(min=1, max=24, metavar="N", help="How many faces, if none is named.")] = 4,
    validation: Annotated[
        bool, typer.Option("--validation", help="Validation faces, in place of test faces. Shows runs under way too.")
    ] = False,
    photos: Annotated[str | None, typer.Option(metavar="DIR", help="Your own images, in place of test faces.")] = None,
    masks: Masks = None,
    mask_layout: MaskLayout = None,
    pixel: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="For sampling: a pixel of the photo. Repeat it for more.")
    ] = None,
    smooth: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For losses: epochs averaged. By default a tenth, up to 40.")
    ] = None,
    device: Device = None,
) -> None:
    """Draw the papers' figures from a finished study, as PDF and PNG in its paper-figures folder.

    Example: sketchlab figure panet-table4 sampling --pixel 100,140
    """
    from sketchlab.report.figures.choices import Choices
    from sketchlab.report.figures.make import make_figures
    from sketchlab.report.find import find_record

    choices = Choices(
        data=data,
        rows=row or (),
        faces=face or (),
        count=count,
        validation=validation,
        photos=photos,
        masks=masks,
        mask_layout=mask_layout,
        pixels=[_row_and_column(text) for text in pixel or ()],
        smooth=smooth,
        device=device,
    )
    for path in make_figures(find_record(study, out), kind, base, choices):
        print(path)


def _row_and_column(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*", text)
    if not numbers:
        raise UserError(f"--pixel is {text!r}. Write X,Y from the photo's top left corner, as in 100,140.")
    return int(numbers[2]), int(numbers[1])
