"""Which windows a time falls in."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from subflock.models.errors import InputError

MAX_OVERLAP = 1000


@dataclass(frozen=True)
class Windowing:
    """In microseconds. Windows start at multiples of `slide` from 1970, as Beam's do."""

    window: int
    slide: int
    lateness: int

    @classmethod
    def of(cls, options: Namespace) -> "Windowing":
        size, slide = options.window, options.window if options.slide is None else options.slide
        if not 1000 <= slide <= size <= MAX_OVERLAP * slide:
            raise InputError(
                f"--window must be 1ms or more, and from 1 to {MAX_OVERLAP} times --slide"
            )
        return cls(
            size,
            slide,
            min(size // 10, 5_000_000) if options.lateness is None else options.lateness,
        )

    def members(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The start of each window that these times fall in, and the positions of those in it."""
        order = np.argsort(times, kind="stable")
        ordered = times[order]
        latest = np.unique(ordered // self.slide * self.slide).tolist()
        for start in sorted(
            {start for last in latest for start in range(last, last - self.window, -self.slide)}
        ):
            if len(inside := order[slice(*np.searchsorted(ordered, [start, start + self.window]))]):
                yield start, np.sort(inside)
