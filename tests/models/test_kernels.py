"""Each kernel against a plain numpy statement of the same thing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subflock.models.kernels.distances import nearest, project
from subflock.models.kernels.groups import group_means
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.rows import fingerprints, squared_lengths, unit_rows
from subflock.models.kernels.threads import in_parallel, run_ahead
from subflock.models.rphash.anchors import build_index

sizes = st.integers(1, 70)
precisions = st.sampled_from([np.float32, np.float64])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@given(sizes, sizes, sizes, precisions)
def test_project(count, width, dimensions, precision):
    rows = (normal(count, width) * 7 + 3).astype(precision)
    basis = normal(dimensions, width, seed=1)
    normalization = Normalization.around(rows)
    expected = (rows - normalization.origin) * normalization.scale @ basis.T
    np.testing.assert_allclose(project(rows, normalization, basis), expected, atol=1e-4)


@given(sizes, sizes, sizes, precisions)
def test_nearest(count, width, centers, precision):
    rows, centers = normal(count, width).astype(precision), normal(centers, width, seed=1)
    expected = ((rows[:, None] - centers) ** 2).sum(axis=2)
    labels, distances = nearest(rows, centers)
    assert np.array_equal(labels, expected.argmin(axis=1))
    np.testing.assert_allclose(distances, expected.min(axis=1), rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("offset", [1e2, 1e4, 1e6])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_nearest_is_exact_far_from_the_origin(offset, precision):
    rows = (normal(500, 20) + offset).astype(precision)
    centers = (normal(30, 20, seed=1) + offset).astype(precision).astype(np.float64)
    # The kernel works in float32, so float64 values keep their digits only if they are centred.
    normalization = Normalization.around(rows) if precision is np.float64 else None
    squared = ((rows[:, None] - centers) ** 2).sum(axis=2)
    chosen = squared[np.arange(len(rows)), nearest(rows, centers, normalization)[0]]
    # Another label may win only where its distance ties, to the rounding of a float32 sum.
    rounding = rows.shape[1] * np.finfo(np.float32).eps
    np.testing.assert_allclose(chosen, squared.min(axis=1), rtol=rounding)


@given(sizes, sizes, precisions)
def test_group_means(count, width, precision):
    rng = np.random.default_rng(count)
    rows = normal(count, width).astype(precision)
    weights = rng.random(count)
    labels = rng.integers(5, size=count)
    means, totals = group_means(rows, weights, labels, 5)
    for group in np.unique(labels):
        members = labels == group
        np.testing.assert_allclose(
            means[group], np.average(rows[members], 0, weights[members]), atol=1e-6
        )
        assert totals[group] == pytest.approx(weights[members].sum())


def test_lengths_and_unit_rows():
    rows = np.array([[3e30, 4e30], [0, 0]], np.float32)
    np.testing.assert_allclose(squared_lengths(rows), [25e60, 0], rtol=1e-6)
    np.testing.assert_allclose(unit_rows(rows), [[0.6, 0.8], [0, 0]], rtol=1e-6)


def test_fingerprints_tell_rows_apart_by_value_alone():
    rows = np.array([[1, 0, np.nan], [1, -0.0, -np.nan], [0, 1, np.nan], [1, 0, 0]], np.float32)
    prints = fingerprints(rows, 0)
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3
    assert np.array_equal(prints, fingerprints(rows.astype(np.float64), 0))
    assert not set(prints) & set(fingerprints(rows, 1))


@pytest.mark.parametrize("buckets", [40, 600])
def test_an_index_hashes_close_rows_together(buckets):
    centers = normal(30, 100) * 10
    rows = np.repeat(centers, 100, axis=0) + normal(3000, 100, seed=1)
    index, _ = build_index(
        rows, np.ones(3000), Normalization.around(rows), 32, buckets, np.random.default_rng(0)
    )
    hashed = index.hash(rows)[0].reshape(30, 100)
    assert sum(len(set(cluster)) for cluster in hashed) == len(set(hashed.ravel()))


def test_in_parallel_covers_the_range_once():
    visits = np.zeros(1001)
    in_parallel(lambda start, stop: np.add.at(visits, slice(start, stop), 1), len(visits), 10**9)
    assert (visits == 1).all()


def test_run_ahead_keeps_order_and_raises_in_place():
    results = run_ahead(lambda divisor=divisor: 12 // divisor for divisor in (1, 2, 3, 4, 0, 6))
    assert [next(results) for _ in range(4)] == [12, 6, 4, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)
