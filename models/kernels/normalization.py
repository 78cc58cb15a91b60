"""Coordinates in which float32 arithmetic is safe, whatever the data's offset and units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subflock.models.kernels.panels import aligned

_ROWS_LOOKED_AT = 65  # The origin and scale need only be roughly right, so a few rows will do.


@dataclass(frozen=True)
class Normalization:
    """Kernels see a row as `(row - origin) * scale`: near zero, and about one unit long."""

    origin: np.ndarray
    scale: np.ndarray

    @classmethod
    def identity(cls, width: int) -> "Normalization":
        return cls(np.zeros(width), np.ones(width))

    @classmethod
    def around(cls, rows: np.ndarray, units: np.ndarray | None = None) -> "Normalization":
        """Centres on medians, which outliers cannot move. `units` weighs column against column."""
        some = rows[:: -(-len(rows) // _ROWS_LOOKED_AT)].astype(np.float64)
        units = np.ones(rows.shape[1]) if units is None else units
        origin = np.sort(some, axis=0)[len(some) // 2]
        spans = np.sort(np.abs((some - origin) / units).max(axis=1))
        spans = spans[spans > 0]
        typical = spans[(len(spans) - 1) // 2] if len(spans) else 1.0
        # Float32 rows are centred in float32, so the origin must be one where that is near enough.
        with np.errstate(over="ignore"):
            rounded = origin.astype(np.float32)
        origin = np.where(np.abs(rounded - origin) <= typical * units, rounded, origin)
        return cls(origin, 1 / (units * 2.0 ** np.round(np.log2(typical))))

    def like(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The origin and scale in the precision of `rows`, as kernels take them."""
        return self._single if rows.dtype == np.float32 else (self.origin, self.scale)

    @cached_property
    def _single(self) -> tuple[np.ndarray, np.ndarray]:
        largest = np.finfo(np.float32).max
        origin, scale = (np.clip(part, -largest, largest) for part in (self.origin, self.scale))
        return aligned(origin, np.float32), aligned(scale, np.float32)
