"""`sketchlab align`."""

from pathlib import Path
from typing import Annotated

import typer

from sketchlab.errors import counted, raise_problems


def align(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A data set's folder, or a folder of photos.")],
    out: Annotated[Path, typer.Option(help="The folder for the aligned copy.")],
    landmarks: Annotated[
        Path | None, typer.Option(help="The photos' landmark files, if not beside them or in landmarks/.")
    ] = None,
    sketch_landmarks: Annotated[
        Path | None, typer.Option(help="The sketches' own, if not beside them or in sketch_landmarks/.")
    ] = None,
    one_based: Annotated[
        bool, typer.Option("--one-based", help="The landmarks count pixels from 1, as MATLAB and 300-W do.")
    ] = False,
    mask_layout: Annotated[
        str | None, typer.Option(help="How the masks number their classes, as in data.mask_layout.")
    ] = None,
    keep_shape: Annotated[
        bool,
        typer.Option("--keep-shape", help="Only shift, turn and scale: the eyes reach their targets, not the mouth."),
    ] = False,
) -> None:
    """Align faces by their eyes and mouth, and crop them to 250x200: photo, sketch and mask together.

    The points come from a face's landmark file (3, 5 or 68 points) or, if it has none, from its mask.

    Example: sketchlab align originals --out aligned
    """
    from sketchlab.data.faces.aligning import Options, align_folder

    options = Options(
        landmarks=landmarks,
        sketch_landmarks=sketch_landmarks,
        one_based=one_based,
        mask_layout=mask_layout,
        keep_shape=keep_shape,
    )
    result = align_folder(folder, out, options)
    print(
        f"Aligned {counted(result.by_landmarks + result.by_masks, 'face')} into {out}: "
        f"{result.by_landmarks} by landmarks, {result.by_masks} by masks."
    )
    raise_problems(
        result.problems,
        "A face needs a landmark file of its photo's name in landmarks/, or a mask (`sketchlab masks` makes them). "
        "Mend or remove those above, and run this again.",
    )
