"""Says each kind of problem once."""

import re
from collections import defaultdict
from collections.abc import Iterable

EXAMPLES = 3


def by_kind(problems: Iterable[str]) -> list[str]:
    """A problem's last sentence is its way out. Those that share one, but for its numbers, are of one kind."""
    kinds = defaultdict(list)
    for problem in dict.fromkeys(problems):
        kinds[re.sub(r"\d+", "", problem.rpartition(". ")[2])].append(problem)
    return [alike[0] if len(alike) == 1 else _summary(alike) for alike in kinds.values()]


def _summary(alike: list[str]) -> str:
    # From first to last, since the first few often come from one folder.
    places = sorted({step * (len(alike) - 1) // (EXAMPLES - 1) for step in range(EXAMPLES)})
    causes = [alike[place].rpartition(". ")[0] or alike[place] for place in places]
    such_as = ", such as" if len(alike) > EXAMPLES else ""
    return f"{len(alike)} of one kind{such_as}: {'; '.join(causes)}. {alike[0].rpartition('. ')[2]}"
