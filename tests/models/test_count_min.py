import numpy as np
import pytest

from subflock import InputError
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.published import HeavyBuckets
from subflock.models.summaries.count_min import CountMinSketch


@pytest.mark.parametrize("stride", [1, 2**20, 2**40])
def test_never_undercounts_and_meets_its_bound(stride):
    """The bound is per key, so the share of keys past it can hardly exceed delta."""
    stream = np.random.default_rng(0).zipf(1.2, 50_000) % 2**20 * stride
    keys, counts = np.unique(stream, return_counts=True)
    sketch = CountMinSketch(epsilon=0.005, delta=0.05)
    sketch.add(stream)
    errors = sketch.estimates(keys) - counts
    assert errors.min() >= 0 < errors.max()
    assert np.mean(errors > 0.005 * len(stream)) <= 0.05


def test_counts_text_and_passes_2_to_the_31():
    sketch = CountMinSketch()
    for _ in range(3):
        sketch.add("busy", 2**31)
    sketch.add("busy")
    assert (sketch.estimate("busy"), sketch.estimate("idle")) == (3 * 2**31 + 1, 0)


@pytest.mark.parametrize("other", [{"seed": 1}, {"epsilon": 0.5}])
def test_refuses_to_merge_with_other_settings(other):
    with pytest.raises(InputError, match="same epsilon"):
        CountMinSketch().merge(CountMinSketch(**other))


def small_buckets():
    buckets = HeavyBuckets(1, 1, seed=0)
    buckets.shrink(16 * 8)
    return buckets


def test_a_bucket_that_is_mediocre_in_every_shard_but_heavy_overall_stays():
    merged = small_buckets()
    for shard in range(1, 30):
        keys = np.r_[np.repeat(100 * shard + np.arange(10), 9), [7] * 5]
        part = small_buckets()
        part.add_rows(keys, Candidates.of_rows(keys[:, None].astype(float)))
        merged.merge(part)
    assert (len(merged.keys), 7 in merged.keys) == (16, True)
    assert np.array_equal(merged.candidates().points[:, 0], merged.keys)
