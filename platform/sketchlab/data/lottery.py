"""The seeded draw behind every split."""

import hashlib
from collections.abc import Sequence

from sketchlab.data.pairing import folded


def draw(names: Sequence[str], count: int, seed: str) -> set[int]:
    """Positions of `count` names. Ranking by hash, unlike a shuffle, barely moves when a name is added."""
    tickets = [hashlib.sha256(f"{seed}/{folded(name)}".encode()).digest() for name in names]
    return set(sorted(range(len(names)), key=tickets.__getitem__)[:count])
