"""A cluster as a rule that people can read aloud and paste into SQL."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np

from subflock.models.p3c.settings import SQL_QUOTES
from subflock.models.summaries.supports import Interval

# Rounding goes by an interval's width. A single value is given the first share of itself as one,
# and no width counts as less than the second, below which digits are rounding error.
_POINT_WIDTH, _LEAST_WIDTH = 1e-4, 1e-12


@dataclass(frozen=True)
class Rule:
    """`precision` is the share of the rows it matches that are members; `coverage` the reverse."""

    intervals: tuple[Interval, ...]
    precision: float
    coverage: float
    allows_gaps: bool = False  # Whether an empty cell passes, unless all the rule's are empty.

    @classmethod
    def measured(
        cls, intervals: Sequence[Interval], rows: np.ndarray, members: np.ndarray
    ) -> "Rule":
        """Scores the intervals on these rows. Empty cells pass if that labels more rows rightly."""
        columns, low, high = map(np.array, zip(*intervals, strict=True))
        values = rows[:, columns]
        inside, gaps = (values >= low) & (values <= high), np.isnan(values)
        strict, lenient = inside.all(axis=1), (inside | gaps).all(axis=1) & ~gaps.all(axis=1)
        allows_gaps = bool(np.sum(lenient == members) > np.sum(strict == members))
        matches = lenient if allows_gaps else strict
        hits = int((matches & members).sum())
        precision, coverage = (hits / max(1, int(side.sum())) for side in (matches, members))
        return cls(tuple(intervals), precision, coverage, allows_gaps)

    def in_words(self, columns: Sequence[str], most: int | None = None) -> str:
        clauses = [f"{columns[j]} {_range_in_words(low, high)}" for j, low, high in self.intervals]
        if most and len(clauses) > most + 1:
            clauses[most:] = [f"{len(clauses) - most} more"]
        return " AND ".join(clauses) + (", where known" if self.allows_gaps else "")

    def in_sql(self, columns: Sequence[str], dialect: str) -> str:
        names, clauses = [], []
        for column, low, high in self.intervals:
            names.append(name := _identifier(columns[column], dialect))
            clause = f"{name} BETWEEN {_number(low)} AND {_number(high)}"
            clauses.append(f"({clause} OR {name} IS NULL)" if self.allows_gaps else clause)
        if self.allows_gaps:
            clauses.append(f"COALESCE({', '.join(names)}) IS NOT NULL")
        return " AND ".join(clauses)


def rounded_out(column: int, low: float, high: float) -> Interval:
    """Widened to round numbers, by at most a hundredth of its width. Whole numbers stay."""
    if low.is_integer() and high.is_integer():
        return Interval(column, low, high)
    width = max(high - low or abs(low) * _POINT_WIDTH, max(abs(low), abs(high)) * _LEAST_WIDTH)
    step = Decimal(1).scaleb(math.floor(math.log10(width)) - 2)
    low = float(Decimal(repr(low)).quantize(step, ROUND_FLOOR))
    high = float(Decimal(repr(high)).quantize(step, ROUND_CEILING))
    return Interval(column, low + 0.0, high + 0.0)  # Adding zero turns -0.0 into 0.0.


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _range_in_words(low: float, high: float) -> str:
    if low == high:
        return f"= {_number(low)}"
    ends = [_number(low), _number(high)]
    return (" to " if "-" in "".join(ends) else "-").join(ends)


def _identifier(name: str, dialect: str) -> str:
    opening, closing = tuple(SQL_QUOTES[dialect])
    if dialect == "bigquery":
        escaped = re.sub(r"([\\`])", r"\\\1", name).replace("\n", "\\n").replace("\r", "\\r")
        return opening + escaped + closing
    return opening + name.replace(closing, 2 * closing) + closing
