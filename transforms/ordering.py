"""Hands each key's items to a `Reducer` in the order of event time, with state in a stored format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import apache_beam as beam
import orjson
from apache_beam.coders import BooleanCoder, BytesCoder, TupleCoder, VarIntCoder
from apache_beam.transforms import trigger
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)
from apache_beam.transforms.window import (
    GlobalWindow,
    GlobalWindows,
    TimestampCombiner,
    TimestampedValue,
)
from apache_beam.utils.timestamp import Timestamp

from subflock.models.stored.codecs import PLAIN, Codec
from subflock.models.stored.container import dumps, loads
from subflock.models.stream.windowing import NEVER
from subflock.transforms.base import flatten_all

FOREVER = -NEVER
_END = "end"


def timer_time(time: int) -> Timestamp:
    """When to fire so that the watermark has reached this time. Runners keep only milliseconds."""
    return Timestamp(micros=(time - 1) // 1000 * 1000)


def in_global_window(timestamp_combiner: Any = None) -> beam.WindowInto:
    """Where a runner drops no element for being late."""
    discarding = trigger.AccumulationMode.DISCARDING
    return beam.WindowInto(
        GlobalWindows(), trigger.DefaultTrigger(), discarding, timestamp_combiner
    )


class Reducer(ABC):
    """What a stateful step does. Its methods change the state in place, and yield outputs.

    Attributes:
        waits: Whether an item waits until the watermark reaches its time.
        hears_end: Whether a stream calls `finish` when its watermark goes to the end of time.
    """

    waits = True
    hears_end = False

    @abstractmethod
    def item_codec(self) -> Codec: ...

    def starts_turn(self, item: Any) -> bool:
        """If not, the item is handed over in the first turn after its time that another starts."""
        return True

    def state_codec(self) -> Codec:
        return PLAIN

    def new_state(self) -> Any:
        return []

    def is_spent(self, state: Any) -> bool:
        """Whether the state can be forgotten."""
        return not state

    @abstractmethod
    def add(self, key: Any, state: Any, time: int, items: list[Any]) -> Iterable[Any]:
        """Takes the items of one time."""

    def advance(self, key: Any, state: Any, now: int) -> Iterable[Any]:
        """Follows the items of each turn."""
        return ()

    def wake_time(self, state: Any) -> int | None:
        """When it wants a turn, even if no item comes."""
        return None

    def finish(self, key: Any, state: Any) -> Iterable[Any]:
        return ()


class ReduceInOrder(beam.PTransform):
    """Collections of `(key, time, item)` to the reducer's outputs, in the global window.

    A key is plain data. Bounded input is grouped and sorted; a stream uses state and timers.
    """

    def __init__(self, reducer: Reducer) -> None:
        super().__init__()
        self._reducer = reducer

    def expand(self, inputs: Any) -> beam.PCollection:
        collections = inputs if isinstance(inputs, tuple) else (inputs,)
        encode = _Encode(self._reducer)
        encoded = [
            items | f"Global{index}" >> in_global_window() | f"Encode{index}" >> beam.ParDo(encode)
            for index, items in enumerate(collections)
        ]
        joined = flatten_all(encoded, "Flatten")
        if all(items.is_bounded for items in collections):
            # Outputs keep their times, so the watermark is held there, or Prism drops them as late.
            held = in_global_window(TimestampCombiner.OUTPUT_AT_EARLIEST)
            groups = joined | "Hold" >> held | beam.GroupByKey() | "Release" >> in_global_window()
            return groups | beam.ParDo(_ReduceSorted(self._reducer))
        return joined | beam.ParDo(_ReduceOnTimers(self._reducer))


class _ReducerFn(beam.DoFn):
    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer

    def setup(self) -> None:
        self._items, self._states = self._reducer.item_codec(), self._reducer.state_codec()

    def _added(self, key: Any, state: Any, queued: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        for time, group in groupby(sorted(queued, key=itemgetter(0)), itemgetter(0)):
            items = [loads(self._items, data) for _, data, _ in group]
            yield from ((time, output) for output in self._reducer.add(key, state, time, items))


class _Encode(_ReducerFn):
    def process(self, element: Any) -> Iterator[tuple[bytes, tuple[int, bytes, bool]]]:
        key, time, item = element
        yield orjson.dumps(key), (time, dumps(self._items, item), self._reducer.starts_turn(item))


class _ReduceSorted(_ReducerFn):
    def process(self, element: Any) -> Iterator[Any]:
        key, state = orjson.loads(element[0]), self._reducer.new_state()
        for time, output in self._added(key, state, element[1]):
            yield TimestampedValue(output, Timestamp(micros=time))
        yield from self._reducer.advance(key, state, FOREVER)
        yield from self._reducer.finish(key, state)


class _ReduceOnTimers(_ReducerFn):
    QUEUE = BagStateSpec("queue", TupleCoder([VarIntCoder(), BytesCoder(), BooleanCoder()]))
    STATE = ReadModifyWriteStateSpec("state", BytesCoder())
    TURNS = TimerSpec("turns", TimeDomain.WATERMARK)

    def process(
        self,
        element: Any,
        queue: Any = beam.DoFn.StateParam(QUEUE),
        saved: Any = beam.DoFn.StateParam(STATE),
        turns: Any = beam.DoFn.TimerParam(TURNS),
    ) -> Iterator[Any]:
        key, (time, _, starts_turn) = element
        if not self._reducer.waits:
            yield from self._turn(orjson.loads(key), [element[1]], time, saved, turns)
            return
        queue.add(element[1])
        if starts_turn:
            turns.set(timer_time(time), dynamic_timer_tag=str(timer_time(time).micros))
        if self._reducer.hears_end:
            turns.set(GlobalWindow().max_timestamp(), dynamic_timer_tag=_END)

    @on_timer(TURNS)
    def take_turn(
        self,
        key: Any = beam.DoFn.KeyParam,
        stamp: Any = beam.DoFn.TimestampParam,
        queue: Any = beam.DoFn.StateParam(QUEUE),
        saved: Any = beam.DoFn.StateParam(STATE),
        turns: Any = beam.DoFn.TimerParam(TURNS),
    ) -> Iterator[Any]:
        now, queued = min(stamp.micros + 1000, FOREVER), list(queue.read())
        if due := [entry for entry in queued if entry[0] <= now]:
            queue.clear()
            for entry in (entry for entry in queued if entry[0] > now):
                queue.add(entry)
        return self._turn(orjson.loads(key), due, now, saved, turns)

    def _turn(self, key: Any, due: list[Any], now: int, saved: Any, turns: Any) -> Iterator[Any]:
        reducer = self._reducer
        state = loads(self._states, data) if (data := saved.read()) else reducer.new_state()
        yield from (output for _, output in self._added(key, state, due))
        yield from reducer.advance(key, state, now)
        yield from reducer.finish(key, state) if now == FOREVER else ()
        if reducer.is_spent(state):
            saved.clear()
        elif (updated := dumps(self._states, state)) != data:
            saved.write(updated)
        if (wake := reducer.wake_time(state)) is not None and wake > now:
            turns.set(timer_time(wake), dynamic_timer_tag="wake")
