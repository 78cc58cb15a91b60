"""The estimators among scikit-learn's own: in a Pipeline, fed in batches, and given data frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from subflock import P3C, InputError, RPHash
from tests.support import blobs, documents, same_partition


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"metric": "cosine"}])
def test_transform_gives_the_distances_that_score_sums(options):
    rows = blobs()[0].astype(float) * np.arange(1, 9) + (0 if "metric" in options else 1e9)
    estimator = RPHash(3, random_state=0, **options).fit(rows)
    seen = rows / np.linalg.norm(rows, axis=1, keepdims=True) if "metric" in options else rows
    units = rows.std(axis=0) if "scale" in options else 1
    expected = cdist(seen / units, estimator.cluster_centers_ / units)
    np.testing.assert_allclose(estimator.transform(rows), expected, rtol=1e-5)
    assert estimator.score(rows) == pytest.approx(-(expected.min(axis=1) ** 2).sum(), rel=1e-5)


def test_it_works_in_the_middle_of_a_pipeline():
    rows, topics = documents(2000, 30_000, 3)
    pipeline = make_pipeline(RPHash(3, random_state=0), LogisticRegression())
    pipeline.set_output(transform="pandas").fit(rows, topics)
    assert pipeline[-1].feature_names_in_.tolist() == ["rphash0", "rphash1", "rphash2"]
    assert pipeline.score(rows, topics) > 0.99


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_labels_describe_the_last_batch_although_its_buffer_is_used_again(kind):
    rows, labels = blobs()
    buffer, weights = kind(rows[300:]), np.full(300, 2.0)
    estimator = RPHash(3, random_state=0).fit(rows[:300]).partial_fit(buffer, sample_weight=weights)
    buffer *= 0
    weights *= 0
    assert same_partition(labels[300:], estimator.labels_)
    assert np.array_equal(estimator.labels_, estimator.predict(rows[300:]))
    assert estimator.inertia_ == pytest.approx(-2 * estimator.score(rows[300:]))


def test_a_batch_too_large_to_copy_gives_its_labels_or_says_why_not():
    rows, labels = blobs(20_000, 100)
    estimator = RPHash(3, random_state=0).partial_fit(rows)
    with pytest.raises(AttributeError, match="too large to copy"):
        _ = pickle.loads(pickle.dumps(estimator)).labels_
    assert same_partition(labels, estimator.labels_)
    estimator.partial_fit(rows)
    rows[:] = rows[::-1]
    with pytest.raises(AttributeError, match="too large to copy"):
        _ = estimator.labels_


def test_partial_fit_clusters_nothing_until_it_is_asked(monkeypatch):
    monkeypatch.setattr("subflock.models.rphash.steps.fit", lambda _: 1 / 0)
    estimator = RPHash(3).partial_fit(blobs()[0]).partial_fit(blobs()[0])
    with pytest.raises(ZeroDivisionError):
        _ = estimator.labels_


@pytest.mark.parametrize("clusters", [3, "auto"])
def test_clusters_keep_their_numbers_as_they_outgrow_each_other(clusters):
    rows, labels = blobs(9000)
    estimator = RPHash(clusters, random_state=0)
    first = estimator.partial_fit(rows[:300]).labels_
    for label, count in enumerate([500, 1000, 2000]):
        later = estimator.partial_fit(rows[labels == label][:count]).labels_
        number = first[labels[:300] == label][0]
        assert np.mean(later == number) > 0.99
        assert estimator.model_.sizes.argmax() == number


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    ("value", "fault"),
    [(np.nan, "is missing"), (None, "is missing"), (np.inf, "is infinity"), ("n/a", "cannot be")],
)
def test_errors_name_the_column_of_a_frame(library, value, fault):
    columns = dict(zip(["age", "income", "visits"], blobs(width=3)[0].T.tolist(), strict=True))
    estimator = RPHash(3).fit(library.DataFrame(columns))
    others = ["1"] * 599 if value == "n/a" else columns["income"][1:]
    spoiled = library.DataFrame(columns | {"income": [*others, value]})
    methods = [
        getattr(estimator, name) for name in ("partial_fit", "predict", "transform", "score")
    ]
    methods += [RPHash(3).fit, estimator.model_.assign]
    for method in methods + ([] if fault == "is missing" else [P3C().fit]):
        with pytest.raises(InputError, match=f"income {fault}"):
            method(spoiled)


def test_errors_name_a_column_whose_label_is_a_number():
    with pytest.raises(InputError, match="2021 is missing"):
        RPHash(1).fit(pd.DataFrame({2020: [1.0, 2], 2021: [1, np.nan]}))
