"""Reads a whole data set as training would, and gathers every problem instead of stopping at the first."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from sketchlab.cache import cached_file
from sketchlab.data.components import find_layout
from sketchlab.data.contact_sheet import card, contact_sheet, to_show
from sketchlab.data.folders import discover
from sketchlab.data.listing import Listing, Pair, Split
from sketchlab.data.overlap import Overlap, Thumbnails
from sketchlab.data.samples import decoded
from sketchlab.data.source import on_disk
from sketchlab.errors import UserError
from sketchlab.images import Size, size_of


@dataclass(frozen=True)
class Survey:
    listing: Listing
    sizes: dict[tuple[str, Split], Counter[Size]]  # by set and split, of the pairs that could be decoded
    twins: dict[str, list[tuple[str, str]]]
    sheet: Image.Image | None


def survey(root: Path | str, mask_layout: str | None, sets: Sequence[str] = ()) -> Survey:
    find_layout(mask_layout)
    folder = on_disk(root)
    listing = discover(folder, sets=sets)
    sizes, overlap, cards = _read(listing, mask_layout)
    if copies := overlap.copies(list(sizes)):
        redrawn = discover(folder, sets=sets, copies=copies)
        if redrawn.pairs != listing.pairs:
            listing = redrawn
            sizes, overlap, cards = _read(listing, mask_layout)
    sound = list(sizes)
    unused = {sound[row] for row in overlap.unfit_for_validation(sound)}
    counts: dict[tuple[str, Split], Counter[Size]] = defaultdict(Counter)
    for pair, size in sizes.items():
        if pair not in unused:
            counts[pair.set, pair.split][size] += 1
    used = [pair for pair in listing.pairs if pair not in unused]
    listing = Listing(used, listing.problems, [*listing.notes, *overlap.notes(sound)])
    return Survey(listing, counts, overlap.test_twins(sound), contact_sheet(cards) if cards else None)


def _read(listing: Listing, mask_layout: str | None) -> tuple[dict[Pair, Size], Overlap, list[Image.Image]]:
    """Adds the problems to the listing. The overlap's rows are the pairs that have a size."""
    sizes, thumbnails, shown, cards = {}, Thumbnails(), to_show(listing.pairs), []
    for pair, sample in decoded(listing.pairs, mask_layout, listing.problems):
        sizes[pair] = size_of(sample.photo)
        thumbnails.add(sample.photo, sample.sketch)
        if pair in shown:
            cards.append(card(sample))
    return sizes, thumbnails.overlap(), cards


def save_sheet(sheet: Image.Image, path: Path | None) -> Path:
    """Without a path, into the cache: the user's data is never written to."""
    try:
        if path is None:
            name = f"sheets/{hashlib.sha256(sheet.tobytes()).hexdigest()[:12]}.png"
            return cached_file(name, lambda partial: sheet.save(partial, "PNG"))
        path = path.expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        sheet.save(path)
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"The contact sheet cannot be written ({error}). Give --sheet a writable .png file.") from None
    return path
