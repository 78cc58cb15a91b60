"""Unrolls a fit's steps into one Beam graph: for each pass, summarize, merge and advance."""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput
from apache_beam.transforms import trigger
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.columns.choice import ColumnChoice
from subflock.io.elements import ElementConverter
from subflock.io.parts import Part
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.steps import PassAccumulator, Step
from subflock.models.summaries.count_min import CountMinSketch
from subflock.transforms.combiners import CountMinCombineFn, SummaryCombineFn
from subflock.transforms.gathering import Gathered, GatherRows
from subflock.transforms.rejects import REJECTS, WithRejects, count_rows

FAN_IN = 16
_log = logging.getLogger("subflock")


class RunPasses(beam.PTransform):
    """Rows to `(models, rejects)`, with a model for each window and pane."""

    def __init__(self, step: Step[Any], choice: ColumnChoice) -> None:
        super().__init__()
        self._step, self._choice = step, choice

    def expand(self, rows: beam.PCollection) -> Any:
        passes = self._step.passes
        if passes > 1 and not (rows.is_bounded and _fires_once(rows)):
            raise InputError(
                f"these settings take {passes} passes, which needs bounded input and the default trigger"
            )
        advance = _Advance(whole_input=rows.is_bounded and rows.windowing.is_default())
        in_order = rows.element_type is Part and rows.windowing.is_default()
        if rows.element_type is not Part:
            rows |= GatherRows(ElementConverter(self._choice))
        summarize = _Summarize(self._choice, _count_threshold(rows), is_first=True)
        first = rows | "Summarize" >> beam.ParDo(
            summarize, [PassAccumulator(self._step)]
        ).with_outputs(REJECTS, main="scans")
        merged = first.scans | "Merge" >> (_MergeParts() if in_order else _MergeBundles())
        advanced = merged | "Advance" >> beam.ParDo(advance).with_outputs(REJECTS, main="states")
        states = advanced.states
        for number in range(2, passes + 1):
            scans = rows | f"Summarize{number}" >> beam.ParDo(
                _Summarize(self._choice), AsList(states)
            )
            if not in_order:
                scans = (
                    scans
                    | f"Merge{number}" >> _MergeBundles()
                    | f"Place{number}" >> beam.Map(lambda scan: (None, scan))
                )
            states |= f"Advance{number}" >> beam.Map(_advance_again, AsList(scans))
        models = states | "Finish" >> beam.Map(_finished)
        return WithRejects(
            models, (first[REJECTS], advanced[REJECTS]) | "Rejects" >> beam.Flatten()
        )


def _advance_again(
    state: PassAccumulator | Model, placed: list[tuple[Any, PassAccumulator]]
) -> PassAccumulator | Model:
    return state if isinstance(state, Model) else _merged_in_order(placed).advance()


def _finished(state: PassAccumulator | Model) -> Model:
    assert isinstance(state, Model), "a step took more passes than it declared"
    return state


def _fires_once(rows: beam.PCollection) -> bool:
    windowing = rows.windowing
    return (
        windowing.triggerfn == trigger.DefaultTrigger()
        and windowing.accumulation_mode == trigger.AccumulationMode.DISCARDING
    )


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


class _Summarize(beam.DoFn):
    """Reduces each part, and each bundle's other rows in each window, to `(place, scan)`."""

    def __init__(
        self, choice: ColumnChoice, count_threshold: int = 1, *, is_first: bool = False
    ) -> None:
        self._converter, self._count_threshold, self._is_first = (
            ElementConverter(choice),
            count_threshold,
            is_first,
        )

    def start_bundle(self) -> None:
        self._scans: dict[Any, PassAccumulator] = {}
        self._elements: Counter[Any] = Counter()

    def process(
        self,
        element: Any,
        starts: list[PassAccumulator | Model],
        where: Any = beam.DoFn.WindowParam,
    ) -> Iterable[Any]:
        if not starts or not isinstance(start := starts[0], PassAccumulator):
            return ()  # The fit ended early, and this pass reads nothing.
        if isinstance(element, Part):
            scan = start.fresh()
            return chain(self._add(scan, element), [((element.index, element.count), scan)])
        if where not in self._scans:
            self._scans[where] = start.fresh()
        if isinstance(element, Gathered):
            self._elements[where] += element.count
            return self._add(self._scans[where], element.items)
        self._elements[where] += 1
        return self._add(self._scans[where], self._converter.of_batch(element))

    def finish_bundle(self) -> Iterator[Any]:
        for where, scan in self._scans.items():
            # A count trigger must see as many elements as the user sent, so blanks make them up.
            for value in [scan, *[None] * (min(self._elements[where], self._count_threshold) - 1)]:
                yield WindowedValue((None, value), where.max_timestamp(), [where])

    def _add(
        self, scan: PassAccumulator, items: Iterable[Block | Reject]
    ) -> Iterator[TaggedOutput]:
        for item in items:
            rejects = scan.add(item)
            if self._is_first:  # Later passes meet the same rows again.
                count_rows("rejected", len(rejects))
                count_rows("used", len(item) - len(rejects) if isinstance(item, Block) else 0)
                yield from (TaggedOutput(REJECTS, reject) for reject in rejects)


class _ScanCombineFn(SummaryCombineFn):
    """Keeps the account of rows, and hands each summary to the CombineFn for its kind."""

    def _merge(self, accumulator: PassAccumulator, summary: PassAccumulator) -> None:
        accumulator.merge(
            summary, lambda ours, theirs: self._combine_fn(ours).add_input(ours, theirs)
        )

    def _combine_fn(self, summary: Any) -> SummaryCombineFn:
        return CountMinCombineFn() if isinstance(summary, CountMinSketch) else SummaryCombineFn()


class _MergeParts(beam.PTransform):
    """Merges `(place, scan)` pairs in a tree that is fixed, so that the result is too.

    The root takes a side input: Flink sorts what it groups, in buffers that a summary can overflow.
    """

    def expand(self, placed: beam.PCollection) -> beam.PCollection:
        few, many = placed | beam.Partition(lambda pair, _: int(pair[0][1] > FAN_IN), 2)
        branches = (
            many
            | "ToBranches" >> beam.MapTuple(lambda place, scan: (place[0] // FAN_IN, (place, scan)))
            | "GroupBranches" >> beam.GroupByKey()
            | "MergeBranches"
            >> beam.MapTuple(lambda branch, pairs: ((branch, 0), _merged_in_order(pairs)))
        )
        root = beam.Map(
            lambda _, few, branches: _merged_in_order([*few, *branches]),
            AsList(few),
            AsList(branches),
        )
        return placed.pipeline | "Root" >> beam.Impulse() | "MergeRoot" >> root


class _MergeBundles(beam.PTransform):
    """Merges `(None, scan)` pairs as they come, for each window and pane."""

    def expand(self, placed: beam.PCollection) -> beam.PCollection:
        # A second level would wait for a custom trigger twice, and count accumulated panes twice.
        if _fires_once(placed):
            placed = (
                placed
                | "ToBranches" >> beam.MapTuple(lambda _, scan: (random.randrange(FAN_IN), scan))
                | "MergeBranches" >> beam.CombinePerKey(_ScanCombineFn())
            )
        return (
            placed
            | "ToRoot" >> beam.MapTuple(lambda _, scan: (0, scan))
            | "MergeRoot" >> beam.CombinePerKey(_ScanCombineFn())
            | beam.Values()
        )


def _merged_in_order(pairs: Iterable[tuple[Any, PassAccumulator]]) -> PassAccumulator:
    """Leaves them as they are, since a runner may keep a side input for a retry."""
    combine = _ScanCombineFn()
    return reduce(
        combine.add_input, (scan for _, scan in sorted(pairs, key=lambda pair: pair[0])), None
    )


class _Advance(beam.DoFn):
    def __init__(self, whole_input: bool) -> None:
        self._whole_input = whole_input

    def process(
        self, scan: PassAccumulator | None, where: Any = beam.DoFn.WindowParam
    ) -> Iterator[Any]:
        if scan is None:
            return
        yield from (TaggedOutput(REJECTS, reject) for reject in scan.outvoted())
        try:
            scan.require_mostly_used()
        except InputError as error:
            if self._whole_input:
                raise
            _log.warning("in the window %s, %s", where, error)
        if scan.rows.used:
            state = scan.advance()
            yield (
                state.without_coreset() if self._whole_input and isinstance(state, Model) else state
            )
