"""The commands that check and prepare a data set: `data`, `masks` and `align`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from sketchlab.cli.common import print_json, print_table
from sketchlab.errors import UserError, counted, grouped_problems, raise_problems, some

PhotoFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A data set's folder, or a folder of photos.")]
MaskLayoutName = Annotated[
    str | None, typer.Option(metavar="NAME", help="How the masks number their classes: helen11, cagan19 or bisenet19.")
]


def data(
    source: Annotated[str, typer.Argument(metavar="DIR", help="A folder of pairs, a list of them, or a bucket URI.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every pair and problem as JSON.")] = False,
    sets: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Keep only these sets, as in style0,style2.")
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where the contact sheet goes, if not into the cache.")
    ] = None,
    mask_layout: MaskLayoutName = None,
) -> None:
    """Show how a data set is read, and its problems.

    Every file is decoded, to find those that are damaged, blank, of the wrong size, inverted, swapped or copies.
    Problems give exit status 2.

    Example: sketchlab data ~/faces/FS2K --sets style0 --sheet pairs.png
    """
    from sketchlab.data.inspection import inspect_data, save_sheet
    from sketchlab.data.source import label

    names = [name.strip() for given in sets or () for name in given.split(",") if name.strip()]
    found = inspect_data(source, mask_layout, names)
    listing, problems = found.listing, grouped_problems(found.listing.problems)
    saved = save_sheet(found.sheet, sheet) if found.sheet else None
    by_set = {name: found.counts(name) for name in sorted({pair.set for pair in listing.pairs})}
    if as_json:
        print_json(
            asdict(listing)
            | {"problems": problems, "all_problems": listing.problems}
            | {"splits": found.counts(), "sets": by_set, "overlap": found.test_copies, "sheet": saved}
        )
    else:
        _print_counts(by_set)
        for note in listing.notes:
            print(f"Note: {note}")
        for problem in problems:
            print(f"Problem: {problem}")
        if not problems:
            print("No problems.")
        if saved:
            print(f"Contact sheet: {saved}")
    if problems:
        raise UserError(f"{label(source)} has {counted(len(problems), 'problem')}.")


def _print_counts(by_set: dict[str, dict[str, dict[str, Any]]]) -> None:
    rows = []
    for name, splits in by_set.items():
        for split, counts in splits.items():
            sizes = some([f"{size} ({count})" for size, count in counts["sizes"].items()], 3)
            rows.append([name, split, str(counts["pairs"]), str(counts["masks"]), sizes])
    first = 0 if any(by_set) else 1
    print_table(["set", "split", "pairs", "masks", "height x width"][first:], [row[first:] for row in rows])


def masks(
    folder: PhotoFolder,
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
    from sketchlab.data.masking import SOFT_LAYOUT, make_masks

    result = make_masks(folder, out, parser, soft=soft, overwrite=overwrite, batch=batch)
    print(f"Wrote {counted(result.written, 'model-labelled mask')} to {some(result.folders)}.")
    if result.kept:
        print(f"Kept {counted(result.kept, 'existing mask')}; --overwrite replaces them.")
    if soft and result.written:
        print(f"Train on them with data.mask_layout={SOFT_LAYOUT}.")
    raise_problems(result.problems, "Crop such a photo closer to an upright face, or remove it, and run this again.")


def align(
    folder: PhotoFolder,
    out: Annotated[Path, typer.Option(help="The folder for the aligned copy.")],
    landmarks: Annotated[
        Path | None, typer.Option(help="The photos' landmark files, if not beside them or in landmarks/.")
    ] = None,
    sketch_landmarks: Annotated[
        Path | None, typer.Option(help="The sketches' landmark files, if not beside them or in sketch_landmarks/.")
    ] = None,
    one_based: Annotated[
        bool, typer.Option("--one-based", help="The landmarks count pixels from 1, as MATLAB and 300-W do.")
    ] = False,
    mask_layout: MaskLayoutName = None,
    keep_shape: Annotated[
        bool, typer.Option("--keep-shape", help="Only shift, turn and scale. It places the eyes, but not the mouth.")
    ] = False,
) -> None:
    """Align faces by their eyes and mouth, and crop them to 250x200: photo, sketch and mask together.

    The points come from a face's landmark file (3, 5 or 68 points) or, if it has none, from its mask.

    Example: sketchlab align originals --out aligned
    """
    from sketchlab.data.align import AlignOptions, align_folder

    result = align_folder(folder, out, AlignOptions(landmarks, sketch_landmarks, one_based, mask_layout, keep_shape))
    print(
        f"Aligned {counted(result.by_landmarks + result.by_masks, 'face')} into {out}: "
        f"{result.by_landmarks} by landmarks, {result.by_masks} by masks."
    )
    raise_problems(
        result.problems,
        "A face needs a landmark file of its photo's name in landmarks/, or a mask (`sketchlab masks` makes them). "
        "Mend or remove those above, and run this again.",
    )
