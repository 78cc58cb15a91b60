"""TrackClusters: lasting ids and events for the models of successive windows."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

import apache_beam as beam
from apache_beam.coders import BytesCoder, FastPrimitivesCoder
from apache_beam.transforms import trigger, window
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)

from subflock.io.formats.saved_model import load_model
from subflock.models.errors import InputError
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.model import RPHashModel
from subflock.models.tracking.keyed import KeyedTrackers, TrackingSettings


class TrackClusters(beam.PTransform):
    """`FitRPHash`'s models of fixed or sliding windows to `RPHashModel`s whose ids last.

    Each comes out in its own window, with its `events`, when the watermark passes that window.
    Windows are tracked in order of their ends, however they arrive. A pane that comes after a window
    as late as its own was tracked is counted into the present clusters, and changes nothing.

    Args:
        half_life: In event time, as seconds or a `timedelta`; by default three windows.
        warm_start: A model, or the path of one, whose clusters and ids to start from.
    """

    def __init__(
        self,
        half_life: float | timedelta | None = None,
        *,
        warm_start: RPHashModel | str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        seconds = half_life.total_seconds() if isinstance(half_life, timedelta) else half_life
        model: Any = (
            load_model(warm_start) if isinstance(warm_start, str | os.PathLike) else warm_start
        )
        self._settings = TrackingSettings(
            None if seconds is None else round(seconds * 1e6), warm_start=model
        )

    def expand(self, models: beam.PCollection) -> beam.PCollection:
        windowing = models.windowing
        if not isinstance(windowing.windowfn, window.FixedWindows | window.SlidingWindows):
            raise InputError("TrackClusters needs the models of fixed or sliding windows")
        accumulates = windowing.accumulation_mode == trigger.AccumulationMode.ACCUMULATING
        once = {
            "trigger": trigger.DefaultTrigger(),
            "accumulation_mode": trigger.AccumulationMode.DISCARDING,
        }
        return (
            models
            | "Place" >> beam.Map(_placed).with_output_types(tuple[int, Any])
            | "Together" >> beam.WindowInto(window.GlobalWindows(), **once)
            | "Key" >> beam.Map(lambda pair: pair).with_output_types(tuple[int, Any])
            | "Track" >> beam.ParDo(_Track(self._settings, accumulates))
            | "Apart"
            >> beam.WindowInto(
                _OwnWindows(windowing.windowfn), allowed_lateness=windowing.allowed_lateness
            )
            | "Models" >> beam.Values()
        )


def _placed(model: Any, where: Any = beam.DoFn.WindowParam) -> tuple[int, Any]:
    if not isinstance(model, RPHashModel) or not model.coreset:
        raise InputError("TrackClusters takes the output of FitRPHash, without `refine`")
    return 0, (where, model)


class _OwnWindows(window.NonMergingWindowFn):
    """Puts `(window, value)` back in that one window, where sliding windows would choose several."""

    def __init__(self, original: window.WindowFn) -> None:
        self._original = original

    def assign(self, context: Any) -> list[Any]:
        # A side input's window is looked up by time alone.
        return self._original.assign(context) if context.element is None else [context.element[0]]

    def get_window_coder(self) -> Any:
        return self._original.get_window_coder()


class _Track(beam.DoFn):
    WAITING = BagStateSpec("waiting", FastPrimitivesCoder())
    FLEET = ReadModifyWriteStateSpec("fleet", BytesCoder())
    ENDS = TimerSpec("ends", TimeDomain.WATERMARK)

    def __init__(self, settings: TrackingSettings, accumulates: bool) -> None:
        self._settings, self._accumulates = settings, accumulates

    def process(
        self,
        element: Any,
        waiting: Any = beam.DoFn.StateParam(WAITING),
        ends: Any = beam.DoFn.TimerParam(ENDS),
    ) -> None:
        where = element[1][0]
        waiting.add(element[1])
        ends.set(where.max_timestamp(), dynamic_timer_tag=str(where.end.micros))

    @on_timer(ENDS)
    def track(
        self,
        now: Any = beam.DoFn.TimestampParam,
        waiting: Any = beam.DoFn.StateParam(WAITING),
        saved: Any = beam.DoFn.StateParam(FLEET),
    ) -> Iterator[Any]:
        entries, panes = list(waiting.read()), defaultdict(list)
        waiting.clear()
        for where, model in entries:
            # Runners keep a timer's time in milliseconds.
            if where.end.micros <= now.micros + 1000:
                panes[where].append(model)
            else:
                waiting.add((where, model))
        fleet = KeyedTrackers.restored(self._settings, saved.read())
        for where in sorted(panes, key=lambda where: where.end):
            whole = self._whole(panes[where])
            tracked = fleet.update(None, whole.coreset, where.start.micros, where.end.micros)
            yield where, replace(tracked, rows=whole.rows)
        saved.write(fleet.to_bytes())

    def _whole(self, panes: list[Any]) -> Any:
        fullest = max(panes, key=lambda model: model.rows.used)
        if self._accumulates:
            return fullest
        panes = [model for model in panes if model.columns == fullest.columns]
        rows = sum((model.rows for model in panes[1:]), panes[0].rows)
        candidates = Candidates.join([model.candidates for model in panes])
        return replace(
            fullest,
            rows=rows,
            coreset=replace(fullest.coreset, candidates=candidates, rows=rows.used),
        )
