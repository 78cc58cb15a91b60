"""Makes blocks that chose their columns apart, batch by batch, agree on columns and on gaps."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from subflock.io.columns.choice import COMMON_GAPS
from subflock.io.columns.classifier import RARE_SHARE
from subflock.models.block import Block


def has_named_numbers(item: object) -> bool:
    """Whether this is a block of a user's rows whose columns are fields, and no vector's values."""
    is_named = isinstance(item, Block) and item.columns and not (item.file or item.is_sparse)
    return bool(is_named) and not item.columns[-1].endswith("]")  # type: ignore[attr-defined]


@dataclass
class ColumnCensus:
    """How many rows have each set of columns, and the count and the sum of each column's values."""

    rows: Counter[tuple[str, ...]] = field(default_factory=Counter)
    complete_rows: Counter[tuple[str, ...]] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    sums: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, block: Block) -> Self:
        present = np.isfinite(block.values)
        by_name = (
            Counter(dict(zip(block.names, values.sum(axis=0).tolist(), strict=True)))
            for values in (present, np.where(present, block.values, 0))
        )
        complete = int(present.all(axis=1).sum())
        return cls(Counter({block.names: len(block)}), Counter({block.names: complete}), *by_name)

    def merge(self, other: Self) -> None:
        for name in ("rows", "complete_rows", "counts", "sums"):
            getattr(self, name).update(getattr(other, name))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """All but the rare ones, in the order of the widest blocks."""
        names = (name for group in sorted(self.rows, key=lambda g: (-len(g), g)) for name in group)
        fewest = RARE_SHARE * self.rows.total()
        return tuple(name for name in dict.fromkeys(names) if self.counts[name] >= fewest)

    def aligned(self, block: Block, missing: str) -> Block:
        """The block with these columns, and with gaps allowed as the policy `missing` says."""
        values = block.values
        if block.names != self.columns:
            places = {name: place for place, name in enumerate(block.names)}
            padded = np.column_stack([values, np.full(len(block), np.nan, values.dtype)])
            values = padded.take([places.get(name, -1) for name in self.columns], axis=1)
        complete = (
            rows for names, rows in self.complete_rows.items() if {*names} >= {*self.columns}
        )
        are_common = self.rows.total() - sum(complete) > max(1, COMMON_GAPS * self.rows.total())
        keeps = missing == "keep" or (missing == "auto" and are_common)
        means = np.array([self.sums[name] / self.counts[name] for name in self.columns])
        return replace(block, values=values, columns=self.columns, typical=means if keeps else None)
