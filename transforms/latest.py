"""AssignLatest: labels a stream's rows as they come, without waiting for their own window."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput

from subflock.io.columns.choice import ColumnChoice
from subflock.io.stored import BLOCK
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.labels import LabelledBlock, live_labels
from subflock.models.rphash.model import RPHashModel
from subflock.models.stored.codecs import PLAIN, Codec, one_of, optional, sequence, tuple_of
from subflock.models.stored.state import RPHASH_MODEL
from subflock.models.stream.budget import SUMMARY_BYTES
from subflock.models.stream.keys import Key
from subflock.transforms.base import (
    REJECTS,
    Keyable,
    ModelOrPath,
    RejectingTransform,
    key_text,
    loaded,
)
from subflock.transforms.gathering import GatherRows
from subflock.transforms.ordering import ReduceInOrder, Reducer, in_global_window
from subflock.transforms.windows import windowing_of

_COPIES = 8  # Of the model of a stream without keys. Keys spread the work by themselves.


class AssignLatest(Keyable, RejectingTransform):
    """Rows to `LabelledBlock`s, by the latest model that has reached their worker.

    A side input, as in `AssignClusters`, would hold each row back until its window's model came.
    Before the first model, a block's `clusters` and `scores` are masked.

    Args:
        models: The output of `TrackClusters`, with keys if the rows have them.
        warm_start: A model, or its path, to label with until the first one comes.

    Example:
        >>> rows | AssignLatest(tracked) | beam.FlatMap(LabelledBlock.assignments)
    """

    def __init__(self, models: beam.PCollection, *, warm_start: ModelOrPath | None = None) -> None:
        super().__init__()
        if not windowing_of(models):
            raise InputError("AssignLatest needs the models of fixed or sliding windows")
        self._models = models
        self._warm_start = loaded(warm_start)

    def expand(self, rows: beam.PCollection) -> Any:
        batches = rows | GatherRows(ColumnChoice(), keyed=self._is_keyed, timed=True)
        blocks = batches | "Spread" >> beam.FlatMap(_spread).with_outputs(REJECTS, main="main")
        copies = self._models | "Copy" >> beam.FlatMap(
            _copies, windowing_of(self._models), self._is_keyed
        )
        outputs = (blocks.main, copies) | "Label" >> ReduceInOrder(_Label(self._warm_start))
        rejects, labels = outputs | beam.Partition(
            lambda item, _: int(not isinstance(item, Reject)), 2
        )
        early = blocks[REJECTS] | "GlobalRejects" >> in_global_window()
        return self._result(self._for_user(labels, LabelledBlock), early, rejects, counted=False)


def _holders(key: Key) -> list[Any]:
    return [[key, copy] for copy in range(_COPIES if key is None else 1)]


def _spread(batch: Any, stamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
    for item in batch.items:
        if isinstance(item, Reject):
            yield TaggedOutput(REJECTS, item)
        else:
            blocks = item.within(SUMMARY_BYTES // _COPIES)
            yield from (
                (random.choice(_holders(batch.key)), stamp.micros, block) for block in blocks
            )


def _copies(element: Any, windowing: Any, keyed: bool, where: Any = beam.DoFn.WindowParam) -> Any:
    key, model = element if keyed else (None, element)
    time, model = windowing.deadline(where.start.micros), model.without_coreset()
    return [(holder, time, model) for holder in _holders(key_text(key)) if model.is_latest]


class _Label(Reducer):
    """The state is empty, or holds the latest model and its time. An expired key's model is None."""

    waits = False

    def __init__(self, warm_start: Any) -> None:
        self._warm_start = warm_start

    def item_codec(self) -> Codec:
        return one_of(block=(Block, BLOCK), model=(RPHashModel, RPHASH_MODEL))

    def state_codec(self) -> Codec:
        return sequence(tuple_of(PLAIN, optional(RPHASH_MODEL)))

    def is_spent(self, state: list[Any]) -> bool:
        return not state or not (state[0][1] or self._warm_start)

    def add(self, key: Any, state: list[Any], time: int, items: list[Any]) -> Iterable[Any]:
        for item in sorted(items, key=lambda item: isinstance(item, Block)):
            if isinstance(item, Block):
                model = state[0][1] if state else self._warm_start
                block, rejects = item.screened(directional=bool(model and model.directional))
                yield from rejects
                if block and (labels := live_labels(model, block)).block:
                    yield key[0], labels
            elif not state or time > state[0][0]:
                state[:] = [(time, item if item.rows.read or len(item.ids) else None)]
