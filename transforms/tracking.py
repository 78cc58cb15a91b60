"""TrackClusters: lasting ids and events for the models of successive windows.

Each key is tracked on its own worker. Two light steps see all the keys: a census before, and the
numbering of new clusters after.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.transforms import trigger

from subflock.models.errors import InputError
from subflock.models.model import RowCounts
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.model import RPHashModel
from subflock.models.stored.codecs import PLAIN, Codec, mapping, one_of, plain, record, tuple_of
from subflock.models.stored.state import NUMBERING, RPHASH_MODEL, trackers_codec
from subflock.models.stream.clock import wall_time
from subflock.models.stream.keys import Key, key_order
from subflock.models.stream.windowing import NEVER, Horizon, Windowing
from subflock.models.tracking.keyed import WINDOWS_IN_A_HALF_LIFE, KeyedTrackers, TrackingSettings
from subflock.models.tracking.renumbering import KeyIds, Renumbering
from subflock.models.tracking.state import lifetime
from subflock.transforms.base import (
    Duration,
    Keyable,
    ModelOrPath,
    count_rows,
    key_text,
    loaded,
    micros,
)
from subflock.transforms.ordering import ReduceInOrder, Reducer
from subflock.transforms.windows import IntoOwnWindows, windowing_of


class TrackClusters(Keyable):
    """`FitRPHash`'s models of fixed or sliding windows to `RPHashModel`s whose ids last.

    Each comes out in its own window, with its `events`, when the watermark passes that window. So
    does a model for a window without rows in which clusters die. Stopping or draining a job kills
    none. Windows are tracked in order of their ends, however they arrive; a late pane is counted into
    the present clusters, and changes nothing. With `PerKey`, ids are unique across the keys.

    Args:
        half_life: In event time, as seconds or a `timedelta`; by default three windows.
        warm_start: A model, or the path of one, whose clusters and ids to start from.
        outliers_of: The model, or its path, whose outliers the rows are; see `ScreenRows`.

    Example:
        >>> models | TrackClusters(half_life=600) | beam.FlatMap(lambda model: model.events)
        >>> keyed_models | TrackClusters.PerKey()
    """

    def __init__(
        self,
        half_life: Duration | None = None,
        *,
        warm_start: ModelOrPath | None = None,
        outliers_of: ModelOrPath | None = None,
    ) -> None:
        super().__init__()
        self._half_life = None if half_life is None else micros(half_life)
        warm, baseline = loaded(warm_start), loaded(outliers_of)
        self._settings = TrackingSettings(
            1000 if self._half_life is None else self._half_life, warm, baseline
        )

    def expand(self, models: beam.PCollection) -> beam.PCollection:
        if not (windowing := windowing_of(models)):
            raise InputError("TrackClusters needs the models of fixed or sliding windows")
        half_life = self._half_life or WINDOWS_IN_A_HALF_LIFE * windowing.window
        settings = replace(self._settings, half_life=half_life)
        accumulates = models.windowing.accumulation_mode == trigger.AccumulationMode.ACCUMULATING
        windows = models | "Place" >> beam.Map(_placed, windowing, self._is_keyed)
        sizes = windows | "Sizes" >> beam.MapTuple(
            lambda key, time, model: (None, time, [key, model.rows.used])
        )
        # Beam's Python direct runner lets the watermark overtake a window that a timer has closed,
        # so the census hears which windows are on their way.
        starts = getattr(models, "subflock_window_starts", None)
        coming = (
            [starts | "Coming" >> beam.Map(lambda start: (None, windowing.deadline(start), None))]
            if starts
            else []
        )
        notices = (sizes, *coming) | "Census" >> ReduceInOrder(_Census(windowing, half_life))
        tracked = (windows, notices) | "Track" >> ReduceInOrder(
            _Track(settings, windowing, accumulates)
        )
        numbered = tracked | "Number" >> ReduceInOrder(_Number(settings, windowing))
        allowed = models.windowing.allowed_lateness
        return self._for_user(
            numbered | IntoOwnWindows(windowing, allowed_lateness=allowed), RPHashModel
        )


def _placed(element: Any, windowing: Any, keyed: bool, where: Any = beam.DoFn.WindowParam) -> Any:
    key, model = element if keyed else (None, element)
    if not isinstance(model, RPHashModel) or not model.coreset:
        raise InputError("TrackClusters takes the output of FitRPHash, without `refine`")
    return key_text(key), windowing.deadline(where.start.micros), model


class _Notice(NamedTuple):
    """What a key's tracker needs to know of the whole stream. Each says that its time has come."""

    first_start: int = NEVER
    keys: int = 1
    stops: int = 0  # How often the watermark has gone to the end of time, and come back.
    horizon: int | None = None  # Set once it has: how far event time really came.


@dataclass
class _CensusState:
    notice: _Notice = field(default_factory=_Notice)
    horizon: Horizon = field(default_factory=Horizon)
    expiries: dict[Key, int] = field(default_factory=dict)
    time: int = NEVER  # Of the last notices.
    awaited: int = NEVER  # The time of the last window that is known to be coming.


def _notice_codec() -> Codec:
    return record(_Notice, plain("first_start keys stops horizon"))


@dataclass
class _Census(Reducer):
    """Tells the live keys of each window's end, with rows or without, and of the end of the job."""

    windowing: Windowing
    half_life: int
    hears_end = True

    def item_codec(self) -> Codec:
        return PLAIN

    def state_codec(self) -> Codec:
        horizon = record(Horizon, plain("end rows rows_beyond"))
        fields = {"notice": _notice_codec(), "horizon": horizon, "expiries": mapping(PLAIN)}
        return record(_CensusState, fields | plain("time awaited"))

    def new_state(self) -> _CensusState:
        return _CensusState()

    def add(self, key: Any, state: _CensusState, time: int, items: list[Any]) -> Iterable[Any]:
        state.awaited = max(state.awaited, time)
        if not (sizes := dict(item for item in items if item)):
            return ()
        end, last = time - self.windowing.lateness, state.notice
        state.horizon.add(end, sum(sizes.values()), self.windowing, wall_time())
        expiry = time + lifetime(self.half_life, self.windowing.slide)
        told = state.expiries | {key: max(expiry, state.expiries.get(key, expiry)) for key in sizes}
        state.expiries = {
            key: until
            for key, until in told.items()
            if until > state.horizon.end + self.windowing.lateness
        }
        first_start = end - self.windowing.window if last.first_start == NEVER else last.first_start
        state.notice = _Notice(
            first_start, len(state.expiries), last.stops + (last.horizon is not None)
        )
        # A stop closes the windows of a bad clock too, which a resumed job must not wait for.
        is_believed = end <= max(state.horizon.end, wall_time())
        state.time = state.awaited = max(state.time, time if is_believed else NEVER)
        return ((key, time, state.notice) for key in told)

    def advance(self, key: Any, state: _CensusState, now: int) -> Iterable[Any]:
        while (
            due := self.wake_time(state)
        ) is not None and due <= now <= wall_time() + self.windowing.step:
            state.time = state.awaited = due
            yield from (
                (key, due, state.notice) for key, expiry in state.expiries.items() if expiry >= due
            )

    def wake_time(self, state: _CensusState) -> int | None:
        is_waiting = state.awaited > state.time or state.notice.horizon is not None
        has_live_keys = state.time < max(state.expiries.values(), default=NEVER)
        return state.time + self.windowing.slide if has_live_keys and not is_waiting else None

    def finish(self, key: Any, state: _CensusState) -> Iterable[Any]:
        state.notice = state.notice._replace(horizon=state.horizon.end)
        return ((key, NEVER, state.notice) for key in state.expiries)


@dataclass
class _TrackState:
    trackers: KeyedTrackers  # Of this one key, whose ids are its own until they are numbered.
    notice: _Notice = field(default_factory=_Notice)


@dataclass
class _Track(Reducer):
    """Gives `(None, deadline, (key, model))`."""

    settings: TrackingSettings
    windowing: Windowing
    accumulates: bool

    def item_codec(self) -> Codec:
        return one_of(
            model=(RPHashModel, RPHASH_MODEL),
            notice=(_Notice, _notice_codec()),
        )

    def state_codec(self) -> Codec:
        return record(
            _TrackState,
            {
                "trackers": trackers_codec(self.settings),
                "notice": _notice_codec(),
            },
        )

    def starts_turn(self, item: Any) -> bool:
        return isinstance(item, _Notice) and item.horizon is None

    def new_state(self) -> _TrackState:
        return _TrackState(KeyedTrackers(self.settings))

    def is_spent(self, state: _TrackState) -> bool:
        return not state.trackers.trackers and state.notice.horizon is None

    def add(self, key: Key, state: _TrackState, time: int, items: list[Any]) -> Iterable[Any]:
        for notice in (item for item in items if isinstance(item, _Notice)):
            state.trackers.begin(notice.first_start)
            state.trackers.share_among(notice.keys)
            state.notice = max(notice, state.notice, key=lambda n: (n.stops, n.horizon is not None))
        # Stopping a job is not time passing.
        end, horizon = time - self.windowing.lateness, state.notice.horizon
        until = end if horizon is None else min(end, horizon)
        yield from self._silences(key, state, min(until, end - 1))
        if panes := [item for item in items if isinstance(item, RPHashModel)]:
            whole, start = self._whole(panes), end - self.windowing.window
            if until < end:
                model = state.trackers.describe(key, whole.coreset)
            else:
                model = state.trackers.update(key, whole.coreset, start, end)
            count_rows(RowCounts(used=-model.rows.skipped, skipped=model.rows.skipped))
            rows = replace(whole.rows, used=model.rows.used, skipped=model.rows.skipped)
            yield None, time, (key, replace(model, rows=rows))
        yield from self._silences(key, state, until)

    def _silences(self, key: Key, state: _TrackState, until: int) -> Iterable[Any]:
        for _, end, model in state.trackers.pass_time(until, self.windowing.slide):
            yield None, end + self.windowing.lateness, (key, model)

    def _whole(self, panes: list[Any]) -> Any:
        fullest = max(panes, key=lambda model: model.rows.used)
        if self.accumulates or len(panes) == 1:
            return fullest
        panes = [model for model in panes if model.columns == fullest.columns]
        rows = sum((model.rows for model in panes[1:]), panes[0].rows)
        coreset = Coreset.join([fullest.coreset, *(m.coreset for m in panes if m is not fullest)])
        return replace(fullest, rows=rows, coreset=coreset)


@dataclass
class _Number(Reducer):
    """Gives `(start, (key, model))`, numbered as one machine that tracked every key would have."""

    settings: TrackingSettings
    windowing: Windowing

    def item_codec(self) -> Codec:
        return tuple_of(PLAIN, RPHASH_MODEL)

    def state_codec(self) -> Codec:
        by_key = mapping(record(KeyIds, {"ids": mapping(PLAIN), "numbering": NUMBERING}))
        return record(Renumbering, {"numbering": NUMBERING, "by_key": by_key} | plain("first_id"))

    def new_state(self) -> Renumbering:
        return Renumbering.after(self.settings.warm_start)

    def add(self, key: Any, state: Renumbering, time: int, items: list[Any]) -> Iterable[Any]:
        for own, model in sorted(items, key=lambda item: key_order(item[0])):
            yield time - self.windowing.deadline(0), (own, state.renumbered(own, model))
