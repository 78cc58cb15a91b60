"""Settles the columns of bounded rows with named fields once, for all of their batches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsDict

from subflock.io.columns.census import ColumnCensus, has_named_numbers
from subflock.io.columns.choice import ColumnChoice
from subflock.io.parts import Part
from subflock.models.block import Block
from subflock.transforms.combiners import SummaryCombineFn
from subflock.transforms.ordering import in_global_window


def may_disagree(rows: beam.PCollection, choice: ColumnChoice, *, keyed: bool) -> bool:
    """Whether two batches of these elements could choose other columns, or treat gaps otherwise."""
    kind = rows.element_type
    kind = getattr(kind, "tuple_types", [kind])[-1] if keyed else kind
    is_list = isinstance(kind, beam.typehints.List.ListConstraint)
    is_unnamed = is_list or kind in (Part, Block, np.ndarray)
    return bool(rows.is_bounded and not (is_unnamed or choice.vector_field))


class AlignColumns(beam.PTransform):
    """`Batch`es to two collections: those of vectors as they are, and those of named fields aligned."""

    def __init__(self, choice: ColumnChoice) -> None:
        super().__init__()
        self._missing = choice.missing
        if choice.gaps_are_harmless and choice.missing == "auto":
            self._missing = "keep"

    def expand(self, batches: beam.PCollection) -> Any:
        # Only those with named fields wait for the census, so the others are never stored.
        others, named = batches | beam.Partition(_is_named, 2)
        censuses = (
            named
            | beam.FlatMap(_censuses).with_output_types(tuple[Any, Any])
            | in_global_window()
            | beam.CombinePerKey(SummaryCombineFn())
        )
        return others, named | beam.Map(_aligned, AsDict(censuses), self._missing)


def _is_named(batch: Any, _: int) -> int:
    return int(not isinstance(batch.items, Part) and any(map(has_named_numbers, batch.items)))


def _censuses(batch: Any) -> Iterator[Any]:
    return ((batch.key, ColumnCensus.of(item)) for item in filter(has_named_numbers, batch.items))


def _aligned(batch: Any, censuses: Any, missing: str) -> Any:
    align = censuses[batch.key].aligned
    items = [align(item, missing) if has_named_numbers(item) else item for item in batch.items]
    return replace(batch, items=items)
