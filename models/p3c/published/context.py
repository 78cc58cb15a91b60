"""What the published variants' steps share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.published.significance import bin_count, marked_runs
from subflock.models.p3c.step import P3CStep, S
from subflock.models.summaries.histogram import Histograms
from subflock.models.summaries.supports import Interval


@dataclass(frozen=True)
class Context:
    """The paper assumes columns from 0 to 1. Here widths are shares of `low` to `high` instead."""

    blank: P3CModel
    rows: int
    low: np.ndarray
    high: np.ndarray
    sample: np.ndarray

    @property
    def variant(self) -> str:
        return self.blank.variant

    @property
    def is_plus(self) -> bool:
        """Whether the paper's changes to the original P3C apply."""
        return self.variant != "original"

    def histograms(self, groups: int = 1, rows: int | None = None) -> Histograms:
        return Histograms(
            self.low, self.high, bin_count(rows or self.rows, sturges=not self.is_plus), groups
        )

    def noting(self, **statistics: int) -> "Context":
        return replace(
            self, blank=replace(self.blank, statistics=self.blank.statistics | statistics)
        )


class Marked(NamedTuple):
    """An interval that holds more rows than a uniform column would put in it."""

    interval: Interval
    width: float  # As a share of its column's range.
    support: int


def marked_intervals(
    histograms: Histograms, group: int = 0, skipped: Sequence[int] = ()
) -> list[Marked]:
    """Those of one group of rows, in every column that varies and is not skipped."""
    counts, bins, found = histograms.counts[group], histograms.counts.shape[2], []
    for column in np.setdiff1d(np.flatnonzero(histograms.high > histograms.low), skipped).tolist():
        edges = np.linspace(histograms.low[column], histograms.high[column], bins + 1)
        # The end bins reach on for ever, so that rounding cannot lose the extreme rows.
        edges[0], edges[-1] = -np.inf, np.inf
        for start, end in marked_runs(counts[column]):
            interval = Interval(column, float(edges[start]), float(edges[end]))
            found.append(
                Marked(interval, (end - start) / bins, int(counts[column, start:end].sum()))
            )
    return found


@dataclass(frozen=True)
class PublishedStep(P3CStep[S]):
    context: Context
