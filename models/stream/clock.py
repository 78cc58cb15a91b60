"""Event time on one machine: how far the rows have come, and so which windows can close."""

from collections import deque
from dataclasses import dataclass, field
from time import monotonic, time_ns

import numpy as np

from subflock.models.kernels.compiling import kernel
from subflock.models.stream.windowing import NEVER, WITNESSES, Windowing

IDLE_SECONDS = 5.0
# Time passes a stamp only when this many rows in a row have. A device with a fast clock would have
# to send them all with no other row between.
_RUN = 64
# Rows from before a pause this long no longer hold time back, so a trickle closes windows at once.
_PAUSE_SECONDS = 0.25
_FOREVER = -NEVER
_MOST_STAMPS_HELD = 1_000_000


def wall_time() -> int:
    return time_ns() // 1000


@kernel
def _read(
    stamps: np.ndarray, floor: int, reached: int, step: int, free: int, out: np.ndarray
) -> int:
    """For each of the last rows, the earliest stamp of the run from it on, and how far steps reach."""
    for place in range(out.shape[1]):
        first = max(0, min(len(stamps) - out.shape[1] + place, len(stamps) - _RUN))
        earliest = _FOREVER
        for stamp in stamps[first : first + _RUN]:
            earliest = min(earliest, stamp if stamp >= floor else _FOREVER)
        earliest = NEVER if earliest == _FOREVER else earliest
        if reached == NEVER or earliest <= max(reached + step, free):
            reached = max(reached, earliest)
        out[0, place], out[1, place] = earliest, reached
    return reached


@dataclass
class EventClock:
    """The time of the slowest partition that is not idle, in microseconds.

    It follows the rows in steps of up to `Windowing.step`, and waits for this machine's clock if it
    is about to pass it. A longer leap must stand uncontradicted for `patience` seconds, and is never
    believed if it leads into the future.
    """

    windowing: Windowing
    time: int = NEVER
    reached: int = NEVER  # How far any partition has come without a leap.
    recent: dict[str, np.ndarray] = field(default_factory=dict)  # Each partition's last stamps.
    patience: float = IDLE_SECONDS

    def __post_init__(self) -> None:
        self._readings: dict[str, int] = {}
        self._heard_at: dict[str, float] = {}
        self._moved_at = self._agreed_at = monotonic()
        self._began_in_future = self.is_future(self.reached)

    def resume(self, time: int, reached: int, recent: dict[str, np.ndarray]) -> None:
        self.time, self.reached, self.recent = time, reached, recent
        self.__post_init__()

    def is_future(self, time: int) -> bool:
        return time > wall_time() + self.windowing.step

    def rewind(self, stamps: np.ndarray) -> bool:
        """Goes back to these rows, if a bad clock was all that it had heard before them."""
        if not self._began_in_future or self.is_future(earliest := int(stamps.min())):
            return False
        self.resume(NEVER, earliest, {})
        return True

    def observe(
        self, partition: str, stamps: np.ndarray, busy: frozenset[str], ahead: int | None
    ) -> np.ndarray:
        """The time as each row arrives. `busy` names the partitions that may still hold time back."""
        now, step = monotonic(), self.windowing.step
        run = np.append(self.recent.get(partition, stamps[:0]), stamps)
        self.recent[partition] = run[-_RUN:].copy()
        is_live = 0 < self.patience < np.inf
        if is_live and now - self._heard_at.get(partition, now) > _PAUSE_SECONDS:
            run = stamps.copy()
        self._heard_at[partition] = now
        # Late rows hold nothing back. Nor, after a while, does a clock that has stopped.
        floor = self.time + (now - self._moved_at > max(IDLE_SECONDS, step / 1e6))
        free = NEVER if self.patience else wall_time() + step
        readings, reached = found = np.empty((2, len(stamps)), np.int64)
        was_blank = self.reached == NEVER
        self.reached = _read(run, floor, self.reached, step, free, found)
        self._began_in_future |= was_blank and self.is_future(int(reached[0]))
        self._readings[partition] = int(readings[-1]) if readings[-1] > NEVER else _FOREVER
        if ((stamps >= floor) & (stamps <= self.reached + step)).any():
            self._agreed_at = now
        limit = min(self._holds(busy - {partition}, ahead), default=_FOREVER)
        targets = np.minimum(readings, limit)
        after = np.maximum.accumulate(np.where(targets <= reached, targets, NEVER))
        after = np.minimum(after, self._ceiling())
        before = np.maximum(np.append(NEVER, after[:-1]), self.time)
        self._move(int(after[-1]))
        return before

    def settle(
        self, busy: frozenset[str], ahead: int | None, silence: float, *, hurried: bool = False
    ) -> None:
        """Between deliveries. `silence` is the seconds of it that have not yet been counted."""
        if holds := self._holds(busy, ahead):
            target = min(holds)
            if hurried or monotonic() - self._agreed_at >= self.patience:
                self._believe(target)
            self._move(min(target if target <= self.reached else NEVER, self._ceiling()))
            return
        self._believe(self.witnessed())
        latest = NEVER
        for stamp in sorted(np.concatenate([[NEVER], *self.recent.values()]).tolist()):
            if stamp <= self.reached + self.windowing.step or self._is_present(stamp):
                latest, self.reached = stamp, max(self.reached, stamp)
        if (time := max(self.time, latest)) > NEVER:
            self._move(min(time + round(silence * 1e6), self._ceiling()))
            self.reached = max(self.reached, self.time)

    def witnessed(self) -> int:
        """The latest time that the last few rows of some partition agree on."""
        runs = (run[-WITNESSES:] for run in self.recent.values() if len(run) >= WITNESSES)
        return max((int(run.min()) for run in runs), default=NEVER)

    def _is_present(self, time: int) -> bool:
        return abs(time - wall_time()) <= self.windowing.step

    def _believe(self, time: int) -> None:
        if time < _FOREVER and (self.is_future(self.reached) or not self.is_future(time)):
            self.reached = max(self.reached, time)

    def _ceiling(self) -> int:
        """A stream that has run on into the future step by step is simulated, and has no ceiling."""
        return _FOREVER if self.is_future(self.reached) else wall_time() + self.windowing.lateness

    def _move(self, time: int) -> None:
        if time > self.time:
            self.time, self._moved_at = time, monotonic()

    def _holds(self, busy: frozenset[str], ahead: int | None) -> list[int]:
        times = [self._readings.get(name, NEVER) for name in busy]
        return times if ahead is None else [*times, ahead]


class StampSorter:
    """Puts an unordered source's stamps in order, once no earlier one has come for a while."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, np.ndarray]] = deque()
        self._held = np.empty(0, np.int64)

    def add(self, stamps: np.ndarray) -> None:
        self._recent.append((monotonic(), np.sort(stamps)))

    def release(self, seconds: float, floor: int) -> np.ndarray:
        """Those that came over this long ago, and precede every later one from `floor` on."""
        older = []
        while self._recent and self._recent[0][0] <= monotonic() - seconds:
            older.append(self._recent.popleft()[1])
        if older:
            self._held = np.sort(np.concatenate([self._held, *older]))[:_MOST_STAMPS_HELD]
        firsts = (stamps[np.searchsorted(stamps, floor) :][:1] for _, stamps in self._recent)
        earliest = np.concatenate([[_FOREVER], *firsts]).min()
        released, self._held = np.split(
            self._held, [np.searchsorted(self._held, earliest, "right")]
        )
        return released
