"""Mistakes that the user can mend."""

import difflib
import re
from collections.abc import Iterable, Sequence

OUT_OF_MEMORY = re.compile("out of memory|low on memory|can't allocate memory|MemoryError|OOM killer", re.IGNORECASE)
MEMORY_ADVICE = (
    "It ran out of memory. Lower train.batch, data.size or model.width, or run fewer at once: resources.concurrency."
)


class UserError(Exception):
    """Its message names the cause and the way out. Commands print it and exit with status 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them if none is near."""
    options = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), options, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(options)}."


def some(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, and a count of the rest."""
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def raise_problems(problems: Sequence[str], way_out: str) -> None:
    """Names every input that was left out, once the others are done."""
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise UserError(f"{counted(len(problems), 'problem')}:{listed}\n{way_out}")
