"""Gathers a bundle's single rows, so that each costs Beam one plain call and no more."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindow, GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.elements import BATCH_ROWS, ElementConverter, is_single_row, placeless
from subflock.models.block import Block, Reject


@dataclass
class Gathered:
    """What came of `count` elements."""

    items: list[Block | Reject]
    count: int


class GatherRows(beam.PTransform):
    """Single rows to `Gathered` ones of the same window. Other elements pass as they are."""

    def __init__(self, converter: ElementConverter) -> None:
        super().__init__()
        self._converter = converter

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        is_global = isinstance(elements.windowing.windowfn, GlobalWindows)
        gather = (_Gather if is_global else _GatherByWindow)(self._converter)
        return elements | beam.ParDo(gather).with_output_types(Any)


class _Gather(beam.DoFn):
    """Asking Beam for the window would treble the cost of a call."""

    def __init__(self, converter: ElementConverter) -> None:
        self._converter = converter

    def start_bundle(self) -> None:
        self._rows: list[Any] = []
        self._by_window: dict[Any, list[Any]] = defaultdict(list, {GlobalWindow(): self._rows})

    def process(self, element: Any) -> Iterable[Any]:
        return self._add(self._rows, element)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        for where, rows in self._by_window.items():
            if rows:
                yield WindowedValue(self._emptied(rows), where.max_timestamp(), [where])

    def _add(self, rows: list[Any], element: Any) -> tuple[Any, ...]:
        if not is_single_row(element):
            return (element,)
        rows.append(element)
        return (self._emptied(rows),) if len(rows) >= BATCH_ROWS else ()

    def _emptied(self, rows: list[Any]) -> Gathered:
        gathered = Gathered(list(map(placeless, self._converter.of_rows(rows))), len(rows))
        rows.clear()
        return gathered


class _GatherByWindow(_Gather):
    def process(self, element: Any, where: Any = beam.DoFn.WindowParam) -> Iterable[Any]:
        return self._add(self._by_window[where], element)
