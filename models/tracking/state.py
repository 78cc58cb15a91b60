"""All that is remembered of one stream's clusters, and how it fades."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from subflock.models.rphash.model import RPHashModel
from subflock.models.stream.windowing import NEVER
from subflock.models.tracking.events import Event, deaths, described
from subflock.models.tracking.memory import Memory, capacity
from subflock.models.tracking.tracks import Tracks

HALF_LIVES_TO_DIE = 4
# The memory is searched again once this share of its rows is new: while it grows, and after. Lower
# shares cost more time.
_NEW_WHILE_GROWING, _NEW_ONCE_FULL = 0.2, 0.6


def lifetime(half_life: int, slide: int) -> int:
    """How long a cluster or a key lasts without rows, in whole slides."""
    return -(-HALF_LIVES_TO_DIE * half_life // slide) * slide


@dataclass
class TrackerState:
    """Times are in microseconds. `memory` is a fair sample of recent rows."""

    half_life: int
    time: int  # The end of the last window.
    columns: tuple[str, ...]
    tracks: Tracks
    memory: Memory
    units: np.ndarray | None = None
    latest: RPHashModel | None = None
    rows_seen: int = 0
    has_baseline: bool = False  # Then every cluster is an incident, however late it is found.
    searched_at: int = NEVER  # When the memory was last searched for clusters.
    lone_radius: float = 0.0  # A group this tight is a cluster even with nothing to stand out from.

    @classmethod
    def blank(cls, half_life: int, time: int, columns: tuple[str, ...]) -> Self:
        tracks = Tracks.newborn(np.empty(0, np.int64), np.empty((0, len(columns))), time)
        return cls(half_life, time, columns, tracks, Memory.empty(len(columns)))

    @classmethod
    def warm(cls, half_life: int, time: int, model: RPHashModel) -> Self:
        tracker = cls.blank(half_life, time, model.columns)
        tracks, rows = Tracks.of_model(model, time), model.rows.used
        return replace(tracker, tracks=tracks, units=model.units, latest=model, rows_seen=rows)

    def shrink(self, max_bytes: int) -> None:
        """Forgets the rows of highest rank, until the rest fit in this size."""
        self.memory = self.memory.within(max_bytes)

    @property
    def is_learning(self) -> bool:
        """Whether it has seen fewer rows than its memory can hold."""
        return self.rows_seen < capacity(len(self.tracks))

    def is_due_for_search(self, new_rows: int, time: int) -> bool:
        """Often while the memory has room for the new rows, and then once in a cluster's lifetime."""
        times = self.memory.times[~self.memory.is_usual]
        unsearched = new_rows + np.count_nonzero(times > self.searched_at)
        share = unsearched / max(1, len(times) + new_rows)
        if self.rows_seen + new_rows <= capacity(len(self.tracks)) or not len(self.tracks):
            return bool(share >= _NEW_WHILE_GROWING)
        is_due = self.is_learning or self.searched_at <= self.cutoff(time)
        return bool(is_due and share >= _NEW_ONCE_FULL)

    def next_ending(self, slide: int) -> int:
        """The end of the window in which silence would kill a cluster or, with none, the tracker."""
        last_seen_at = int(self.tracks.last_seen_at.min(initial=self.time))
        return last_seen_at + lifetime(self.half_life, slide)

    def pass_silent_window(self, end: int) -> RPHashModel:
        """The model of a window with no rows."""
        assert self.latest
        topics = self.latest.topics_by_id()
        events = [described(event, topics) for event in self._expire(end)]
        self.latest = replace(self.latest.after_silence(self.tracks.ids), events=tuple(events))
        return self.latest

    def rewind(self, time: int) -> None:
        """Takes back whatever is dated after this time, since the clock was wrong."""
        self.memory.ranks = self.memory.ranks + max(0, self.time - time) / self.half_life
        self.time = min(self.time, time)
        self.tracks.last_seen_at = np.minimum(self.tracks.last_seen_at, time)
        self.tracks.born_at = np.minimum(self.tracks.born_at, time)
        self.memory.times = np.minimum(self.memory.times, time)
        self.searched_at = min(self.searched_at, time)

    def cutoff(self, time: int) -> int:
        return time - HALF_LIVES_TO_DIE * self.half_life

    def _expire(self, time: int) -> list[Event]:
        """Lets go of the clusters that are too old by this time, and of their rows."""
        cutoff = self.cutoff(time)
        dead, self.tracks = (
            self.tracks.ids[self.tracks.last_seen_at <= cutoff],
            self.tracks[self.tracks.last_seen_at > cutoff],
        )
        self.memory = self.memory.without(dead)
        return deaths(dead)
