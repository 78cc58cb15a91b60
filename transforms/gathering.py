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


class Gatherer(beam.DoFn):
    """Holds a bundle's single rows, with their timestamps, until a group has enough for a batch."""

    def start_bundle(self) -> None:
        self._waiting: dict[Any, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))

    def finish_bundle(self) -> Iterable[Any]:
        for group in list(self._waiting):
            yield from self._flushed(group, *self._waiting.pop(group))

    def _gathered(self, group: Any, row: Any, stamp: Any) -> Iterable[Any]:
        rows, stamps = self._waiting[group]
        rows.append(row)
        stamps.append(stamp)
        return self._flushed(group, *self._waiting.pop(group)) if len(rows) >= BATCH_ROWS else ()

    def _flushed(self, group: Any, rows: list[Any], stamps: list[Any]) -> Iterable[Any]:
        raise NotImplementedError


class _Gather(Gatherer):
    def __init__(self, converter: ElementConverter, keyed: bool, timed: bool) -> None:
        self._converter, self._keyed, self._timed = converter, keyed, timed

    def process(
        self,
        element: Any,
        where: Any = beam.DoFn.WindowParam,
        stamp: Any = beam.DoFn.TimestampParam,
    ) -> Iterable[Any]:
        key, row = (key_text(element[0]), element[1]) if self._keyed else (None, element)
        if not is_single_row(row):
            return self._batches(key, row, stamp.micros)
        return self._gathered((key, where), row, stamp.micros)

    def _batches(self, key: Key, element: Any, stamp: int) -> Iterable[Batch]:
        items = self._converter.of_batch(element)
        if not self._timed:
            return (Batch(key, items if isinstance(items, Part) else list(items)),)
        return (Batch(key, [_with_times(item, stamp)]) for item in items)

    def _flushed(self, group: Any, rows: list[Any], stamps: list[int]) -> Iterator[WindowedValue]:
        key, where = group
        items: Iterable[Block | Reject] = self._converter.of_rows(rows)
        if self._timed:
            items = (_with_times(item, stamps) for item in items)
        stamp = Timestamp(micros=min(stamps)) if stamps else where.max_timestamp()
        yield WindowedValue(Batch(key, list(map(placeless, items)), len(rows)), stamp, [where])


class _GatherPlainRows(_Gather):
    """Asking Beam for an element's window and timestamp would treble the cost of each call."""

    def start_bundle(self) -> None:
        self._rows: list[Any] = []

    def process(self, element: Any) -> Iterable[Any]:  # type: ignore[override]
        if not is_single_row(element):
            return self._batches(None, element, 0)
        self._rows.append(element)
        return self.finish_bundle() if len(self._rows) >= BATCH_ROWS else ()

    def finish_bundle(self) -> Iterable[Any]:
        rows, self._rows = self._rows, []
        return self._flushed((None, GlobalWindow()), rows, []) if rows else ()


def _with_times(item: Block | Reject, stamps: int | list[int]) -> Block | Reject:
    """`stamps` is one for all the rows, or one for each row that was converted."""
    if isinstance(item, Reject) or item.times is not None:
        return item
    times = np.full(len(item), stamps) if isinstance(stamps, int) else np.array(stamps)[item.rows]
    return replace(item, times=times)
