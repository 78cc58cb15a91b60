"""Combines a pass's partial summaries in a tree, so that no worker gets more than 16 of them."""

import random
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import apache_beam as beam
from apache_beam.transforms import trigger

FAN_IN = 16


def fires_once(rows: beam.PCollection) -> bool:
    """Whether each window has the default trigger, and no pane repeats another's rows."""
    windowing = rows.windowing
    is_discarding = windowing.accumulation_mode == trigger.AccumulationMode.DISCARDING
    return windowing.triggerfn == trigger.DefaultTrigger() and is_discarding


class CombineSummaries(beam.PTransform):
    """`(key, (index, summary))` to `(key, summary)`.

    The summaries of an input's `parts` merge in the order of their indexes, in a fixed tree, so that
    the result is the same on any runner. Any others merge as they come.
    """

    def __init__(self, combine_fn: beam.CombineFn, parts: int | None) -> None:
        super().__init__()
        self._combine_fn, self._parts = combine_fn, parts

    def expand(self, partials: beam.PCollection) -> beam.PCollection:
        if self._parts:
            return self._in_order(partials, self._parts)
        return self._as_they_come(partials)

    def _in_order(self, partials: beam.PCollection, count: int) -> beam.PCollection:
        level = partials | beam.Values()
        while True:
            groups = level | f"Branch{count}" >> beam.Map(_to_branch)
            # One part needs no shuffle.
            groups |= f"Group{count}" >> (beam.GroupByKey() if count > 1 else beam.Map(_alone))
            ordered = groups | f"Sort{count}" >> beam.Map(_sorted)
            level = ordered | f"Combine{count}" >> CombineInOrder(self._combine_fn)
            if (count := -(-count // FAN_IN)) == 1:
                return level | "Root" >> beam.Map(lambda pair: (None, pair[1]))

    def _as_they_come(self, partials: beam.PCollection) -> beam.PCollection:
        # A second level would wait for a custom trigger twice, and count accumulated panes twice.
        branches = FAN_IN if fires_once(partials) else 1
        level = partials | "Branch" >> beam.Map(_to_any_branch, branches)
        if branches > 1:
            level |= "CombineBranches" >> beam.CombinePerKey(self._combine_fn)
            level |= "Root" >> beam.Map(lambda pair: ((pair[0][0], 0), pair[1]))
        level |= "CombineRoot" >> beam.CombinePerKey(self._combine_fn)
        return level | "Keys" >> beam.Map(lambda pair: (pair[0][0], pair[1]))


class CombineInOrder(beam.CombineValues):
    """Beam's `CombineValues`, as a composite that no runner replaces by one with another order."""

    to_runner_api_parameter = beam.PTransform.to_runner_api_parameter


def _to_branch(indexed: Any) -> tuple[int, Any]:
    return indexed[0] // FAN_IN, indexed


def _alone(pair: Any) -> Any:
    return pair[0], [pair[1]]


def _sorted(group: Any) -> tuple[int, Iterable[Any]]:
    return group[0], [summary for _, summary in sorted(group[1], key=itemgetter(0))]


def _to_any_branch(partial: Any, branches: int) -> tuple[Any, Any]:
    key, (_, summary) = partial
    return (key, random.randrange(branches)), summary
