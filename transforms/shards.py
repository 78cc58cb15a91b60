"""A stream's one pass: rows are summarized in shards, which combine when their window closes.

A runner's own GroupByKey drops a late row unseen. These steps stay in the global window, where
nothing is dropped, and close windows by timers, so that each late row is counted and put out.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.coders import BytesCoder, VarIntCoder
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.stored import BLOCK
from subflock.models.block import Block, Reject
from subflock.models.model import RowCounts
from subflock.models.rphash.steps import SketchStep
from subflock.models.steps import PassAccumulator
from subflock.models.stored.codecs import Codec, optional, plain, record, sequence
from subflock.models.stored.container import dumps, loads
from subflock.models.stored.state import ACCUMULATOR
from subflock.models.stream.budget import SUMMARY_BYTES, Budget, WindowSummaries, require_fit
from subflock.models.stream.clock import wall_time
from subflock.models.stream.keys import Key
from subflock.models.stream.windowing import NEVER, Windowing
from subflock.transforms.base import REJECTS, count_rows
from subflock.transforms.combiners import FirstPassCombineFn, combine_fn_for
from subflock.transforms.merging import CombineInOrder
from subflock.transforms.ordering import ReduceInOrder, Reducer, in_global_window, timer_time

SHARDS = 8
# A little over an equal share of the budget, so that chance never cuts a shard's part of a sample.
_SHARE = 1.2 / SHARDS
_RAW_BYTES = int(_SHARE * SUMMARY_BYTES)  # More rows than this are summarized.
_ROWS_WORTH_DEALING = 64  # A smaller block goes to one shard whole.
_MOST_ORIGINS = 100_000


class _Piece(NamedTuple):
    """Rows of one window and key. If it has their summary, the blocks say only where they came from."""

    start: int
    key: Key
    blocks: list[Block]
    summary: PassAccumulator | None = None


def _pieces_codec() -> Codec:
    return sequence(
        record(
            _Piece,
            plain("start key") | {"blocks": sequence(BLOCK), "summary": optional(ACCUMULATOR)},
        )
    )


class SummarizeWindows(beam.PTransform):
    """Windowed `Batch`es to `((key, start), accumulator)` as each window closes.

    It also gives each window's start as soon as it has rows, and two collections of rejects.
    """

    def __init__(self, step: SketchStep[Any], windowing: Windowing) -> None:
        super().__init__()
        self._step, self._windowing = step, windowing

    def expand(self, batches: beam.PCollection) -> Any:
        settings = self._step, self._windowing
        dealt = batches | "Deal" >> beam.ParDo(_Deal(*settings)).with_outputs(
            REJECTS, "starts", main="main"
        )
        shards = (
            dealt.main
            | "Global" >> in_global_window()
            | "Shards" >> beam.Map(lambda pair: pair).with_output_types(tuple[int, bytes])
            | "Summarize"
            >> beam.ParDo(_SummarizeShard(*settings)).with_outputs(REJECTS, main="main")
        )
        combine_fn = FirstPassCombineFn(combine_fn_for(self._step.summary_type), Budget())
        summaries = (
            shards.main
            | "AwaitShards" >> ReduceInOrder(_AwaitShards())
            | "Groups" >> beam.Map(lambda group: group).with_output_types(tuple[Any, Iterable[Any]])
            | "Combine" >> CombineInOrder(combine_fn)
        )
        return (
            summaries,
            dealt.starts,
            dealt[REJECTS] | "GlobalRejects" >> in_global_window(),
            shards[REJECTS],
        )


class _ShardFn(beam.DoFn):
    def __init__(self, step: SketchStep[Any], windowing: Windowing) -> None:
        self._step, self._windowing = step, windowing

    def setup(self) -> None:
        self._codec = _pieces_codec()

    def _summarized(
        self, pieces: Iterable[_Piece], summaries: WindowSummaries | None = None
    ) -> WindowSummaries:
        summaries = summaries or WindowSummaries(self._step, self._windowing, share=_SHARE)
        for start, key, blocks, summary in pieces:
            for rows in [summary] if summary else blocks:
                summaries.add(start, key, rows)
        summaries.rebalance()
        return summaries


class _Deal(_ShardFn):
    """Deals a bundle's rows to the shards, as `(shard, pieces)`. Many are first summarized here."""

    def start_bundle(self) -> None:
        self._raw: dict[int, list[_Piece]] = defaultdict(list)
        self._raw_bytes, self._origin_rows = Counter[int](), 0
        self._summaries: dict[int, WindowSummaries] = {}
        self._origins: dict[Any, list[Block]] = defaultdict(list)
        self._starts: set[int] = set()
        self._turn = random.randrange(SHARDS)
        self._earliest: Any = None  # The timestamp and the window that the outputs get.

    def process(
        self, batch: Any, where: Any = beam.DoFn.WindowParam, stamp: Any = beam.DoFn.TimestampParam
    ) -> Iterator[Any]:
        start = where.start.micros
        self._earliest = min(
            self._earliest or (stamp, where), (stamp, where), key=lambda pair: pair[0]
        )
        for item in batch.items:
            block, rejects = (
                (None, [item])
                if isinstance(item, Reject)
                else item.screened(directional=self._step.directional)
            )
            yield from (TaggedOutput(REJECTS, reject) for reject in rejects)
            if block and block.times is not None:
                require_fit(self._step.settings.count, block.width)
                # The window is Beam's to choose, whatever times the rows have of their own.
                self._add(
                    start,
                    batch.key,
                    replace(block, times=np.clip(block.times, start, where.end.micros - 1)),
                )
        if self._origin_rows > _MOST_ORIGINS:
            yield from self.finish_bundle()

    def _add(self, start: int, key: Key, block: Block) -> None:
        self._starts.add(start)
        hands = SHARDS if len(block) >= _ROWS_WORTH_DEALING else 1
        for hand in range(hands):
            shard = self._turn = (self._turn + 1) % SHARDS
            rows = block.take(np.arange(hand, len(block), hands))
            self._raw[shard].append(_Piece(start, key, [rows]))
            self._raw_bytes[shard] += rows.values.nbytes
            if self._raw_bytes[shard] > _RAW_BYTES:
                self._summarize(shard)

    def _summarize(self, shard: int) -> None:
        self._summaries[shard] = self._summarized(self._raw[shard], self._summaries.get(shard))
        for start, key, (rows,), _ in self._raw.pop(shard):
            self._origins[shard, start, key].append(
                replace(rows, values=rows.values[:, :0].copy(), extras=None)
            )
            self._origin_rows += len(rows)
        del self._raw_bytes[shard]

    def finish_bundle(self) -> Iterator[Any]:
        # Every shard hears of every window, so that all agree on which have closed.
        notices = [_Piece(start, None, []) for start in self._starts]
        lots = [(shard, notices + self._raw[shard]) for shard in range(SHARDS) if notices]
        lots += [
            (shard, [_Piece(start, key, origins, self._summaries[shard].by_start[start][key])])
            for (shard, start, key), origins in self._origins.items()
        ]
        stamp, where = self._earliest or (None, None)
        self.start_bundle()
        for notice in notices:
            yield TaggedOutput("starts", WindowedValue(notice.start, stamp, [where]))
        for shard, pieces in lots:
            yield WindowedValue((shard, dumps(self._codec, pieces)), stamp, [where])


class _SummarizeShard(_ShardFn):
    """Keeps its part of each open window, and gives `((key, start), deadline, accumulator)`."""

    PIECES = BagStateSpec("pieces", BytesCoder())
    LOOSE_BYTES = ReadModifyWriteStateSpec(
        "loose_bytes", VarIntCoder()
    )  # Added since it was packed.
    CLOSED_UNTIL = ReadModifyWriteStateSpec("closed_until", VarIntCoder())
    DEADLINES = TimerSpec("deadlines", TimeDomain.WATERMARK)

    def process(
        self,
        element: Any,
        bag: Any = beam.DoFn.StateParam(PIECES),
        loose_bytes: Any = beam.DoFn.StateParam(LOOSE_BYTES),
        closed_until: Any = beam.DoFn.StateParam(CLOSED_UNTIL),
        deadlines: Any = beam.DoFn.TimerParam(DEADLINES),
    ) -> Iterator[Any]:
        on_time, now = [], NEVER if (closed := closed_until.read()) is None else closed
        for piece in loads(self._codec, element[1]):
            if (deadline := self._windowing.deadline(piece.start)) <= now:
                late = (self._windowing.late_rows(piece.start, block) for block in piece.blocks)
                yield from (TaggedOutput(REJECTS, row) for rows in late for row in rows)
            elif piece.blocks:
                on_time.append(piece._replace(blocks=[]) if piece.summary else piece)
                count_rows(RowCounts(used=sum(map(len, piece.blocks))))
            if deadline > now and (piece.summary or not piece.blocks):
                deadlines.set(timer_time(deadline), dynamic_timer_tag=str(piece.start))
        if on_time:
            bag.add(data := dumps(self._codec, on_time))
            loose_bytes.write(loose := (loose_bytes.read() or 0) + len(data))
            if loose > _RAW_BYTES:
                yield from self._pack(bag, loose_bytes, NEVER)

    @on_timer(DEADLINES)
    def close(
        self,
        stamp: Any = beam.DoFn.TimestampParam,
        bag: Any = beam.DoFn.StateParam(PIECES),
        loose_bytes: Any = beam.DoFn.StateParam(LOOSE_BYTES),
        closed_until: Any = beam.DoFn.StateParam(CLOSED_UNTIL),
    ) -> Iterator[Any]:
        now = stamp.micros + 1000
        # A stop fires the timers of a bad clock's rows too, and a resumed job must not go by those.
        if now <= wall_time() + self._windowing.step:
            closed_until.write(max(now, closed_until.read() or NEVER))
        return self._pack(bag, loose_bytes, now)

    def _pack(self, bag: Any, loose_bytes: Any, now: int) -> Iterator[Any]:
        """Puts out the windows that have closed, and keeps one summary for each other."""
        summaries = self._summarized(
            piece for data in bag.read() for piece in loads(self._codec, data)
        )
        bag.clear()
        loose_bytes.clear()
        for start, by_key in summaries.by_start.items():
            for key, summary in by_key.items():
                if (deadline := self._windowing.deadline(start)) <= now:
                    yield (key, start), deadline, summary
                else:
                    bag.add(dumps(self._codec, [_Piece(start, key, [], summary)]))


class _AwaitShards(Reducer):
    def item_codec(self) -> Codec:
        return ACCUMULATOR

    def add(self, key: Any, state: Any, time: int, items: list[Any]) -> Iterable[Any]:
        return [(tuple(key), items)]
