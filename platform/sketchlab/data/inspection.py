"""`sketchlab data`: reads a whole data set as training would, and collects every problem."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from sketchlab.data.canvas import scaled_to_fit
from sketchlab.data.components import find_layout
from sketchlab.data.discovery import discover
from sketchlab.data.overlap import Overlap, fingerprint, first_copies
from sketchlab.data.pairing import Listing, Pair
from sketchlab.data.samples import Sample, decoded
from sketchlab.data.source import on_disk
from sketchlab.errors import UserError
from sketchlab.images import Size, resize, rgb, size_of, to_pillow
from sketchlab.storage import cached_file

PAIRS_SHOWN = 24
TILE = 128
COLUMNS = 4

_GAP, _CAPTION = 12, 18
_COMPONENT_COLOURS = ("#000000", "#e69f00", "#009e73", "#0072b2", "#f0e442", "#d52800", "#ffffff", "#cc79a7")
_COLOURS = np.array([ImageColor.getrgb(colour) for colour in _COMPONENT_COLOURS], np.uint8)


@dataclass(frozen=True)
class Inspection:
    listing: Listing
    sizes: dict[Pair, Size]  # of the pairs that could be decoded
    test_copies: dict[str, list[tuple[str, str]]]
    sheet: Image.Image | None  # some of the pairs, in which a wrong pairing or a shifted mask is seen at a glance

    def counts(self, only_set: str | None = None) -> dict[str, dict[str, Any]]:
        """For each split, its number of pairs, of masks, and of pairs of each size."""
        pairs = [pair for pair in self.listing.pairs if only_set in (None, pair.set)]
        counts: dict[str, dict[str, Any]] = {}
        for split in dict.fromkeys(pair.split for pair in pairs):
            members = [pair for pair in pairs if pair.split == split]
            sizes = Counter(self.sizes[pair] for pair in members if pair in self.sizes)
            counts[split] = {
                "pairs": len(members),
                "masks": sum(pair.mask is not None for pair in members),
                "sizes": {f"{height}x{width}": count for (height, width), count in sizes.most_common()},
            }
        return counts


def inspect_data(root: Path | str, mask_layout: str | None, sets: Sequence[str] = ()) -> Inspection:
    find_layout(mask_layout)
    folder = on_disk(root)
    listing = discover(folder, sets=sets)
    sizes, overlap, cards = _decode_all(listing, mask_layout)
    if copies := overlap.copies(list(sizes)):
        redrawn = discover(folder, sets=sets, copies=copies)
        listing.notes[:] = redrawn.notes
        if redrawn.pairs != listing.pairs:
            listing = redrawn
            sizes, overlap, cards = _decode_all(listing, mask_layout)
    readable = list(sizes)
    unused = {readable[row] for row in overlap.leaked_rows("val")}
    used = [pair for pair in listing.pairs if pair not in unused]
    listing = Listing(used, listing.problems, [*listing.notes, *overlap.notes(readable)])
    return Inspection(listing, sizes, overlap.test_copies(readable), _contact_sheet(cards) if cards else None)


def _decode_all(listing: Listing, mask_layout: str | None) -> tuple[dict[Pair, Size], Overlap, list[Image.Image]]:
    """Decodes the pairs, and adds their problems to the listing. The overlap's rows are the pairs with a size."""
    sizes, photos, sketches, cards, shown = {}, [], [], [], _pairs_to_show(listing.pairs)
    for pair, sample in decoded(listing.pairs, mask_layout, listing.problems):
        sizes[pair] = size_of(sample.photo)
        photos.append(fingerprint(sample.photo))
        sketches.append(fingerprint(sample.sketch))
        if pair in shown:
            cards.append(_card(sample))
    return sizes, Overlap(first_copies(photos), first_copies(sketches), [pair.split for pair in sizes]), cards


def save_sheet(sheet: Image.Image, path: Path | None) -> Path:
    """Without a path, the sheet goes into the cache, because the user's data folder is never written to."""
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


def _pairs_to_show(pairs: Sequence[Pair]) -> set[Pair]:
    """Evenly spaced pairs from every split of every set."""
    part = attrgetter("split", "set")
    parts = [list(members) for _, members in groupby(sorted(pairs, key=part), part)][:PAIRS_SHOWN]
    each = PAIRS_SHOWN // max(1, len(parts))
    return {members[index * len(members) // each] for members in parts for index in range(each)}


def _card(sample: Sample) -> Image.Image:
    """The photo, the sketch, and the masks over the photo."""
    size = scaled_to_fit(size_of(sample.photo), (TILE, TILE))
    tiles = [to_pillow(resize(rgb(pixels), size)) for pixels in (sample.photo, sample.sketch)]
    if sample.masks is not None:
        tiles.append(Image.blend(tiles[0], to_pillow(resize(_COLOURS[sample.masks.argmax(2)], size)), 0.55))
    result = Image.new("RGB", (TILE * len(tiles), TILE + _CAPTION), "white")
    for index, tile in enumerate(tiles):
        result.paste(tile, (index * tile.width, _CAPTION))
    ImageDraw.Draw(result).text((0, 2), f"{sample.split}: {sample.name}", "black", ImageFont.load_default(12))
    return result


def _contact_sheet(cards: Sequence[Image.Image]) -> Image.Image:
    width, height = max(each.width for each in cards) + _GAP, cards[0].height + _GAP
    rows = -(-len(cards) // COLUMNS)
    sheet = Image.new("RGB", (min(COLUMNS, len(cards)) * width + _GAP, rows * height + _GAP), "white")
    for index, each in enumerate(cards):
        row, column = divmod(index, COLUMNS)
        sheet.paste(each, (_GAP + column * width, _GAP + row * height))
    return sheet
