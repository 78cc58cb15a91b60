"""Which windows a row falls in, and when it is late for them. Times are in microseconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from subflock.models.block import Block, LateRow
from subflock.models.errors import InputError

NEVER = -(2**62)
MAX_OVERLAP = 1000
WITNESSES = 10  # Fewer rows than this never make a leap in time believable.


def iso_time(microseconds: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)
    return moment.isoformat().replace("+00:00", "Z")


@dataclass(frozen=True)
class Windowing:
    """Windows start at `offset` and every `slide` from there, as Beam's do."""

    window: int
    slide: int
    lateness: int = 0
    offset: int = 0

    def __post_init__(self) -> None:
        if not 1000 <= self.slide <= self.window <= MAX_OVERLAP * self.slide:
            raise InputError(
                f"the window must be 1ms or more, and from 1 to {MAX_OVERLAP} times the slide"
            )
        if self.lateness < 0:
            raise InputError("the lateness cannot be negative")

    @property
    def step(self) -> int:
        """Event time that moves on by more than this at once has made a leap."""
        return 2 * self.window + self.lateness

    def deadline(self, start: int) -> int:
        """The event time at which this window closes."""
        return start + self.window + self.lateness

    def last_start(self, time: Any) -> Any:
        """Of the last window that a time, or each of an array, falls in."""
        return time - (time - self.offset) % self.slide

    def split(self, block: Block) -> Iterator[tuple[int, Block]]:
        """The start of each window that has some of these rows, and those rows."""
        assert block.times is not None
        order = np.argsort(block.times, kind="stable")
        ordered = block.times[order]
        lasts = np.unique(self.last_start(ordered)).tolist()
        starts = {start for last in lasts for start in range(last, last - self.window, -self.slide)}
        for start in sorted(starts):
            inside = order[slice(*np.searchsorted(ordered, [start, start + self.window]))]
            if len(inside):
                yield start, block if len(inside) == len(block) else block.take(np.sort(inside))

    def late_rows(self, start: int, block: Block) -> list[LateRow]:
        """Of rows that this window has closed on, those for which it was the last."""
        assert block.times is not None
        late = []
        for row in np.flatnonzero(self.last_start(block.times) == start).tolist():
            reject = block.reject(row, f"late: its time is {iso_time(int(block.times[row]))}")
            late.append(LateRow(*reject)._replace(record=block.record(row) or None))
        return late


@dataclass
class Horizon:
    """When an input ends, tells the windows that time really reached from those of a bad clock.

    Past a leap, windows count once they hold some rows, and half as many as the last before it.
    """

    end: int = NEVER  # Of the last window that counts.
    rows: int = 0  # In that window.
    rows_beyond: int = 0

    def add(self, end: int, rows: int, windowing: Windowing, now: int) -> None:
        """Takes the windows in order. `now` is this machine's time."""
        self.rows_beyond += rows
        future = now + windowing.step + windowing.window
        has_support = self.rows_beyond >= max(WITNESSES, self.rows / 2)
        is_possible = end <= future or self.end > future
        if self.end == NEVER or end <= self.end + windowing.step or (has_support and is_possible):
            self.end, self.rows, self.rows_beyond = max(self.end, end), rows, 0
