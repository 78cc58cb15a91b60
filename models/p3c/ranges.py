"""What every variant's first pass learns: the columns' ranges, and a sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subflock.models.errors import InputError
from subflock.models.summaries.bounds import Bounds
from subflock.models.summaries.count_min import CountMinSketch
from subflock.models.summaries.sample import RowSample

MAX_COLUMNS = 25_000
_SAMPLE_ROWS = 32_768
_SAMPLE_CELLS = 1 << 23


@dataclass
class RangesAndSample:
    bounds: Bounds
    sample: RowSample

    @classmethod
    def empty(cls, width: int, seed: int, repeats: CountMinSketch | None = None) -> Self:
        if width > MAX_COLUMNS:
            raise InputError(f"the rows have {width:,} columns; P3C+ takes up to {MAX_COLUMNS:,}")
        capacity = int(np.clip(_SAMPLE_CELLS // width, 128, _SAMPLE_ROWS))
        return cls(Bounds.empty(1, width), RowSample(capacity, width, seed, repeats))

    def add(self, rows: np.ndarray) -> None:
        self.bounds.add(rows)
        self.sample.add(rows)

    def merge(self, other: Self) -> None:
        self.bounds.merge(other.bounds)
        self.sample.merge(other.sample)
