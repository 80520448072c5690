"""`sketchlab masks`."""

from pathlib import Path
from typing import Annotated

import typer

from sketchlab.errors import counted, raise_problems, some


def masks(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A data set's folder, or a folder of photos.")],
    parser: Annotated[
        str, typer.Option(help="A face parser on the Hugging Face hub, or its folder. The default is non-commercial.")
    ] = "jonathandinu/face-parsing",
    out: Annotated[Path | None, typer.Option(help="Write here, and not into masks/ beside each photos folder.")] = None,
    soft: Annotated[bool, typer.Option("--soft", help="Write probabilities (.mat) in place of label maps.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the masks that exist.")] = False,
    batch: Annotated[int, typer.Option(min=1, help="Photos parsed at once.")] = 4,
) -> None:
    """Make the component masks that CA-GAN needs, with a pretrained face parser. Only missing masks are made.

    Example: sketchlab masks cuhk
    """
    from sketchlab.data.faces.masking import SOFT_LAYOUT, make_masks

    result = make_masks(folder, out, parser, soft=soft, overwrite=overwrite, batch=batch)
    print(f"Wrote {counted(result.written, 'model-labelled mask')} to {some(result.folders)}.")
    if result.kept:
        print(f"Kept {counted(result.kept, 'existing mask')}; --overwrite replaces them.")
    if soft and result.written:
        print(f"Train on them with data.mask_layout={SOFT_LAYOUT}.")
    raise_problems(result.problems, "Crop such a photo closer to an upright face, or remove it, and run this again.")
