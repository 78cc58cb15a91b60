"""ScreenRows and LimitKeys: which of a stream's rows go on to be clustered."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.columns.choice import ColumnChoice
from subflock.io.stored import BLOCK
from subflock.models.block import Block, Reject, SkippedRows
from subflock.models.errors import InputError, require_choice
from subflock.models.rphash.settings import METRICS
from subflock.models.stored.codecs import PLAIN, Codec, mapping, one_of, sequence, tuple_of
from subflock.models.stream.budget import SUMMARY_BYTES
from subflock.models.stream.clock import wall_time
from subflock.models.stream.keys import KeyLimit
from subflock.models.stream.windowing import NEVER, Windowing
from subflock.transforms.base import (
    REJECTS,
    Duration,
    Keyable,
    ModelOrPath,
    RejectingTransform,
    loaded,
    micros,
    user_key,
)
from subflock.transforms.gathering import GatherRows
from subflock.transforms.ordering import ReduceInOrder, Reducer

_LOT_BYTES = SUMMARY_BYTES // 8


class ScreenRows(Keyable, RejectingTransform):
    """Rows, as `FitRPHash` takes them, to `Block`s of those that can be clustered.

    Args:
        metric: Under "cosine", a zero vector is rejected too.
        outliers_of: A model, or its path. Only the rows that it calls outliers go on, and the others
            are counted in `SkippedRows` among the rejects.
        keeps_usual: Whether the others go on too, with next to no weight. After `FitRPHash("auto")`,
            `TrackClusters` then notices a new class among them, and counts the rest as skipped.

    Example:
        >>> rows | ScreenRows(outliers_of="baseline") | WindowRows(60) | FitRPHash("auto")
    """

    def __init__(
        self,
        *,
        metric: str = "euclidean",
        outliers_of: ModelOrPath | None = None,
        keeps_usual: bool = False,
    ) -> None:
        super().__init__()
        require_choice("metric", metric, METRICS)
        if keeps_usual and not outliers_of:
            raise InputError("keeps_usual needs the baseline, as outliers_of")
        self._keeps_usual = keeps_usual
        self._directional = metric == "cosine"
        self._baseline = outliers_of and loaded(outliers_of).with_noise()

    def expand(self, rows: beam.PCollection) -> Any:
        batches = rows | GatherRows(ColumnChoice(), keyed=self._is_keyed, timed=True)
        screen = beam.FlatMap(_screened, self._directional, self._baseline, self._keeps_usual)
        screened = batches | "Screen" >> screen.with_outputs(REJECTS, main="main")
        return self._result(self._for_user(screened.main, Block), screened[REJECTS])


def _screened(batch: Any, directional: bool, baseline: Any, keeps_usual: bool) -> Iterator[Any]:
    for item in batch.items:
        block, rejects = (
            (None, [item]) if isinstance(item, Reject) else item.screened(directional=directional)
        )
        if block and baseline:
            block, refused, usual = baseline.outliers(block, keeps_usual=keeps_usual)
            rejects += refused + [SkippedRows("no outlier", row_count=usual)] * bool(usual)
        yield from (TaggedOutput(REJECTS, reject) for reject in rejects)
        yield from [(batch.key, block)] if block else ()


class LimitKeys(RejectingTransform):
    """`(key, row)` to `(key, Block)` for the first keys to come. Rows of further keys are rejected.

    Args:
        max_keys: How many keys may be live.
        window: The size of the windows that follow, in seconds or as a `timedelta`.
        slide: How often one starts; by default when the last one ends.
        lateness: How long past its end one stays open.
        lifetime: How long after its last window a key keeps its place; by default twelve windows,
            which is as long as `TrackClusters` keeps its clusters.

    Example:
        >>> keyed_rows | LimitKeys(1000, window=60) | WindowRows.PerKey(60) | FitRPHash.PerKey(5)
    """

    def __init__(
        self,
        max_keys: int,
        *,
        window: Duration,
        slide: Duration | None = None,
        lateness: Duration = 0,
        lifetime: Duration | None = None,
    ) -> None:
        super().__init__()
        windowing = Windowing(
            micros(window), micros(window if slide is None else slide), micros(lateness)
        )
        kept = 12 * windowing.window if lifetime is None else micros(lifetime)
        self._limit = KeyLimit(max_keys, windowing, kept)

    def expand(self, rows: beam.PCollection) -> Any:
        if not rows.windowing.is_default():
            raise InputError("LimitKeys takes rows that have no windows yet")
        # Only the keys go to the one worker that decides. The rows wait for its answer elsewhere.
        batches = rows | GatherRows(ColumnChoice(), keyed=True, timed=True)
        lots = batches | "Lots" >> beam.ParDo(_MakeLots(rows.is_bounded)).with_outputs(
            REJECTS, "keys", main="main"
        )
        answers = lots["keys"] | "Admit" >> ReduceInOrder(_Admit(self._limit))
        released = (lots.main, answers) | "Release" >> ReduceInOrder(_Release(self._limit.reason))
        rejects, admitted = released | beam.Partition(
            lambda item, _: int(not isinstance(item, Reject)), 2
        )
        pairs = admitted | "Pairs" >> beam.Map(lambda pair: pair).with_output_types(
            tuple[Any, Block]
        )
        return self._result(pairs, lots[REJECTS], rejects)


class _MakeLots(beam.DoFn):
    """Joins a bundle's blocks into lots, each with a name under which its answer will find it."""

    def __init__(self, is_replay: bool) -> None:
        self._is_replay = is_replay

    def start_bundle(self) -> None:
        self._lot: list[Any] = []
        self._bytes, self._time = 0, NEVER

    def process(self, batch: Any, stamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        for item in batch.items:
            if isinstance(item, Reject):
                yield TaggedOutput(REJECTS, item)
                continue
            for block in item.within(_LOT_BYTES):
                # A replay's stamps decide which rows are late, so each keeps its own.
                if self._bytes > _LOT_BYTES or (self._is_replay and stamp.micros != self._time):
                    yield from self.finish_bundle()
                self._time = min(self._time, stamp.micros) if self._lot else stamp.micros
                self._lot.append((batch.key, block))
                self._bytes += block.nbytes

    def finish_bundle(self) -> Iterator[Any]:
        lot, time, name = self._lot, max(self._time, NEVER), uuid.uuid4().hex
        self.start_bundle()
        firsts = [(int(block.times.min()), key) for key, block in lot]
        where = Timestamp(micros=time), [GlobalWindow()]
        if lot:
            yield WindowedValue((name, time, lot), *where)
            yield TaggedOutput("keys", WindowedValue((None, time, [name, firsts]), *where))


class _Admit(Reducer):
    waits = False

    def __init__(self, limit: KeyLimit) -> None:
        self._limit = limit

    def item_codec(self) -> Codec:
        return PLAIN

    def state_codec(self) -> Codec:
        expiries = mapping(PLAIN)
        return Codec(
            lambda limit: expiries.encode(limit.expiries),
            lambda data: self._limit.holding(expiries.decode(data)),
        )

    def new_state(self) -> KeyLimit:
        return self._limit.holding({})

    def add(self, key: Any, state: KeyLimit, time: int, items: list[Any]) -> Iterable[Any]:
        for name, firsts in sorted(items, key=lambda item: item[1][0][0]):
            now = [min(first if time == NEVER else time, wall_time()) for first, _ in firsts]
            yield (
                name,
                time,
                {own: state.admits(own, at) for at, (_, own) in zip(now, firsts, strict=True)},
            )


class _Release(Reducer):
    """The state holds a lot, or its answer, until the other has come."""

    waits = False

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def item_codec(self) -> Codec:
        return one_of(lot=(list, sequence(tuple_of(PLAIN, BLOCK))), answer=(dict, mapping(PLAIN)))

    def state_codec(self) -> Codec:
        return sequence(self.item_codec())

    def add(self, key: Any, state: list[Any], time: int, items: list[Any]) -> Iterable[Any]:
        state += items
        if len(state) == 2:
            lot, answer = sorted(state, key=lambda item: isinstance(item, dict))
            state.clear()
            for own, block in lot:
                if answer[own]:
                    yield user_key(own), block
                else:
                    yield from (block.reject(row, self._reason) for row in range(len(block)))
