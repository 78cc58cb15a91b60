"""Event time: how far each partition has come, and so which windows can close."""

from dataclasses import dataclass, field
from time import time_ns

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel

NEVER = -(2**62)
IDLE_SECONDS = 5.0
# A leap in event time is believed once this many rows in a row have made it.
_WITNESSES = 10


@dataclass
class PartitionClock:
    time: int = NEVER
    leap_to: int = NEVER  # The earliest stamp among the rows that are leaping ahead.
    leapers: int = 0

    def observe(self, stamps: np.ndarray, trusted_step: int) -> np.ndarray:
        """The clock's time after each row."""
        readings = np.empty(len(stamps), np.int64)
        state = (self.time, self.leap_to, self.leapers)
        self.time, self.leap_to, self.leapers = _advance(
            frozen(stamps), trusted_step, *state, readings
        )
        return readings


@kernel
def _advance(
    stamps: np.ndarray,
    trusted_step: int,
    time: int,
    leap_to: int,
    leapers: int,
    readings: np.ndarray,
) -> tuple[int, int, int]:
    for row, stamp in enumerate(stamps):
        if stamp <= time + trusted_step:
            time, leapers = max(time, stamp), 0
        else:
            leap_to, leapers = min(leap_to, stamp) if leapers else stamp, leapers + 1
            if leapers == _WITNESSES:
                time, leapers = leap_to, 0
        readings[row] = time
    return time, leap_to, leapers


@dataclass
class EventClock:
    """The time of the slowest partition that is not idle. It never runs backwards.

    When all are idle it moves on by the time elapsed, and never jumps to the wall clock.
    """

    trusted_step: int
    time: int = NEVER
    partitions: dict[str, PartitionClock] = field(default_factory=dict)

    def observe(
        self, partition: str, stamps: np.ndarray, busy: frozenset[str], ahead: int | None
    ) -> np.ndarray:
        """The time as each row arrives. `busy` names the partitions that may still hold time back."""
        own = self.partitions.setdefault(partition, PartitionClock()).observe(
            stamps, self.trusted_step
        )
        others = self._holds(busy - {partition}, ahead)
        after = np.maximum(np.minimum(own, min(others)) if others else own, self.time)
        before, self.time = np.append(self.time, after[:-1]), int(after[-1])
        return before

    def settle(self, busy: frozenset[str], ahead: int | None, silence: float) -> None:
        """Between deliveries. `silence` is the seconds of it that have not yet been counted."""
        if holds := self._holds(busy, ahead):
            self.time = max(self.time, min(holds))
            return
        clocks = self.partitions.values()
        self.time = max([self.time, *(clock.time for clock in clocks)])
        for clock in sorted(
            (clock for clock in clocks if clock.leapers), key=lambda clock: clock.leap_to
        ):
            # Silence vouches for several rows that agree, but for one alone only if it is plausible.
            latest = time_ns() // 1000 if self.time == NEVER else self.time
            if clock.leapers > 1 or clock.leap_to <= latest + self.trusted_step:
                clock.time, clock.leapers = max(clock.time, clock.leap_to), 0
                self.time = max(self.time, clock.time)
        if self.time > NEVER:
            self.time += round(silence * 1e6)

    def believes(self, time: int, rows: int) -> bool:
        """False for a few rows that are far ahead of every partition."""
        furthest = max((clock.time for clock in self.partitions.values()), default=NEVER)
        return rows >= _WITNESSES or furthest == NEVER or time <= furthest + self.trusted_step

    def _holds(self, busy: frozenset[str], ahead: int | None) -> list[int]:
        times = [self.partitions.get(name, PartitionClock()).time for name in busy]
        return times if ahead is None else [*times, ahead]
