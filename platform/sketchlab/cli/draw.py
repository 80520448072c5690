"""`sketchlab draw`."""

from typing import Annotated

import typer

from sketchlab.cli.common import Device
from sketchlab.environment import DEFAULT_OUT
from sketchlab.errors import counted

Masks = Annotated[
    str | None, typer.Option(metavar="DIR", help="The photos' masks. By default, a masks folder in or beside theirs.")
]
MaskLayout = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="components, helen11, cagan19 or bisenet19. By default, as in training."),
]


def draw(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A best/<base> or runs/<id> folder, a study's, or an MLflow run.")
    ],
    photos: Annotated[str, typer.Argument(metavar="PHOTOS", help="An image, or a folder of images.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="Where the drawings go.")],
    masks: Masks = None,
    mask_layout: MaskLayout = None,
    batch: Annotated[int, typer.Option(min=1, metavar="N", help="Photos read ahead. It changes no pixel.")] = 8,
    device: Device = None,
    store: Annotated[str, typer.Option(metavar="DIR", help="For an MLflow run: its study's --out.")] = DEFAULT_OUT,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="First delete other models' drawings, and any file in the way.")
    ] = False,
) -> None:
    """Apply a trained model to photos of any size, and write a PNG for each. Run it again to resume.

    Example: sketchlab draw ~/sketchlab-runs/demo/best/panet holiday/ --out sketches/
    """
    from sketchlab import api

    drawn = api.draw(
        model,
        photos,
        out,
        masks=masks,
        mask_layout=mask_layout,
        batch=batch,
        device=device,
        store=store,
        overwrite=overwrite,
    )
    print(f"{counted(len(drawn), 'drawing')} in {out}.")
