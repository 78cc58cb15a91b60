"""The laws that Beam assumes of an accumulator, for every summary. A new one needs one line here."""

import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from apache_beam.coders import registry
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from subflock.models.block import Block
from subflock.models.p3c.ranges import RangesAndSample
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.published import HeavyBuckets
from subflock.models.rphash.reservoir import Reservoir
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.sketch import AdaptiveSketch
from subflock.models.rphash.steps import first_step
from subflock.models.steps import PassAccumulator
from subflock.models.summaries.bounds import Bounds
from subflock.models.summaries.count_min import CountMinSketch
from subflock.models.summaries.histogram import Histograms
from subflock.models.summaries.moments import Moments
from subflock.models.summaries.sample import RowSample
from subflock.models.summaries.supports import Interval, Supports
from subflock.transforms import SummaryCombineFn

WIDTH = 3


class Case(NamedTuple):
    summarize: Callable  # Rows to a summary.
    observe: Callable  # A summary to the arrays that must not depend on how it was merged.


def filled(summary, method, *arguments):
    getattr(summary, method)(*arguments)
    return summary


def keys_of(rows):
    return rows[:, 0].round().astype(np.int64)


def groups_of(rows):
    return (rows[:, 1] > 100).astype(np.int64)


def mass(sketch):
    """Which rows share a bucket depends on their order; what they add up to does not."""
    if not sketch.rows_seen:
        return []
    candidates = sketch.candidates()
    return [sketch.rows_seen, candidates.counts.sum(), candidates.weights @ candidates.points]


def adaptive_sketch(rows):
    sketch = AdaptiveSketch(3, WIDTH, seed=0)
    sketch.stretch, sketch.sample.capacity, sketch.n_buckets = (
        16,
        32,
        8,
    )  # Small enough to plan often.
    return filled(sketch, "add", Candidates.of_rows(rows))


def scan(rows):
    spoiled = np.where(rows[:, :1] > 104, np.nan, rows)
    return filled(
        PassAccumulator(), "add", first_step(RPHashSettings(n_clusters=2)), Block(spoiled)
    )


def small_reservoir(rows):
    """Numbered by their values, as a file's are by their places, so that any sharding draws alike."""
    reservoir = Reservoir(3, WIDTH, seed=0)
    reservoir.capacity = 20
    return filled(reservoir, "add", Candidates.of_rows(rows), rows[:, 0])


def small_heavy_buckets(rows):
    buckets = HeavyBuckets(1, WIDTH, 0)
    buckets.shrink(6 * 8 * WIDTH)
    return filled(buckets, "add_rows", keys_of(rows), Candidates.of_rows(rows))


CASES = {
    "count-min": Case(
        lambda rows: filled(CountMinSketch(0.1), "add", keys_of(rows)), lambda s: [s.table]
    ),
    "heavy buckets": Case(
        lambda rows: filled(
            HeavyBuckets(100, WIDTH, 0), "add_rows", keys_of(rows), Candidates.of_rows(rows)
        ),
        lambda s: [s.table, s.keys, s.buckets.means, s.buckets.counts],
    ),
    "heavy buckets, overflowing": Case(small_heavy_buckets, lambda s: [s.table, len(s.keys)]),
    "reservoir, overflowing": Case(
        small_reservoir, lambda s: [s.rows_seen, s.candidates().points, s.candidates().weights]
    ),
    "adaptive sketch": Case(adaptive_sketch, mass),
    "adaptive sketch, sparse": Case(
        lambda rows: filled(
            AdaptiveSketch(3, WIDTH, seed=0), "add_sparse", Candidates.of_rows(csr_array(rows))
        ),
        mass,
    ),
    "reservoir": Case(
        lambda rows: filled(Reservoir(3, WIDTH, seed=0), "add", Candidates.of_rows(rows)), mass
    ),
    "means": Case(
        lambda rows: Moments.of_groups(rows, np.ones(len(rows)), groups_of(rows), 2),
        lambda s: [s.weights, s.means],
    ),
    "variances": Case(
        lambda rows: Moments.of_columns(rows, np.ones(len(rows))), lambda s: [s.means, s.scatter]
    ),
    "EM statistics": Case(
        lambda rows: Moments.of_mixture(rows, np.c_[rows[:, 0] / 200, groups_of(rows)]),
        lambda s: [s.weights, s.means, s.scatter],
    ),
    "bounds": Case(
        lambda rows: filled(Bounds.empty(2, WIDTH), "add", rows, groups_of(rows)),
        lambda s: [s.counts, s.low, s.high],
    ),
    "histograms": Case(
        lambda rows: filled(
            Histograms([95] * WIDTH, [105] * WIDTH, 7, 2), "add", rows, groups_of(rows)
        ),
        lambda s: [s.counts],
    ),
    "supports": Case(
        lambda rows: filled(
            Supports([Interval(0, 99, 103), Interval(2, 0, 100)], [[0], [0, 1]]), "add", rows
        ),
        lambda s: [s.counts],
    ),
    "sample": Case(
        lambda rows: filled(RowSample(20, WIDTH, 0), "add", rows.round()),
        lambda s: [s.rows(), s.seen.table],
    ),
    "survey": Case(
        lambda rows: filled(RangesAndSample.empty(WIDTH, 0), "add", rows),
        lambda s: [s.sample.rows(), s.bounds.low],
    ),
    "scan": Case(scan, lambda s: [s.rows.used, s.rows.rejected]),
}

every_summary = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
shard_sizes = st.lists(st.sampled_from([0, 0, 1, 7, 50, 300]), min_size=1, max_size=6)
combine = SummaryCombineFn()


def shards_of(sizes):
    rows = np.random.default_rng(sum(sizes)).normal(100, 3, size=(sum(sizes), WIDTH))
    return rows, np.split(rows, np.cumsum(sizes)[:-1])


def assert_alike(case, first, second):
    for ours, theirs in zip(case.observe(first), case.observe(second), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


@every_summary
@given(shard_sizes, st.randoms())
def test_any_order_and_tree_of_merges_equals_one_pass(case, sizes, random):
    """Identity, commutativity and associativity, over even, skewed and empty shards."""
    rows, shards = shards_of(sizes)
    summaries = [case.summarize(shard) for shard in shards]
    while len(summaries) > 1:
        random.shuffle(summaries)
        summaries.append(combine.merge_accumulators([summaries.pop(), summaries.pop()]))
    assert_alike(case, summaries[0], case.summarize(rows))


@every_summary
@given(shard_sizes)
def test_only_the_accumulator_changes(case, sizes):
    inputs = [case.summarize(shard) for shard in shards_of(sizes)[1]]
    before = pickle.dumps(inputs)
    accumulator = case.summarize(np.empty((0, WIDTH)))
    for summary in inputs * 2:
        accumulator = combine.add_input(accumulator, summary)
    assert pickle.dumps(inputs) == before


@every_summary
@given(shard_sizes)
def test_extracting_and_encoding_between_merges_changes_nothing(case, sizes):
    rows, shards = shards_of(sizes)
    coder = registry.get_coder(object)
    accumulator, outputs = combine.create_accumulator(), []
    for shard in shards:
        accumulator = combine.add_input(
            coder.decode(coder.encode(accumulator)), case.summarize(shard)
        )
        outputs.append(combine.extract_output(accumulator))
    for output, seen in zip(outputs, np.cumsum(sizes), strict=True):
        assert_alike(case, output, case.summarize(rows[:seen]))
