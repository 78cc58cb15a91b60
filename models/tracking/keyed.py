"""A tracker for each key of a stream. This is all that the local stream and Beam's graphs call."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from subflock.models.errors import InputError, require_whole
from subflock.models.model import Model, is_positional
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.model import RPHashModel
from subflock.models.storage import TREE, read_record, record_tree, tree_record, write_record
from subflock.models.tracking.state import HALF_LIVES_TO_DIE
from subflock.models.tracking.tracker import Numbering, Tracker

Key = str | None
WINDOWS_IN_A_HALF_LIFE = 3
MOST_KEYS = 1_000_000
_ANY_RADIUS = 1e150


@dataclass(frozen=True)
class TrackingSettings:
    half_life: int | None = None  # In microseconds.
    max_keys: int = 1
    warm_start: RPHashModel | None = None
    baseline: Model | None = None  # The model whose outliers the rows are.

    def __post_init__(self) -> None:
        require_whole("max_keys", self.max_keys, 1, MOST_KEYS)
        if self.half_life is not None and self.half_life < 1000:
            raise InputError("the half-life must be 1ms or more")
        if not isinstance(self.warm_start, RPHashModel | None):
            raise InputError("a warm start needs an RPHash model, which has centres")


class Silence(NamedTuple):
    """A window with no rows for a key, in which clusters died or the key expired."""

    key: Key
    end: int
    model: RPHashModel


def key_order(key: Key) -> tuple[bool, str]:
    return key is not None, key or ""


@dataclass
class KeyedTrackers:
    settings: TrackingSettings
    trackers: dict[Key, Tracker] = field(default_factory=dict)
    numbering: Numbering = field(default_factory=Numbering)
    # After this a new key may be one that expired, and the warm start's ids must not come back.
    warm_until: int | None = None
    time: int = -(2**62)

    def update(self, key: Key, coreset: Coreset, start: int, end: int) -> RPHashModel:
        """A window that ends no later than the key's last one is only described."""
        self.time = max(self.time, end)
        if key not in self.trackers:
            self.trackers[key] = self._new_tracker(coreset, start, end)
        if end <= self.trackers[key].time:
            return self.describe(key, coreset)
        return self.trackers[key].update(coreset, start, end, self.numbering)

    def describe(self, key: Key, coreset: Coreset) -> RPHashModel:
        """The rows counted into the key's present clusters, which they do not change."""
        tracker = self.trackers.get(key) or Tracker.blank(1, 0, coreset.columns)
        return tracker.model(coreset, self.numbering)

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
                model = tracker.sit_out(end)
                if not len(tracker.tracks):
                    del self.trackers[key]
                yield Silence(key, end, model)

    def _warm_start(self) -> RPHashModel | None:
        is_warm = self.warm_until is None or self.time <= self.warm_until
        return self.settings.warm_start if is_warm else None

    def _new_tracker(self, coreset: Coreset, start: int, end: int) -> Tracker:
        half_life = self.settings.half_life or WINDOWS_IN_A_HALF_LIFE * (end - start)
        warm, baseline = self._warm_start(), self.settings.baseline
        if warm and self.warm_until is None:
            self.warm_until = start + HALF_LIVES_TO_DIE * half_life
            self.numbering = Numbering(warm.next_id, warm.version)
        if warm:
            return Tracker.warm(half_life, start, _fitted_to(warm, coreset))
        tracker = Tracker.blank(half_life, start, coreset.columns)
        if isinstance(baseline, RPHashModel) and len(baseline.columns) == len(coreset.columns):
            tracker.lone_radius = 1.5 * float(baseline.radii.max(initial=0))
            tracker.units, tracker.rows_seen = baseline.units, baseline.rows.used
        elif baseline:
            tracker.lone_radius = _ANY_RADIUS
        return tracker

    def to_bytes(self) -> bytes:
        trackers = [[key, tracker.state()] for key, tracker in self.trackers.items()]
        state = {
            "trackers": trackers,
            "numbering": vars(self.numbering),
            "warm_until": self.warm_until,
            "time": self.time,
        }
        write_record(buffer := io.BytesIO(), "trackers", TREE, tree_record(state))
        return buffer.getvalue()

    @classmethod
    def restored(cls, settings: TrackingSettings, saved: bytes | None) -> Self:
        if not saved:
            return cls(settings)
        state = record_tree(
            read_record(io.BytesIO(saved), "the saved state", {"trackers": TREE})[1]
        )
        state["trackers"] = {key: Tracker.from_state(tracker) for key, tracker in state["trackers"]}
        return cls(settings, **state | {"numbering": Numbering(**state["numbering"])})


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
