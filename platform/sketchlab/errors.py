"""Mistakes that the user can mend, and how they are worded."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

OUT_OF_MEMORY = re.compile("out of memory|low on memory|can't allocate memory|MemoryError|OOM killer", re.IGNORECASE)
MEMORY_ADVICE = (
    "It ran out of memory. Lower train.batch, data.size or model.width, or run fewer at once: resources.concurrency."
)
_EXAMPLES = 3  # of each kind of problem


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
    """Raises one error that lists all the problems, if there are any. Call it once the usable inputs are done."""
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise UserError(f"{counted(len(problems), 'problem')}:{listed}\n{way_out}")


@contextmanager
def reading_files(advice: str = "Check its permissions.") -> Iterator[None]:
    """Reports a file or folder that cannot be read as the user's mistake."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read ({error.strerror}). {advice}") from error


def grouped_problems(problems: Iterable[str]) -> list[str]:
    """Reports each kind of problem once. Problems are of one kind if their last sentence, the advice, is the same."""
    kinds = defaultdict(list)
    for problem in dict.fromkeys(problems):
        kinds[re.sub(r"\d+", "", problem.rpartition(". ")[2])].append(problem)
    return [alike[0] if len(alike) == 1 else _summary(alike) for alike in kinds.values()]


def _summary(alike: list[str]) -> str:
    # The examples are spread from first to last, since the first few often come from one folder.
    places = sorted({step * (len(alike) - 1) // (_EXAMPLES - 1) for step in range(_EXAMPLES)})
    causes = [alike[place].rpartition(". ")[0] or alike[place] for place in places]
    such_as = ", such as" if len(alike) > _EXAMPLES else ""
    return f"{len(alike)} of one kind{such_as}: {'; '.join(causes)}. {alike[0].rpartition('. ')[2]}"
