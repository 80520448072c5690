"""Progress and time left on standard error: a live bar in a terminal, a line now and then in a log."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Self, TypeVar

import rich.progress
from rich.console import Console
from rich.table import Column

T = TypeVar("T")

LOG_INTERVAL_SECONDS = 15

# Names come from users, so nothing in them is read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """Follows one piece of work."""

    def __init__(self, title: str) -> None:
        self._title, self._segment = title, ""
        self._started = self._segment_started = self._logged = time.monotonic()
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(20),
            rich.progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False)),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task(title, total=1)

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bar.stop()

    def update(self, done: float, detail: str = "", segment: str = "", done_before: float = 0) -> None:
        """`done` is a share of the work. If its parts go at different speeds, it is a share of the part `segment`.

        `done_before` is the share that was complete at the start, as on resuming.
        """
        now = time.monotonic()
        if segment != self._segment:
            self._segment, self._segment_started = segment, now
        parts = [
            f"{done:.0%} of {segment}" if segment else f"{done:.0%}",
            detail,
            f"{duration(now - self._started)} spent",
        ]
        if done > done_before:
            left = duration((now - self._segment_started) * (1 - done) / (done - done_before))
            parts.append(f"about {left} left in it" if segment else f"about {left} left")
        line = f"{self._title}: {', '.join(filter(None, parts))}"
        self._bar.update(self._task, completed=done, description=line)
        if not console.is_terminal and now - self._logged >= LOG_INTERVAL_SECONDS:
            self._logged = now
            say(line)


def tracked(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Yields the items, and shows how far the caller has got with them."""
    with Progress(title) as progress:
        for count, item in enumerate(items, 1):
            yield item
            progress.update(count / total, f"{count} of {total}")
