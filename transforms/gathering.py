"""Turns whatever a user's PCollection holds into blocks, a bundle's single rows together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindow, GlobalWindows
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.columns.choice import ColumnChoice
from subflock.io.elements import BATCH_ROWS, ElementConverter, is_single_row, placeless
from subflock.io.parts import Part
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.stream.keys import Key
from subflock.transforms.base import key_text


@dataclass
class Batch:
    """What came of `count` elements of one key and window."""

    key: Key
    items: Iterable[Block | Reject]
    count: int = 1


class GatherRows(beam.PTransform):
    """Rows, or `(key, row)` pairs, to `Batch`es.

    With `timed`, rows that have no time of their own get their element's timestamp.
    """

    def __init__(self, choice: ColumnChoice, *, keyed: bool = False, timed: bool = False) -> None:
        super().__init__()
        self._choice, self._keyed, self._timed = choice, keyed, timed

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        require_unchosen(elements, self._choice)
        is_plain = isinstance(elements.windowing.windowfn, GlobalWindows) and not self._timed
        kind = _GatherPlainRows if is_plain and not self._keyed else _Gather
        gather = kind(ElementConverter(self._choice), self._keyed, self._timed)
        return elements | beam.ParDo(gather).with_output_types(Any)


def require_unchosen(elements: beam.PCollection, choice: ColumnChoice) -> None:
    if elements.element_type in (Part, Block) and (given := choice.given()):
        raise InputError(
            f"these rows' columns were chosen when they were read; give {given[0]} to that transform"
        )


class _Gather(beam.DoFn):
    def __init__(self, converter: ElementConverter, keyed: bool, timed: bool) -> None:
        self._converter, self._keyed, self._timed = converter, keyed, timed

    def start_bundle(self) -> None:
        # The single rows of each key and window, and their timestamps.
        self._waiting: dict[Any, tuple[list[Any], list[int]]] = defaultdict(lambda: ([], []))

    def process(
        self,
        element: Any,
        where: Any = beam.DoFn.WindowParam,
        stamp: Any = beam.DoFn.TimestampParam,
    ) -> Iterable[Any]:
        key, row = (key_text(element[0]), element[1]) if self._keyed else (None, element)
        if not is_single_row(row):
            return self._batches(key, row, stamp.micros)
        rows, stamps = self._waiting[key, where]
        rows.append(row)
        stamps.append(stamp.micros)
        return (self._flushed(key, where),) if len(rows) >= BATCH_ROWS else ()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        return (self._flushed(*group) for group, (rows, _) in self._waiting.items() if rows)

    def _batches(self, key: Key, element: Any, stamp: int) -> Iterable[Batch]:
        items = self._converter.of_batch(element)
        if not self._timed:
            return (Batch(key, items if isinstance(items, Part) else list(items)),)
        return (
            Batch(key, [_with_times(item, lambda rows: np.full(len(rows), stamp))])
            for item in items
        )

    def _flushed(self, key: Key, where: Any) -> WindowedValue:
        rows, stamps = self._waiting[key, where]
        items: Iterable[Block | Reject] = self._converter.of_rows(rows)
        if self._timed:
            items = (
                _with_times(item, lambda block: np.array(stamps)[block.rows]) for item in items
            )
        batch = Batch(key, list(map(placeless, items)), len(rows))
        stamp = Timestamp(micros=min(stamps)) if stamps else where.max_timestamp()
        rows.clear()
        stamps.clear()
        return WindowedValue(batch, stamp, [where])


class _GatherPlainRows(_Gather):
    """Asking Beam for an element's window and timestamp would treble the cost of each call."""

    def start_bundle(self) -> None:
        super().start_bundle()
        self._rows = self._waiting[None, GlobalWindow()][0]

    def process(self, element: Any) -> Iterable[Any]:  # type: ignore[override]
        if not is_single_row(element):
            return self._batches(None, element, 0)
        self._rows.append(element)
        return (self._flushed(None, GlobalWindow()),) if len(self._rows) >= BATCH_ROWS else ()


def _with_times(item: Block | Reject, times_of: Any) -> Block | Reject:
    is_untimed = isinstance(item, Block) and item.times is None
    return replace(item, times=times_of(item)) if is_untimed else item  # type: ignore[type-var]
