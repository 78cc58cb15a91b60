"""Valleys: places along a line where rows are clearly thinner than on both sides."""

from typing import NamedTuple

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel

_BINS = 128  # More bins resolve narrower valleys, and take longer to scan.
# In bins. Narrow windows find sharp gaps, and wide ones gather enough rows for shallow valleys.
_WINDOW_WIDTHS = (2, 3, 5, 8, 12, 18, 27, 40)


class Valley(NamedTuple):
    significance: float  # In standard deviations.
    depth: float  # 1 if it is empty, and 0 if it is as full as the lower of its two peaks.


def valley_between(lower: np.ndarray, upper: np.ndarray, depth: float) -> Valley:
    """The most significant one of this depth that leaves three quarters of each group on its side."""
    low, high = np.sort(lower)[len(lower) * 3 // 4], np.sort(upper)[len(upper) // 4]
    heights = frozen(np.sort(np.append(lower, upper)).astype(np.float64))
    return Valley(*_best_valley(heights, depth, float(low), float(high)))


@kernel
def _g_test_z(many: float, few: float) -> float:
    """How far, in standard deviations, the greater of two counts is above their mean (a G-test)."""
    mean = (many + few) / 2
    return np.sqrt(2 * max(0.0, many * np.log(many / mean) + few * np.log(max(few, 1) / mean)))


@kernel
def _best_valley(heights: np.ndarray, depth: float, low: float, high: float) -> tuple[float, float]:
    """Slides windows of several widths along a histogram of the sorted heights."""
    best = (0.0, 0.0)
    spare = min(2, len(heights) // 8)  # A stray row or two must not stretch the bins.
    if not len(heights) or not heights[-1 - spare] > heights[spare]:
        return best
    step = (heights[-1 - spare] - heights[spare]) / (_BINS - 1)
    origin = heights[spare] - (_BINS + 0.5) * step
    below, passed = np.empty(3 * _BINS), 0
    for edge in range(3 * _BINS):
        while passed < len(heights) and heights[passed] < origin + edge * step:
            passed += 1
        below[edge] = passed
    rightwards = np.zeros(3 * _BINS)
    for width in _WINDOW_WIDTHS:
        for start in range(2 * _BINS, _BINS, -1):
            rightwards[start] = max(rightwards[start + 1], below[start + width] - below[start])
        leftwards = 0.0
        for start in range(_BINS, 2 * _BINS - width):
            leftwards = max(leftwards, below[start] - below[start - width])
            peak = min(leftwards, rightwards[start + width])
            floor = below[start + width] - below[start]
            level = origin + (start + width / 2) * step
            is_valley = low < level < high and peak > 0 and floor <= (1 - depth) * peak
            if is_valley and _g_test_z(peak, floor) >= best[0]:
                best = (_g_test_z(peak, floor), 1 - floor / peak)
    return best
