"""`sketchlab data`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sketchlab.cli.output import print_json, print_table
from sketchlab.errors import UserError, counted, some

if TYPE_CHECKING:
    from sketchlab.data.survey import Survey


def data(
    source: Annotated[str, typer.Argument(metavar="DIR", help="A folder of pairs, a list of them, or a bucket URI.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every pair and problem as JSON.")] = False,
    sets: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Keep only these sets, as in style0,style2.")
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where the contact sheet goes, if not into the cache.")
    ] = None,
    mask_layout: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="How the masks number their classes: helen11, cagan19 or bisenet19."),
    ] = None,
) -> None:
    """Show how a data set is read, and its problems.

    Every file is decoded, to find those that are damaged, blank, of the wrong size, inverted, swapped or copies.
    Problems give exit status 2.

    Example: sketchlab data ~/faces/FS2K --sets style0 --sheet pairs.png
    """
    from sketchlab.data.problems import by_kind
    from sketchlab.data.source import label
    from sketchlab.data.survey import save_sheet, survey

    names = [name.strip() for given in sets or () for name in given.split(",") if name.strip()]
    found = survey(source, mask_layout, names)
    listing, problems = found.listing, by_kind(found.listing.problems)
    saved = save_sheet(found.sheet, sheet) if found.sheet else None
    by_set = {name: _splits(found, name) for name in sorted({pair.set for pair in listing.pairs})}
    if as_json:
        print_json(
            asdict(listing)
            | {"problems": problems, "all_problems": listing.problems}
            | {"splits": _splits(found), "sets": by_set, "overlap": found.twins, "sheet": saved}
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


def _splits(found: "Survey", only_set: str | None = None) -> dict[str, dict[str, Any]]:
    pairs = [pair for pair in found.listing.pairs if only_set in (None, pair.set)]
    splits: dict[str, dict[str, Any]] = {}
    for split in dict.fromkeys(pair.split for pair in pairs):
        members = [pair for pair in pairs if pair.split == split]
        sizes: Counter[tuple[int, int]] = Counter()
        for name in sorted({pair.set for pair in members}):
            sizes.update(found.sizes[name, split])
        splits[split] = {
            "pairs": len(members),
            "masks": sum(pair.mask is not None for pair in members),
            "sizes": {f"{height}x{width}": count for (height, width), count in sizes.most_common()},
        }
    return splits


def _print_counts(by_set: dict[str, dict[str, dict[str, Any]]]) -> None:
    rows = []
    for name, splits in by_set.items():
        for split, counts in splits.items():
            sizes = some([f"{size} ({count})" for size, count in counts["sizes"].items()], 3)
            rows.append([name, split, str(counts["pairs"]), str(counts["masks"]), sizes])
    first = 0 if any(by_set) else 1
    print_table(["set", "split", "pairs", "masks", "height x width"][first:], [row[first:] for row in rows])
