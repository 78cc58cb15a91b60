"""WindowRows: event-time windows for blocks of rows, each row by its own time."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms import window
from apache_beam.utils.timestamp import Duration as BeamDuration
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.columns.choice import ColumnChoice
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.stream.windowing import Windowing
from subflock.transforms.base import REJECTS, Duration, Keyable, RejectingTransform, micros
from subflock.transforms.gathering import GatherRows


class WindowRows(Keyable, RejectingTransform):
    """Rows to `Block`s in fixed or sliding windows that wait for late rows.

    Use it in place of `beam.WindowInto` for blocks whose rows have times of their own, as those of
    `DecodeMessages` do, or to give windows a `lateness`. Other rows go by their timestamps.

    Args:
        size: Of a window, in seconds or as a `timedelta`.
        slide: How often a window starts; by default when the last one ends.
        lateness: How long past its end a window stays open.

    Example:
        >>> blocks | WindowRows(60, lateness=5) | FitRPHash(10)
    """

    def __init__(
        self, size: Duration, slide: Duration | None = None, *, lateness: Duration = 0
    ) -> None:
        super().__init__()
        self._windowing = Windowing(
            micros(size), micros(size if slide is None else slide), micros(lateness)
        )

    def expand(self, rows: beam.PCollection) -> Any:
        if not isinstance(rows.windowing.windowfn, window.GlobalWindows):
            raise InputError("WindowRows takes rows that have no windows yet")
        batches = rows | GatherRows(ColumnChoice(), keyed=self._is_keyed, timed=True)
        split = beam.FlatMap(_split, self._windowing, rows.is_bounded)
        pieces = batches | "Split" >> split.with_outputs(REJECTS, main="main")
        windowed = pieces.main | IntoOwnWindows(self._windowing, restamp=False)
        return self._result(self._for_user(windowed, Block), pieces[REJECTS])


def _split(
    batch: Any, windowing: Any, is_replay: bool, arrival: Any = beam.DoFn.TimestampParam
) -> Iterator[Any]:
    """Bounded input has no watermark, so a replay stamps each block with the time that it came at."""
    for item in batch.items:
        if isinstance(item, Reject):
            yield TaggedOutput(REJECTS, item)
            continue
        for start, block in windowing.split(item):
            if is_replay and arrival.micros >= windowing.deadline(start):
                yield from (TaggedOutput(REJECTS, row) for row in windowing.late_rows(start, block))
            else:
                yield start, (batch.key, block)


def windowing_of(rows: beam.PCollection) -> Windowing | None:
    """None unless the windows are fixed or sliding."""
    windows = rows.windowing.windowfn
    if isinstance(windows, _OwnWindows):
        return windows.windowing
    if isinstance(windows, window.FixedWindows | window.SlidingWindows):
        slide = getattr(windows, "period", windows.size)
        return Windowing(windows.size.micros, slide.micros, offset=windows.offset.micros)
    return None


class IntoOwnWindows(beam.ParDo):
    """`(start, value)` to the value in that one window, by default stamped with the window's end.

    `WindowInto` would choose by timestamp, and Flink runs no WindowFn that is written in Python.
    """

    def __init__(
        self, windowing: Windowing, *, restamp: bool = True, allowed_lateness: Any = 0
    ) -> None:
        super().__init__(beam.DoFn.from_callable(_into_window), windowing.window, restamp)
        # What waited for late rows is itself that late to a GroupByKey further on.
        waited = BeamDuration(micros=windowing.lateness * restamp)
        self._strategy = beam.Windowing(
            _OwnWindows(windowing), allowed_lateness=BeamDuration.of(allowed_lateness) + waited
        )

    def get_windowing(self, inputs: Any) -> beam.Windowing:
        return self._strategy


def _into_window(
    pair: Any, size: int, restamp: bool, stamp: Any = beam.DoFn.TimestampParam
) -> Iterator[Any]:
    start, value = pair
    where = window.IntervalWindow(Timestamp(micros=start), Timestamp(micros=start + size))
    stamp = Timestamp(micros=start + size - 1000) if restamp else stamp
    yield WindowedValue(value, stamp, [where])


class _OwnWindows(window.SlidingWindows):
    """To a runner, plain sliding windows. They tell the transforms that follow of the lateness."""

    def __init__(self, windowing: Windowing) -> None:
        size, slide = BeamDuration(micros=windowing.window), BeamDuration(micros=windowing.slide)
        super().__init__(size, slide, Timestamp(micros=windowing.offset))
        self.windowing = windowing
