"""A tracker for each key of a stream. The local stream and `TrackClusters` both call this."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from subflock.models.errors import InputError
from subflock.models.kernels.rows import squared_lengths
from subflock.models.model import Model, is_positional
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.model import RPHashModel
from subflock.models.stream.budget import MEMORY_BYTES, SUMMARY_BYTES
from subflock.models.stream.keys import Key, key_order
from subflock.models.stream.windowing import NEVER
from subflock.models.tracking.state import HALF_LIVES_TO_DIE
from subflock.models.tracking.tracker import Numbering, Tracker

WINDOWS_IN_A_HALF_LIFE = 3
_ANY_RADIUS = 1e150
# Directions within this radius are one topic; unrelated texts reach about 0.95. Other rows of a key
# are one cluster within this share of their distance from zero.
_ONE_DIRECTION, _ONE_PLACE = 0.87, 0.5


@dataclass(frozen=True)
class TrackingSettings:
    half_life: int  # In microseconds.
    warm_start: RPHashModel | None = None
    baseline: Model | None = None  # The model whose outliers the rows are.

    def __post_init__(self) -> None:
        if self.half_life < 1000:
            raise InputError("the half-life must be 1ms or more")
        if not isinstance(self.warm_start, RPHashModel | None):
            raise InputError("a warm start needs an RPHash model, which has centres")


class Silence(NamedTuple):
    """A window with no rows for a key, in which clusters died or the key expired."""

    key: Key
    end: int
    model: RPHashModel


@dataclass
class KeyedTrackers:
    settings: TrackingSettings
    trackers: dict[Key, Tracker] = field(default_factory=dict)
    numbering: Numbering = field(default_factory=Numbering)
    # After this a new key may be one that expired, and the warm start's ids must not come back.
    warm_until: int | None = None
    time: int = NEVER
    max_bytes: int = SUMMARY_BYTES  # Of the rows that each key remembers.

    def share_among(self, keys: int) -> None:
        """Gives each of this many keys its share of the memory."""
        self.max_bytes = min(SUMMARY_BYTES // 2, MEMORY_BYTES // max(1, keys))
        for tracker in self.trackers.values():
            tracker.shrink(self.max_bytes)

    def begin(self, start: int) -> None:
        """Notes when the stream's first window starts."""
        if (warm := self.settings.warm_start) and self.warm_until is None:
            self.warm_until = start + HALF_LIVES_TO_DIE * self.settings.half_life
            self.numbering = Numbering(warm.next_id, warm.version)

    def rewind(self, time: int) -> None:
        self.time = min(self.time, time)
        for tracker in self.trackers.values():
            tracker.rewind(time)

    def update(self, key: Key, coreset: Coreset, start: int, end: int) -> RPHashModel:
        """A window that ends no later than the key's last one is only described."""
        coreset, self.time = coreset.dense(), max(self.time, end)
        if key not in self.trackers:
            self.trackers[key] = self._new_tracker(key, coreset, start)
        if end <= self.trackers[key].time:
            return self.describe(key, coreset)
        model = self.trackers[key].update(coreset, start, end, self.numbering)
        self.trackers[key].shrink(self.max_bytes)
        return model

    def describe(self, key: Key, coreset: Coreset) -> RPHashModel:
        """The rows counted into the key's present clusters, which they do not change."""
        tracker = self.trackers.get(key) or Tracker.blank(1, 0, coreset.columns)
        return replace(tracker.model(coreset.dense(), self.numbering), is_latest=False)

    def latest(self, key: Key) -> RPHashModel | None:
        if key in self.trackers:
            return self.trackers[key].latest
        return self._warm_start()

    def next_silence(self, slide: int) -> int | None:
        """The end of the first window in which, without rows, something would die."""
        return min((tracker.next_ending(slide) for tracker in self.trackers.values()), default=None)

    def pass_time(self, until: int, slide: int) -> Iterator[Silence]:
        """Ages every key through the windows that end by then. All their rows must have come."""
        while (end := self.next_silence(slide)) is not None and end <= until:
            due = [
                key for key, tracker in self.trackers.items() if tracker.next_ending(slide) == end
            ]
            self.time = max(self.time, end)
            for key in sorted(due, key=key_order):
                tracker = self.trackers[key]
                model = tracker.pass_silent_window(end)
                if not len(tracker.tracks):
                    del self.trackers[key]
                yield Silence(key, end, model)

    def _warm_start(self) -> RPHashModel | None:
        is_warm = self.warm_until is None or self.time <= self.warm_until
        return self.settings.warm_start if is_warm else None

    def _new_tracker(self, key: Key, coreset: Coreset, start: int) -> Tracker:
        warm, baseline = self._warm_start(), self.settings.baseline
        half_life = self.settings.half_life
        self.begin(start)
        if warm:
            tracker = Tracker.warm(half_life, start, _fitted_to(warm, coreset))
            return replace(tracker, has_baseline=bool(baseline))
        tracker = Tracker.blank(half_life, start, coreset.columns)
        tracker.has_baseline, tracker.lone_radius = bool(baseline), _one_topic(key, coreset)
        if isinstance(baseline, RPHashModel) and len(baseline.columns) == len(coreset.columns):
            tracker.lone_radius = 1.5 * float(baseline.radii.max(initial=0))
            tracker.units, tracker.rows_seen = baseline.units, baseline.rows.used
        elif baseline:
            tracker.lone_radius = _ANY_RADIUS
        return tracker


def _one_topic(key: Key, coreset: Coreset) -> float:
    """The radius within which rows are one cluster, though there is nothing else to compare them with."""
    points = coreset.candidates.points
    if np.allclose(squared_lengths(points), 1, atol=1e-2):
        return _ONE_DIRECTION
    center = points.mean(axis=0) / (1 if coreset.units is None else coreset.units)
    return 0.0 if key is None else _ONE_PLACE * float(np.linalg.norm(center))


def _fitted_to(model: RPHashModel, coreset: Coreset) -> RPHashModel:
    ours, theirs = coreset.columns, model.columns
    is_unnamed = is_positional(ours) or is_positional(theirs)
    if ours != theirs and not (is_unnamed and len(ours) == len(theirs)):
        raise InputError(
            f"the warm start has {len(theirs)} columns from {theirs[0]} on, "
            f"but the rows have {len(ours)} from {ours[0]} on"
        )
    if (model.metric, model.units is None) != (coreset.settings.metric, coreset.units is None):
        scaled = "without" if model.units is None else "with"
        raise InputError(
            f"the warm start was fitted under the {model.metric} metric, {scaled} scaling"
        )
    return replace(model, columns=ours)
