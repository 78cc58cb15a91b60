"""Clusters in a single column. With no second column to confirm one, only its shape can."""

import numpy as np

from subflock.models.kernels.compiling import kernel
from subflock.models.p3c.adaptive.binning import BINS

_LEAST_BINS = 16  # Below this a column holds categories, and each level would be a spike.
_MOST_WIDTH = 0.34  # Of the column's range. A wider rise is taken for the column's own shape.
# A flank is as wide as its spike within these limits: enough rows to count, but still close by.
_NARROWEST_FLANK, _WIDEST_FLANK = 0.05, 0.15
_PEAK_RATIO = 2.5  # Of a spike's density to its flanks'. Less would admit gentler bumps.
# Flanks that may be this much denser than the rest, within so many standard errors, are slopes.
_SLOPE_RATIO, _STANDARD_ERRORS = 2.2, 3
# The rows, and the share of all, that must lie beyond the flanks to show a background.
_BACKGROUND_ROWS, _BACKGROUND_SHARE = 30.0, 0.03


@kernel
def find_spike(
    counts: np.ndarray, widths: np.ndarray, least_rows: float
) -> tuple[int, int, float, float]:
    """The first and last bin of the best spike, the density around it, and its gain in nats.

    A spike is much denser than its flanks, and beyond those the density does not go on
    falling, as it would on the slopes of any smooth peak.
    """
    best = (0, 0, 0.0, 0.0)
    bins = np.count_nonzero(widths)
    mass, place = np.zeros(BINS + 1), np.zeros(BINS + 1)
    for index in range(BINS):
        mass[index + 1] = mass[index] + counts[index]
        place[index + 1] = place[index] + widths[index]
    total = mass[BINS]
    for low in range(bins if bins >= _LEAST_BINS else 0):
        for high in range(low + 1, bins + 1):
            rows, width = mass[high] - mass[low], place[high] - place[low]
            if width > _MOST_WIDTH or rows < least_rows:
                continue
            reach = min(max(width, _NARROWEST_FLANK), _WIDEST_FLANK)
            left, right = max(0.0, place[low] - reach), min(1.0, place[high] + reach)
            before = mass[low] - _mass_at(left, mass, place)
            after = _mass_at(right, mass, place) - mass[high]
            flank = max(before / (place[low] - left + 1e-9), after / (right - place[high] + 1e-9))
            beyond = total - rows - before - after
            flank_width = right - left - width + 1e-9
            near = (before + after) / flank_width
            error = _STANDARD_ERRORS * np.sqrt(before + after + 1) / flank_width
            falling = near + error > _SLOPE_RATIO * beyond / (1 - right + left)
            no_background = beyond < max(_BACKGROUND_ROWS, _BACKGROUND_SHARE * total)
            if rows < _PEAK_RATIO * flank * width or falling or no_background:
                continue
            outside = (total - rows) / (1 - width)
            gain = rows * np.log(rows / width / total) + (total - rows) * np.log(outside / total)
            if gain > best[3] and rows > total * width:
                best = (low, high - 1, near, gain)
    return best


@kernel
def _mass_at(point: float, mass: np.ndarray, place: np.ndarray) -> float:
    """The rows below a point of the range, interpolated within its bin."""
    index = 0
    for half in (64, 32, 16, 8, 4, 2, 1):
        index += half * (place[index + half] < point)
    share = (point - place[index]) / (place[index + 1] - place[index] + 1e-12)
    return mass[index] + min(share, 1.0) * (mass[index + 1] - mass[index])
