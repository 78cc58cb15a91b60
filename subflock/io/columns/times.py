"""Reads event times out of Arrow columns."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from subflock.io.columns.numbers import numbers
from subflock.io.columns.values import Faults

TIME_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # In microseconds.
_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp() * 1e6


def times(column: pa.Array, unit: str) -> tuple[np.ndarray, Faults]:
    """Microseconds since 1970, from timestamps, ISO 8601 text (UTC unless it says) or numbers."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        column, unit = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64()), "us"
    counted, unread = numbers(column)
    micros = counted.astype(np.float64) * TIME_UNITS[unit]
    faults: Faults = {}
    for row in unread:
        try:
            moment = datetime.fromisoformat(str(column[row].as_py()).strip().removesuffix(" UTC"))
            micros[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6
        except ValueError:
            faults[row] = f"is {str(column[row].as_py())[:40]!r}, neither a number nor ISO 8601"
    usable = np.abs(micros) < _LATEST
    usable &= ~(micros < -_LATEST / 4)
    for row in np.flatnonzero(~usable).tolist():
        too_large = f"is out of range for a time in {unit}; set --time_unit"
        faults.setdefault(row, "is missing" if np.isnan(micros[row]) else too_large)
    return np.where(usable, micros, 0).round().astype(np.int64), faults
