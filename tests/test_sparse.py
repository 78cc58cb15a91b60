"""Sparse rows in the estimators, the models and the stored formats."""

import io
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import subflock
from subflock import P3C, InputError, RPHash
from subflock.io.cache import DecodedCache
from subflock.io.stored import BLOCK
from subflock.models.block import Block
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.reservoir import SparseReservoir
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.steps import first_step
from subflock.models.steps import PassAccumulator
from subflock.models.stored.container import dumps, loads
from subflock.models.stored.state import ACCUMULATOR
from tests.support import blobs, documents, same_partition, wcsse


def fit(rows, clusters=5, sample_weight=None, **options):
    return RPHash(clusters, random_state=0, **options).fit(rows, sample_weight=sample_weight)


@pytest.mark.parametrize("width", [100_000, 2**20])
@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "refine": 1}])
def test_finds_topics_without_making_the_rows_dense(width, options):
    rows, topics = documents(20_000, width)
    fit(rows[:100], **options)  # Compiling is not to be traced.
    tracemalloc.start()
    estimator = fit(rows, **options)
    distances, labels = estimator.transform(rows), estimator.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6
    assert adjusted_rand_score(topics, labels) > 0.99
    assert np.array_equal(labels, estimator.labels_)
    assert np.array_equal(labels, distances.argmin(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_finds_topics_too_faint_for_the_projection_and_for_lloyd(metric):
    rows, topics = documents(6000, 20_000, words=2000)
    estimator = fit(rows, metric=metric)
    assert adjusted_rand_score(topics, estimator.labels_) > 0.9
    assert estimator.score(rows) == pytest.approx(-estimator.inertia_)
    assert metric == "cosine" or estimator.inertia_ < KMeans(5, random_state=0).fit(rows).inertia_


def test_finds_topics_of_sizes_10_to_1_in_sorted_batches_beyond_the_sample():
    rows, topics = documents(120_000, 50_000, 20, words=15, shares=np.geomspace(1, 10, 20))
    estimator = RPHash(20, random_state=0)
    for batch in np.array_split(np.argsort(topics), 13):
        estimator.partial_fit(rows[batch])
    assert adjusted_rand_score(topics, estimator.predict(rows)) > 0.99
    np.testing.assert_allclose(estimator.model_.sizes, np.sort(np.bincount(topics))[::-1], rtol=0.2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"scale": True},
        {"refine": 2},
        {"noise": True},
        {"variant": "paper"},
    ],
)
def test_sparse_and_dense_rows_give_the_same_model(options):
    dense, _ = blobs(900, 40, 4, shares=[1, 2, 3, 4])
    dense = np.c_[np.where(np.abs(dense) > 5, dense, 0), np.full(900, 14.62)]
    weights, rows = np.random.default_rng(0).integers(4, size=900), sparse.csr_array(dense)
    ours, theirs = fit(rows, 4, weights, **options), fit(dense, 4, weights, **options)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-6)
    np.testing.assert_allclose(ours.model_.radii, theirs.model_.radii, rtol=1e-4)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-4)
    for estimator, asked in [(ours, rows), (ours, dense), (theirs, rows)]:
        assert np.array_equal(estimator.predict(asked), theirs.labels_)
        np.testing.assert_allclose(estimator.transform(asked), theirs.transform(dense), rtol=1e-5)


def categories_beside(column):
    """One-hot rows of four kinds, each with a little noise, and this last column."""
    rng, kinds = np.random.default_rng(0), np.arange(len(column)) % 4
    noise = np.eye(50)[rng.integers(50, size=len(kinds))]
    return np.c_[np.tile(np.eye(4)[kinds], 6), noise, column], kinds


@pytest.mark.parametrize(
    ("offset", "jitter", "options"),
    [
        (1.7e9, 0, {}),
        (-1.7e9, 0.3, {}),
        (1.7e18, 0, {"refine": 1}),
        (1.7e9, 0.3, {"scale": True}),
        (1.7e9, 0, {"metric": "cosine"}),
    ],
)
def test_a_column_with_a_large_offset_does_not_drown_the_others(offset, jitter, options):
    dense, kinds = categories_beside(offset + jitter * np.random.default_rng(1).normal(size=2000))
    rows = sparse.csr_array(dense)
    estimator = fit(rows, 4, **options)
    assert same_partition(kinds, estimator.labels_)
    assert estimator.inertia_ == pytest.approx(fit(dense, 4, **options).inertia_, rel=1e-3, abs=0)
    for some in (slice(None), slice(1), slice(2)):
        assert np.array_equal(estimator.predict(rows[some]), estimator.labels_[some])
        expected = estimator.transform(dense[some])
        np.testing.assert_allclose(estimator.transform(rows[some]), expected, rtol=1e-5)


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_a_large_offset_that_only_some_rows_have_is_refused(share):
    dense, _ = categories_beside(1.7e9 * (np.random.default_rng(1).random(2000) < share))
    with pytest.raises(InputError, match="column 74 has a large offset"):
        fit(sparse.csr_array(dense), 8)


@pytest.mark.filterwarnings("ignore:x74 will decide")
def test_large_values_that_vary_widely_are_not_refused():
    rng = np.random.default_rng(1)
    dense, _ = categories_beside(rng.uniform(1e9, 2e9, 2000) * (rng.random(2000) < 0.4))
    assert fit(sparse.csr_array(dense)).inertia_ < 1.1 * fit(dense).inertia_


def test_weights_decide_which_rows_are_sampled():
    rows, topics = documents(100_000, 5000, 3)
    weights = np.where(topics == 0, 1.0, 1e-9)
    weights[np.flatnonzero(topics == 1)[:5]] = 1e6
    expected = weights @ rows / weights.sum()
    np.testing.assert_allclose(fit(rows, 1, weights).cluster_centers_[0], expected, atol=1e-4)


def test_a_refining_pass_gives_the_means_of_all_the_rows():
    rows, topics = documents(80_000, 2000, 3)
    estimator = fit(rows, 3, refine=1)
    assert same_partition(topics, estimator.labels_)
    means = [rows[estimator.labels_ == label].mean(axis=0) for label in range(3)]
    np.testing.assert_allclose(estimator.cluster_centers_, means, atol=1e-9)


def test_dense_and_sparse_batches_mix():
    rows, labels = blobs(12_000, 20, 4)
    estimator = RPHash(4, random_state=0)
    estimator.partial_fit(sparse.csr_array(rows[labels == 0])).partial_fit(rows[labels > 1])
    estimator.partial_fit(sparse.csc_matrix(rows[labels == 1]))
    assert same_partition(labels, estimator.predict(rows))
    assert wcsse(rows, estimator.cluster_centers_) < 1.01 * rows.size


def test_repeated_places_add_up_and_the_matrix_is_left_as_it_was():
    rows = sparse.csr_array(([1.0, 2, 4, 0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    estimator = fit(rows, 1)
    assert estimator.cluster_centers_.tolist() == [[1, 0, 2.5]]
    assert estimator.inertia_ == pytest.approx(14.5)
    assert rows.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize(("rows", "expected"), [(np.zeros((9, 4)), 1), (np.eye(3)[[0, 1] * 40], 2)])
def test_never_gives_more_clusters_than_distinct_rows(rows, expected):
    assert len(fit(sparse.csr_array(rows)).cluster_centers_) == expected


@pytest.mark.parametrize(("bad", "fault"), [(np.nan, "missing or NaN"), (np.inf, "infinity")])
def test_a_bad_value_is_named_and_changes_nothing(bad, fault):
    rows, _ = documents(300, 5000)
    estimator, spoiled = RPHash(5, random_state=0).partial_fit(rows), rows.copy()
    spoiled.data[-1] = bad
    for method in (estimator.partial_fit, estimator.predict, estimator.transform):
        with pytest.raises(InputError, match=f"x{rows.indices[-1]} is {fault}"):
            method(spoiled)
    assert np.array_equal(estimator.cluster_centers_, fit(rows).cluster_centers_)


def test_an_index_beyond_the_width_is_refused():
    with pytest.raises(InputError, match="indices"):
        fit(sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 3)))


@pytest.mark.parametrize(
    ("options", "width", "cause"),
    [
        ({"noise": True}, 5000, "too wide"),
        ({"clusters": "auto"}, 5000, "too wide"),
        ({"variant": "paper", "scale": True}, 5000, "too wide"),
        ({"clusters": 200}, 2**20, "at most 128 clusters"),
        ({}, 2**24, "the limit is 4,194,304"),
    ],
)
def test_what_would_be_too_large_is_refused(options, width, cause):
    with pytest.raises(InputError, match=cause):
        fit(documents(50, width)[0], **options)


def test_a_p3c_model_labels_narrow_sparse_rows():
    rows, _ = blobs(3000)
    estimator = P3C(random_state=0).fit(rows)
    assert np.array_equal(estimator.model_.assign(sparse.csr_array(rows)), estimator.labels_)


def test_a_saved_model_keeps_every_column_and_takes_no_new_word_for_an_outlier():
    rows, _ = documents(2000, 5000)
    estimator = fit(rows)
    model = subflock.load(io.BytesIO(estimator.model_.without_constant_columns().to_bytes()))
    assert np.array_equal(model.assign(rows), estimator.labels_)
    unseen = np.flatnonzero(rows.sum(axis=0) == 0)[0]
    row = rows[:1] + sparse.csr_array(([0.01], ([0], [unseen])), shape=(1, 5000))
    assert model.with_noise().assign(row) == estimator.labels_[0]


def test_the_sample_is_bounded_by_its_values_and_does_not_depend_on_the_sharding():
    rows = sparse.random_array((30_000, 4000), density=0.05, format="csr", random_state=0)

    def sample(*shards):
        whole = SparseReservoir(3, 4000, 0)
        for shard in shards:
            (part := SparseReservoir(3, 4000, 0)).add(Candidates.of_rows(rows[shard]), shard)
            whole.merge(part)
        return whole

    whole = sample(np.arange(30_000))
    ours, theirs = whole.candidates(), sample(*np.split(np.arange(30_000), 3)[::-1]).candidates()
    assert 2e6 < ours.points.nnz <= 2**21
    assert ours.weights.sum() == pytest.approx(30_000, rel=0.05)
    assert (ours.points != theirs.points).nnz == 0
    assert len(pickle.dumps(whole)) < 30e6


def test_a_summary_shrinks_and_survives_being_stored():
    rows, topics = documents(20_000, 5000)
    step = first_step(RPHashSettings(n_clusters=5))
    summary = PassAccumulator().add_strictly(step, Block(rows)).shrink(500_000)
    stored = dumps(ACCUMULATOR, summary)
    assert len(stored) < 600_000
    model = loads(ACCUMULATOR, stored).advance(step)
    assert np.array_equal(model.centers, summary.advance(step).centers)
    assert adjusted_rand_score(topics, model.assign(rows)) > 0.99


def test_a_block_is_cut_stored_and_cached():
    rows = sparse.csr_array(np.array([[0, 2, 0], [np.nan, 0, 0], [0, 0, 0], [1, 0, 3]], np.float32))
    block, (reject,) = Block(rows, rows=np.arange(4)).screened(directional=False, sparse=True)
    assert (reject.row, reject.record["size"], reject.record["indices"]) == (1, 3, [0])
    assert [part.rows.tolist() for part in block.within(1)] == [[0], [2], [3]]
    list((cache := DecodedCache()).recording(0, iter([(block, [])])))
    for copy in (loads(BLOCK, dumps(BLOCK, block)), cache.tasks(0)[0]()[0]):
        assert (copy.values.dtype, copy.rows.tolist()) == (np.float32, [0, 2, 3])
        assert copy.values.toarray().tolist() == [[0, 2, 0], [0, 0, 0], [1, 0, 3]]


def test_the_transforms_do_not_load_scipy_sparse():
    script = (
        "import sys, subflock.transforms.fit, subflock.transforms.assign;"
        "assert 'scipy.sparse' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
