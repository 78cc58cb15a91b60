"""Unrolls a fit into one Beam graph. Each pass is a ParDo that summarizes, and a Combine."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, TaggedOutput
from apache_beam.transforms import trigger
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.parts import Part
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.model import Model, RowCounts
from subflock.models.steps import Pass, PassAccumulator, Progress, Step
from subflock.models.stream.budget import Budget
from subflock.transforms.base import REJECTS, count_rows, flatten_all
from subflock.transforms.combiners import FirstPassCombineFn, combine_fn_for
from subflock.transforms.gathering import Batch
from subflock.transforms.merging import CombineSummaries, fires_once

_log = logging.getLogger("subflock")


class RunPasses(beam.PTransform):
    """Collections of `Batch`es to `(key, model)` for each window and pane, and collections of rejects.

    Args:
        step: The fit's first step.
        parts: How many parts of files the batches are, if they are that.
        budget: The size to which the first pass's summaries are held.
    """

    def __init__(self, step: Step[Any], parts: int | None, budget: Budget | None = None) -> None:
        super().__init__()
        self._step, self._parts, self._budget = step, parts, budget

    def expand(self, branches: Any) -> Any:
        (first, *later), batches = self._step.passes, branches[0]
        is_merging = batches.windowing.windowfn.is_merging()
        if later and (is_merging or not (batches.is_bounded and fires_once(batches))):
            raise InputError(
                f"these settings take {1 + len(later)} passes, which needs bounded input, "
                "the default trigger and windows that do not merge"
            )
        summarize = _SummarizeFirst(self._step, self._budget, _count_threshold(batches))
        outputs = [
            branch
            | f"{first.name}{index}" >> beam.ParDo(summarize).with_outputs(REJECTS, main="main")
            for index, branch in enumerate(branches)
        ]
        partials = flatten_all([output.main for output in outputs], "Partials")
        combine_fn = FirstPassCombineFn(combine_fn_for(first.summary_type), self._budget)
        summaries = partials | "Combine" >> CombineSummaries(combine_fn, self._parts)
        is_whole = bool(batches.is_bounded and batches.windowing.is_default())
        advanced = summaries | "Advance" >> AdvanceFirst(self._step, is_whole=is_whole)
        states, batches = advanced.main, flatten_all(branches, "Batches") if later else None
        for later_pass in later:
            states = (batches, states) | later_pass.name >> _LaterPass(later_pass, self._parts)
        return states, *(output[REJECTS] for output in outputs), advanced[REJECTS]


class _LaterPass(beam.PTransform):
    """A fit that has ended, or whose next step belongs to a later pass, reads nothing here."""

    def __init__(self, this: Pass, parts: int | None) -> None:
        super().__init__()
        self._type, self._parts = this.summary_type, parts

    def expand(self, inputs: Any) -> beam.PCollection:
        batches, states = inputs
        summaries = (
            batches
            | "Summarize" >> beam.ParDo(_SummarizeAgain(self._type), AsDict(states))
            | "Combine" >> CombineSummaries(combine_fn_for(self._type), self._parts)
        )
        return states | "Advance" >> beam.Map(_advance_again, AsDict(summaries))


def _advance_again(pair: Any, summaries: Any) -> Any:
    key, state = pair
    return key, state.advance(summaries[key]) if key in summaries else state


class _Summarize(beam.DoFn):
    """Gives `(key, (index, summary))` for each part, and for a bundle's other rows in each window."""

    def start_bundle(self) -> None:
        self._summaries: dict[Any, Any] = {}

    def finish_bundle(self) -> Iterator[Any]:
        for (key, where), summary in self._summaries.items():
            for value in self._padded(summary, key, where):
                yield WindowedValue((key, (None, value)), where.max_timestamp(), [where])

    def _padded(self, summary: Any, key: Any, where: Any) -> list[Any]:
        return [summary]

    def _items(self, batch: Batch) -> Iterable[Block | Reject]:
        self._cache = batch.items.cache() if isinstance(batch.items, Part) else None
        return batch.items

    def _finished_part(self, batch: Batch, where: Any) -> Iterator[Any]:
        if isinstance(part := batch.items, Part):
            yield batch.key, (part.index, self._summaries.pop((batch.key, where)))


class _SummarizeFirst(_Summarize):
    def __init__(self, step: Step[Any], budget: Budget | None, count_threshold: int) -> None:
        self._step, self._budget, self._count_threshold = step, budget, count_threshold

    def start_bundle(self) -> None:
        super().start_bundle()
        self._elements: Counter[Any] = Counter()

    def process(self, batch: Any, where: Any = beam.DoFn.WindowParam) -> Iterator[Any]:
        accumulator = self._summaries.setdefault((batch.key, where), PassAccumulator())
        self._elements[batch.key, where] += batch.count
        for item in self._items(batch):
            rejects = accumulator.add(self._step, item)
            count_rows(RowCounts(len(item) - len(rejects) if isinstance(item, Block) else 0))
            yield from (TaggedOutput(REJECTS, reject) for reject in rejects)
            if self._budget:
                accumulator.shrink(*self._budget)
        yield from self._finished_part(batch, where)

    def _padded(self, summary: Any, key: Any, where: Any) -> list[Any]:
        """A count trigger must see as many elements as the user sent, so blanks make them up."""
        return [summary, *[None] * (min(self._elements[key, where], self._count_threshold) - 1)]


class _SummarizeAgain(_Summarize):
    def __init__(self, summary_type: type) -> None:
        self._type = summary_type

    def process(self, batch: Any, states: Any, where: Any = beam.DoFn.WindowParam) -> Iterator[Any]:
        items, state = self._items(batch), states.get(batch.key)
        if not isinstance(state, Progress) or state.step.summary_type is not self._type:
            return
        step, columns, _ = state
        if (batch.key, where) not in self._summaries:
            self._summaries[batch.key, where] = step.empty(len(columns))
        for item in items:  # The first pass has reported the rows that are left out here.
            if (
                isinstance(item, Block)
                and item.names == columns
                and len(block := step.screened(item)[0])
            ):
                step.add(self._summaries[batch.key, where], block)
        yield from self._finished_part(batch, where)


class AdvanceFirst(beam.PTransform):
    """`(key, accumulator)` to `(key, model or progress)` as `main`, and rejects.

    Most rows being unusable is an error if they are the whole input, and a warning in a window.
    """

    def __init__(self, step: Step[Any], *, is_whole: bool = False) -> None:
        super().__init__()
        self._step, self._is_whole = step, is_whole

    def expand(self, summaries: beam.PCollection) -> Any:
        advance = beam.FlatMap(_advance_first, self._step, self._is_whole)
        return summaries | advance.with_outputs(REJECTS, main="main")


def _advance_first(pair: Any, step: Any, is_whole: bool) -> Iterator[Any]:
    key, accumulator = pair
    if accumulator is None or not (accumulator.rows.read or is_whole):
        return
    rejects: list[Reject] = accumulator.outvoted() if is_whole else accumulator.unusable()
    unusable = RowCounts.of(rejects).rejected
    count_rows(RowCounts(used=-unusable))
    yield from (TaggedOutput(REJECTS, reject) for reject in rejects)
    try:
        accumulator.require_mostly_used()
    except InputError as error:
        if is_whole and key is None:
            raise
        _log.warning("in one window or key, %s", error)
    if sum(group.rows for group in accumulator.groups) > unusable:
        state = accumulator.advance(step)
        yield key, state.without_coreset() if is_whole and isinstance(state, Model) else state


def _count_threshold(rows: beam.PCollection) -> int:
    """The largest number of elements that the trigger waits for."""

    def largest(node: Any) -> int:
        if isinstance(node, trigger.AfterCount):
            return node.count
        children = [
            *getattr(node, "triggers", ()),
            *(getattr(node, name, None) for name in ("early", "late", "underlying")),
        ]
        return max((largest(child) for child in children if child), default=1)

    return largest(rows.windowing.triggerfn)
