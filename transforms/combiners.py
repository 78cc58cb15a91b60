"""The CombineFns that merge each pass's summaries. Users can also give them rows."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import apache_beam as beam
import numpy as np

from subflock.models.block import as_matrix, wrong_width
from subflock.models.errors import InputError
from subflock.models.steps import PassAccumulator, merged
from subflock.models.stream.budget import Budget
from subflock.models.summaries.bounds import Bounds
from subflock.models.summaries.count_min import CountMinSketch
from subflock.models.summaries.histogram import Histograms
from subflock.models.summaries.moments import Moments
from subflock.models.summaries.supports import Interval, Supports
from subflock.transforms.coders import StoredCoder


class SummaryCombineFn(beam.CombineFn):
    """Merges values that have a `merge` method. Of no input it gives None.

    Example:
        >>> sketches | beam.CombineGlobally(SummaryCombineFn())
    """

    summary_type: Any = object
    _empty: Any = None  # The result of no input.

    def create_accumulator(self) -> Any:
        """None, until the first input shows the summary's shape."""
        return None

    def add_input(self, accumulator: Any, element: Any) -> Any:
        """Takes a summary, which it leaves as it is, or what the class's docstring names."""
        if element is None:
            return accumulator
        if isinstance(element, self.summary_type):
            return merged(accumulator, element)
        return self._add_raw(deepcopy(self._empty) if accumulator is None else accumulator, element)

    def merge_accumulators(self, accumulators: Iterable[Any]) -> Any:
        """Merges the others into the first."""
        others = iter(accumulators)
        first = next(others, None)
        for other in others:
            first = self.add_input(first, other)
        return first

    def extract_output(self, accumulator: Any) -> Any:
        """A copy, since with early firings the accumulator lives on."""
        return deepcopy(self._empty if accumulator is None else accumulator)

    def _add_raw(self, accumulator: Any, element: Any) -> Any:
        if accumulator is None:
            raise InputError(f"{type(self).__name__} needs its parameters to take rows")
        accumulator.add(as_matrix(np.atleast_2d(element)))
        return accumulator


class CountMinCombineFn(SummaryCombineFn):
    """Counts keys in a `CountMinSketch`, whose `estimate(key)` is never too low.

    An input is an integer, a string, bytes, an array of integers, a `(key, weight)` pair or a sketch.

    Args:
        epsilon: An estimate is at most `epsilon * total` too high,
        delta: except with this probability.
        seed: Of the hash functions.

    Example:
        >>> words | beam.CombineGlobally(CountMinCombineFn()) | beam.Map(lambda s: s.estimate("the"))
    """

    summary_type = CountMinSketch

    def __init__(self, epsilon: float = 1e-3, delta: float = 1e-2, seed: int = 0) -> None:
        super().__init__()
        self._empty = CountMinSketch(epsilon, delta, seed)

    def _add_raw(self, accumulator: CountMinSketch, element: Any) -> CountMinSketch:
        accumulator.add(*(element if isinstance(element, tuple) else (element,)))
        return accumulator


class HistogramCombineFn(SummaryCombineFn):
    """Counts each column's values in equal bins. The result's `counts[0]` is (columns, bins).

    An input is a row, an array of shape (rows, columns) or `Histograms`. Only the last needs no
    parameters.

    Args:
        low: Each column's lower end.
        high: Each column's upper end.
        bins: How many bins each column has.

    Example:
        >>> rows | beam.CombineGlobally(HistogramCombineFn([0, 0], [1, 100], bins=10))
    """

    summary_type = Histograms

    def __init__(
        self, low: Sequence[float] = (), high: Sequence[float] = (), bins: int = 0
    ) -> None:
        super().__init__()
        if len(low) or len(high) or bins:
            self._empty = Histograms(np.array(low), np.array(high), bins)


class SupportCombineFn(SummaryCombineFn):
    """Counts the rows in each box. The result's `counts` is of shape (boxes,).

    An input is a row, an array of shape (rows, columns) or `Supports`. Only the last needs no boxes.

    Args:
        boxes: Each is `{column: (low, high)}`, with both ends included.

    Example:
        >>> rows | beam.CombineGlobally(SupportCombineFn([{0: (18, 30), 2: (0, 5)}]))
    """

    summary_type = Supports

    def __init__(self, boxes: Sequence[Mapping[int, tuple[float, float]]] | None = None) -> None:
        super().__init__()
        places: dict[Interval, int] = {}
        signatures = [
            [places.setdefault(Interval(c, *ends), len(places)) for c, ends in box.items()]
            for box in boxes or ()
        ]
        self._empty = None if boxes is None else Supports(list(places), signatures)


class MinMaxCombineFn(SummaryCombineFn):
    """Finds each column's least and greatest value, as the result's `low[0]` and `high[0]`.

    An input is a row, an array of shape (rows, columns) or `Bounds`.

    Example:
        >>> rows_by_cluster | beam.CombinePerKey(MinMaxCombineFn())
    """

    summary_type = Bounds

    def _add_raw(self, accumulator: Bounds | None, element: Any) -> Bounds:
        width = np.shape(element)[-1]
        if accumulator and width != accumulator.low.shape[1]:
            raise InputError(wrong_width(width, accumulator.low.shape[1]))
        return super()._add_raw(accumulator or Bounds.empty(1, width), element)


class EMStatisticsCombineFn(SummaryCombineFn):
    """Finds each component's `weights`, `means` and `covariances()`, for one step of EM.

    An input is `Moments`, or `(rows, memberships)`, of shapes (rows, columns) and (rows, components).

    Example:
        >>> rows | beam.Map(lambda r: (r, memberships(r))) | beam.CombineGlobally(EMStatisticsCombineFn())
    """

    summary_type = Moments

    def _add_raw(self, accumulator: Moments | None, element: Any) -> Moments:
        rows, memberships = (as_matrix(np.atleast_2d(part)) for part in element)
        return merged(accumulator, Moments.of_mixture(rows, memberships))


class FirstPassCombineFn(SummaryCombineFn):
    """Merges a first pass's account of its rows, and has `summaries` merge its summaries.

    With `budget`, those are a stream's: they are held to that size, and kept in a stored format.
    """

    def __init__(self, summaries: SummaryCombineFn, budget: Budget | None = None) -> None:
        super().__init__()
        self._summaries, self._budget = summaries, budget

    def add_input(self, accumulator: PassAccumulator | None, element: Any) -> PassAccumulator:
        accumulator = accumulator or PassAccumulator()
        if element is not None:
            accumulator.merge(element, self._summaries.add_input)
        return accumulator.shrink(*self._budget) if self._budget else accumulator

    def get_accumulator_coder(self) -> Any:
        return StoredCoder("accumulator") if self._budget else super().get_accumulator_coder()


_NAMED = (
    CountMinCombineFn,
    HistogramCombineFn,
    SupportCombineFn,
    MinMaxCombineFn,
    EMStatisticsCombineFn,
)


def combine_fn_for(summary_type: type) -> SummaryCombineFn:
    fitting = (fn for fn in _NAMED if issubclass(summary_type, fn.summary_type))
    return next(fitting, SummaryCombineFn)()
