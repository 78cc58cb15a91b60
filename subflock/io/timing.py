"""Gives what a source delivers the event time at which it arrives."""

from collections.abc import Iterator
from itertools import pairwise
from time import monotonic

import numpy as np

from subflock.io.sources import Delivery
from subflock.models.block import Block, Reject
from subflock.models.stream.clock import EventClock, StampSorter

_ALL = "all rows"  # The partition of a source that accounts for its partitions itself.


class Timing:
    """Feeds a clock from deliveries."""

    def __init__(self, clock: EventClock) -> None:
        self.clock, self._sorter = clock, StampSorter()
        self._counted_until = monotonic()

    def timed(self, delivery: Delivery) -> Iterator[tuple[int, Block | Reject]]:
        """Blocks are cut wherever a window would close, as if their rows had come one by one."""
        windowing = self.clock.windowing
        for item in delivery.items:
            if isinstance(item, Reject):
                yield self.clock.time, item
            elif isinstance(item, Block) and len(item):
                arrivals = self._arrivals(item, delivery)
                closed = windowing.last_start(arrivals - windowing.deadline(0))
                cuts = [0, *(np.flatnonzero(np.diff(closed)) + 1).tolist(), len(item)]
                for first, stop in pairwise(cuts):
                    yield int(arrivals[first]), item.take(slice(first, stop))

    def settle(self, delivery: Delivery, *, hurried: bool = False) -> None:
        """Moves the clock on after a delivery, by the time elapsed if the source is idle."""
        now, busy = monotonic(), delivery.busy
        if delivery.disorder is not None:
            if len(stamps := self._sorter.release(delivery.disorder, self.clock.time)):
                self.clock.observe(_ALL, stamps, frozenset(), None)
            busy = frozenset([_ALL] if busy else [])
        self.clock.settle(busy, delivery.ahead, now - self._counted_until, hurried=hurried)
        if delivery.items or not busy:
            self._counted_until = now - delivery.age

    def _arrivals(self, block: Block, delivery: Delivery) -> np.ndarray:
        assert block.times is not None
        if delivery.floors is not None:
            return self.clock.observe(_ALL, delivery.floors, frozenset(), None)
        if delivery.disorder is None:
            return self.clock.observe(block.file or "", block.times, delivery.busy, delivery.ahead)
        self._sorter.add(block.times)
        return np.full(len(block), self.clock.time)
