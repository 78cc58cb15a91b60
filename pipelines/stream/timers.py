"""Event-time windows on a runner, from its watermark, state and timers.

A runner's own windows drop a late row unseen. These steps stay in the global window, where nothing
is ever dropped, so each late row is counted and written out.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.coders import BytesCoder, FastPrimitivesCoder, VarIntCoder
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)
from apache_beam.utils.timestamp import Timestamp

from subflock.io.lines import Late, WindowResult, iso_time
from subflock.local.closing import Closer
from subflock.models.block import Block, Reject
from subflock.models.model import RowCounts
from subflock.models.steps import PassAccumulator
from subflock.models.stream.clock import NEVER
from subflock.models.tracking.keyed import Key, key_order
from subflock.pipelines.stream.recipe import Recipe

_ROWS_WORTH_A_SKETCH = 8192
Piece = Block | PassAccumulator


class _Windowed(beam.DoFn):
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._windowing = recipe, recipe.windowing

    def _deadline(self, end: int, extra_milliseconds: int = 0) -> Timestamp:
        milliseconds = -(-(end + self._windowing.lateness) // 1000)
        return Timestamp(micros=(milliseconds + extra_milliseconds) * 1000)

    def _folded(self, pieces: list[Piece]) -> PassAccumulator:
        scan = PassAccumulator(self._recipe.step)
        for piece in pieces:
            scan.add_screened(piece) if isinstance(piece, Block) else scan.merge(piece)
        return scan


class Notice(NamedTuple):
    """Goes straight to the root: the counts of rows in no window, and the windows that have rows coming."""

    unplaced: RowCounts
    starts: frozenset[int]


class GatherShard(_Windowed):
    """`(shard, (start, key, block))` to `(0, (start, key, pieces))` at the deadline.

    A shard has one start and one key. The per-row work is here.
    """

    PIECES = BagStateSpec("pieces", FastPrimitivesCoder())
    TALLY = ReadModifyWriteStateSpec("tally", FastPrimitivesCoder())
    DEADLINE = TimerSpec("deadline", TimeDomain.WATERMARK)

    def process(
        self,
        element: Any,
        pieces: Any = beam.DoFn.StateParam(PIECES),
        tally: Any = beam.DoFn.StateParam(TALLY),
        deadline: Any = beam.DoFn.TimerParam(DEADLINE),
    ) -> None:
        start, key, piece = element[1]
        deadline.set(self._deadline(start + self._windowing.window))
        loose_rows = (tally.read() or [0])[-1] + len(piece)
        if loose_rows >= _ROWS_WORTH_A_SKETCH:
            piece, loose_rows = self._folded([*pieces.read(), piece]), 0
            pieces.clear()
        pieces.add(piece)
        tally.write((start, key, loose_rows))

    @on_timer(DEADLINE)
    def release(
        self, pieces: Any = beam.DoFn.StateParam(PIECES), tally: Any = beam.DoFn.StateParam(TALLY)
    ) -> Iterator[Any]:
        if gathered := list(pieces.read()):
            yield 0, (*tally.read()[:2], gathered)
        pieces.clear()
        tally.clear()


class CloseWindows(_Windowed):
    """Joins each window's shards and tracks its clusters. It also takes `(0, notice)`."""

    WAITING = BagStateSpec("waiting", FastPrimitivesCoder())
    UNPLACED = ReadModifyWriteStateSpec("unplaced", FastPrimitivesCoder())
    EXPECTED = ReadModifyWriteStateSpec("expected", FastPrimitivesCoder())
    LAST_END = ReadModifyWriteStateSpec("last_end", VarIntCoder())
    FLEET = ReadModifyWriteStateSpec("fleet", BytesCoder())
    DEADLINES = TimerSpec("deadlines", TimeDomain.WATERMARK)

    def process(
        self,
        element: Any,
        waiting: Any = beam.DoFn.StateParam(WAITING),
        unplaced: Any = beam.DoFn.StateParam(UNPLACED),
        expected: Any = beam.DoFn.StateParam(EXPECTED),
        last_end: Any = beam.DoFn.StateParam(LAST_END),
        deadlines: Any = beam.DoFn.TimerParam(DEADLINES),
    ) -> Iterator[Late | Reject]:
        item, closed = element[1], last_end.read()
        last_start = NEVER if closed is None else closed - self._windowing.window
        if isinstance(item, Notice):
            counts = item.unplaced
            expected.write(
                {start for start in item.starts.union(expected.read() or ()) if start > last_start}
            )
        elif (start := item[0]) > last_start:
            waiting.add(item)
            # After the shards' own deadline, so that all of them have come.
            deadlines.set(
                self._deadline(start + self._windowing.window, 1), dynamic_timer_tag=str(start)
            )
            return
        else:
            lines, count = self._late(start, item[2])
            counts = RowCounts(late=count)
            yield from lines
        unplaced.write((unplaced.read() or RowCounts()) + counts)

    def _late(self, start: int, pieces: list[Piece]) -> tuple[list[Late], int]:
        lines, count = [], 0
        for piece in pieces:
            if isinstance(piece, PassAccumulator):
                lines.append(
                    Late(
                        Reject(f"late: {piece.rows.used} rows for the window at {iso_time(start)}")
                    )
                )
                count += piece.rows.used
            else:
                rows = self._last_chances(start, piece)
                lines += [Late.of(piece, row) for row in rows]
                count += len(rows)
        return lines, count

    def _last_chances(self, start: int, block: Block) -> list[int]:
        """With sliding windows, a row that is turned away is counted only in its last one."""
        assert block.times is not None
        return np.flatnonzero(block.times < start + self._windowing.slide).tolist()

    @on_timer(DEADLINES)
    def close(
        self,
        now: Any = beam.DoFn.TimestampParam,
        waiting: Any = beam.DoFn.StateParam(WAITING),
        unplaced: Any = beam.DoFn.StateParam(UNPLACED),
        expected: Any = beam.DoFn.StateParam(EXPECTED),
        last_end: Any = beam.DoFn.StateParam(LAST_END),
        fleet: Any = beam.DoFn.StateParam(FLEET),
        deadlines: Any = beam.DoFn.TimerParam(DEADLINES),
    ) -> Iterator[WindowResult | Reject]:
        entries, closer = list(waiting.read()), Closer(self._recipe, fleet.read(), unplaced.read())
        until = now.micros - 1000 - self._windowing.lateness
        # The direct runner's watermark can overtake a shard, whose window must not pass for silent.
        coming = {
            start
            for start in expected.read() or ()
            if start + self._windowing.window > (last_end.read() or NEVER)
        }
        overdue = [
            s
            for s in coming - {entry[0] for entry in entries}
            if s + self._windowing.window <= until
        ]
        until = min([until, *(start + self._windowing.window - 1 for start in overdue)])
        due: dict[int, dict[Key, list[Piece]]] = defaultdict(lambda: defaultdict(list))
        waiting.clear()
        for start, key, pieces in entries:
            if start + self._windowing.window <= until:
                due[start][key] += pieces
            else:
                waiting.add((start, key, pieces))
        for start in sorted(due):
            yield from closer.pass_time(start + self._windowing.window - 1)
            yield from self._turn_away_keys(start, due[start], closer)
            yield from closer.close(
                start, {key: self._folded(pieces) for key, pieces in due[start].items()}
            )
        yield from closer.pass_time(until)
        ends = [start + self._windowing.window for start in due]
        last_end.write(max([closer.fleet.time, last_end.read() or NEVER, *ends]))
        fleet.write(closer.saved_fleet())
        unplaced.write(closer.unplaced)
        expected.write(coming - due.keys())
        if (
            not overdue
            and (silence := closer.fleet.next_silence(self._windowing.slide)) is not None
        ):
            deadlines.set(self._deadline(silence, 1), dynamic_timer_tag="silence")

    def _turn_away_keys(
        self, start: int, by_key: dict[Key, list[Piece]], closer: Closer
    ) -> Iterator[Reject]:
        """Of the new keys, those with the most rows take the places that are left."""
        rows = {
            key: sum(map(_rows_in, by_key[key]))
            for key in by_key.keys() - closer.fleet.trackers.keys()
        }
        room = max(0, self._recipe.tracking.max_keys - len(closer.fleet.trackers))
        reason = self._recipe.too_many_keys
        for key in sorted(rows, key=lambda key: (-rows[key], key_order(key)))[room:]:
            for piece in by_key.pop(key):
                if isinstance(piece, PassAccumulator):
                    closer.unplaced += RowCounts(rejected=piece.rows.used)
                    yield Reject(f"{reason} ({piece.rows.used} rows)")
                else:
                    rejects = [
                        piece.reject(row, reason) for row in self._last_chances(start, piece)
                    ]
                    closer.unplaced += RowCounts(rejected=len(rejects))
                    yield from rejects


def _rows_in(piece: Piece) -> int:
    return len(piece) if isinstance(piece, Block) else piece.rows.used
