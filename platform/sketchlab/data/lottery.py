"""The seeded draw behind every split."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from sketchlab.data.pairing import folded


def ranking(names: Sequence[str], seed: str) -> list[int]:
    """The names' positions, in drawn order. Ranking by hash, unlike a shuffle, barely moves when a name is added."""
    tickets = [hashlib.sha256(f"{seed}/{folded(name)}".encode()).digest() for name in names]
    return sorted(range(len(names)), key=tickets.__getitem__)


def draw(members: Sequence[tuple[str, int]], count: int, least: int, seed: str) -> set[int]:
    """From (name, group), whole groups that hold up to `count` names, or more if it takes that to reach `least`."""
    sizes = Counter(members[index][1] for index in ranking([name for name, _ in members], seed))
    drawn, held = set(), 0
    for group, size in sizes.items():
        if held + size <= count:
            drawn.add(group)
            held += size
    too_large = sorted((group for group in sizes if group not in drawn), key=sizes.__getitem__)
    for group in too_large[:-1]:  # one stays for training
        if held < least:
            drawn.add(group)
            held += sizes[group]
    return drawn
