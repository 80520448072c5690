"""Groups of pairs that must stay on one side of a drawn split."""

from collections.abc import Hashable, Iterable, Sequence

FURTHER_SKETCH = ", sketch "  # "anna, sketch 2" names the second pair of one photo


def face_in(name: str) -> str:
    """The part of a pair's name that all the pairs of one photo share."""
    return name.partition(FURTHER_SKETCH)[0]


def connected(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each of `count` items, the first one that a chain of links joins it to (union-find)."""
    parents = list(range(count))

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for link in links:
        first, second = sorted(map(root, link))
        parents[second] = first
    return [root(item) for item in range(count)]


def grouped(keys: Sequence[Iterable[Hashable]]) -> list[int]:
    """Each item's group. Items that share a key are in the same one."""
    first: dict[Hashable, int] = {}
    return connected(len(keys), ((first.setdefault(key, item), item) for item, own in enumerate(keys) for key in own))
