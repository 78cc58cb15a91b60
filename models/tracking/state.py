"""All that is remembered of one stream's clusters, and how it fades."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from subflock.models.rphash.model import RPHashModel
from subflock.models.tracking.events import Event, deaths
from subflock.models.tracking.memory import Memory
from subflock.models.tracking.tracks import Tracks

HALF_LIVES_TO_DIE = 4


def lifetime(half_life: int, slide: int) -> int:
    """How long a cluster or a key lasts without rows, in whole slides."""
    return -(-HALF_LIVES_TO_DIE * half_life // slide) * slide


@dataclass
class TrackerState:
    """Times are in microseconds. `memory` is a fair sample of recent rows; `strays` the latest noise."""

    half_life: int
    time: int  # The end of the last window.
    columns: tuple[str, ...]
    tracks: Tracks
    memory: Memory
    strays: Memory
    units: np.ndarray | None = None
    latest: RPHashModel | None = None
    rows_seen: int = 0
    lone_radius: float = 0.0  # A group this tight is a cluster even with nothing to stand out from.

    @classmethod
    def blank(cls, half_life: int, time: int, columns: tuple[str, ...]) -> Self:
        tracks = Tracks.newborn(np.empty(0, np.int64), np.empty((0, len(columns))), time)
        memory = Memory.empty(len(columns))
        return cls(half_life, time, columns, tracks, memory, memory)

    @classmethod
    def warm(cls, half_life: int, time: int, model: RPHashModel) -> Self:
        tracker = cls.blank(half_life, time, model.columns)
        tracks, rows = Tracks.of_model(model, time), model.rows.used
        return replace(tracker, tracks=tracks, units=model.units, latest=model, rows_seen=rows)

    def shrink(self, max_bytes: int) -> None:
        """Forgets the rows of highest rank, until the rest fit in this size."""
        share = max_bytes // (2 if len(self.strays) else 1)
        self.memory, self.strays = (rows.within(share) for rows in (self.memory, self.strays))

    def next_ending(self, slide: int) -> int:
        """The end of the window in which silence would kill a cluster or, with none, the tracker."""
        last_seen_at = int(self.tracks.last_seen_at.min(initial=self.time))
        return last_seen_at + lifetime(self.half_life, slide)

    def pass_silent_window(self, end: int) -> RPHashModel:
        """The model of a window with no rows."""
        assert self.latest
        events = self._expire(end)
        self.latest = replace(self.latest.after_silence(self.tracks.ids), events=tuple(events))
        return self.latest

    def rewind(self, time: int) -> None:
        """Takes back whatever is dated after this time, since the clock was wrong."""
        self.memory.ranks = self.memory.ranks + max(0, self.time - time) / self.half_life
        self.time = min(self.time, time)
        self.tracks.last_seen_at = np.minimum(self.tracks.last_seen_at, time)
        for rows in (self.memory, self.strays):
            rows.times = np.minimum(rows.times, time)

    def cutoff(self, time: int) -> int:
        return time - HALF_LIVES_TO_DIE * self.half_life

    def _expire(self, time: int) -> list[Event]:
        """Lets go of the clusters and rows that are too old by this time."""
        cutoff = self.cutoff(time)
        dead, self.tracks = (
            self.tracks.ids[self.tracks.last_seen_at <= cutoff],
            self.tracks[self.tracks.last_seen_at > cutoff],
        )
        self.memory, self.strays = (
            rows[fresh] if not (fresh := rows.times > cutoff).all() else rows
            for rows in (self.memory, self.strays)
        )
        return deaths(dead)
