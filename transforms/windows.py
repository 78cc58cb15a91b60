"""WindowRows: event-time windows for blocks of rows, each row by its own time."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms import window
from apache_beam.utils.timestamp import Duration as BeamDuration
from apache_beam.utils.timestamp import Timestamp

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


class IntoOwnWindows(beam.PTransform):
    """`(start, value)` to the value in that one window, by default stamped with the window's end."""

    def __init__(
        self, windowing: Windowing, *, restamp: bool = True, allowed_lateness: Any = 0
    ) -> None:
        super().__init__()
        self._windowing, self._restamp = windowing, restamp
        self._allowed_lateness = BeamDuration.of(allowed_lateness)

    def expand(self, placed: beam.PCollection) -> beam.PCollection:
        windows: window.WindowFn = _OwnWindows(self._windowing)
        size, slide, lateness, offset = vars(self._windowing).values()
        if self._restamp:
            placed |= "Stamp" >> beam.Map(
                lambda pair: window.TimestampedValue(pair, Timestamp(micros=pair[0] + size - 1000))
            )
            if size == slide and not lateness:
                windows = window.FixedWindows(BeamDuration(micros=size), Timestamp(micros=offset))
        # What waited for late rows is itself that late to a GroupByKey further on.
        allowed = self._allowed_lateness + BeamDuration(micros=lateness * self._restamp)
        return placed | beam.WindowInto(windows, allowed_lateness=allowed) | beam.Values()


class _OwnWindows(window.NonMergingWindowFn):
    """Gives `(start, value)` that one window, where sliding windows would choose several."""

    def __init__(self, windowing: Windowing) -> None:
        self.windowing = windowing

    def assign(self, context: Any) -> list[Any]:
        size = self.windowing.window
        if context.element is None:  # A side input's window is looked up by time alone.
            start = (
                self.windowing.last_start(context.timestamp.micros - size) + self.windowing.slide
            )
        else:
            start = context.element[0]
        return [window.IntervalWindow(Timestamp(micros=start), Timestamp(micros=start + size))]

    def get_window_coder(self) -> Any:
        return beam.coders.coders.IntervalWindowCoder()
