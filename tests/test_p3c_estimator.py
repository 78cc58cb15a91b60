import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import pair_confusion_matrix
from sklearn.utils.estimator_checks import parametrize_with_checks

import subflock
from benchmarks.p3c_cases import STRESS, Case, nested, paper
from subflock import P3C, InputError
from subflock.cli.evaluate import open_subspace_truth
from subflock.models.block import Block
from subflock.models.p3c.adaptive import search
from subflock.models.p3c.settings import VARIANTS
from tests.support import blobs, same_partition

REAL = [datasets.load_wine, datasets.load_digits, datasets.load_breast_cancer]


def fit(rows, variant="adaptive"):
    return P3C(variant=variant, random_state=0).fit(rows)


def e4sc(case, variant="adaptive"):
    fitted = fit(case.rows, variant)
    return case.e4sc(fitted.labels_, fitted.subspaces_)


@parametrize_with_checks(
    [P3C()],
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("noise", [0, 0.05, 0.2])
@pytest.mark.parametrize("clusters", [3, 5, 7])
def test_reaches_the_oracle_on_the_papers_grid(clusters, noise):
    case = paper(clusters + round(100 * noise), 50_000, clusters, noise)
    assert e4sc(case) >= 0.98 * case.oracle


@pytest.mark.parametrize("options", STRESS.values(), ids=STRESS)
def test_stress_cases(options):
    case = paper(23, 50_000, **options)
    assert e4sc(case) >= case.oracle - 0.03


@pytest.mark.parametrize(("variant", "least"), [("mvb", 0.85), ("naive", 0.85), ("light", 0.8)])
def test_the_published_variants_on_unscaled_columns(variant, least):
    cases = [
        paper(
            seed,
            10_000,
            3 + seed % 3,
            distort=lambda rows, *_: rows * np.geomspace(1e-3, 1e6, 50) + 7,
        )
        for seed in range(5)
    ]
    assert np.mean([e4sc(case, variant) for case in cases]) >= least


def test_the_original_finds_a_surplus_of_cores_and_the_redundancy_filter_removes_it():
    rows = paper(1, 10_000, noise=0.2).rows
    original, plus = (fit(rows, variant).model_.statistics for variant in ("original", "light"))
    assert original["cluster_cores"] > 15
    assert plus["cluster_cores"] <= 5 < plus["maximal_signatures"]


def test_too_many_candidates_stop_with_the_cause_and_the_cure():
    with pytest.raises(InputError, match=r"100,000 candidate.*adaptive"):
        fit(paper(0, 10_000, relevant=(30, 40)).rows, "light")


@pytest.mark.parametrize("shape", [(200, 20), (3000, 60), (50_000, 10)])
@pytest.mark.parametrize(
    "law", ["uniform", "normal", "lognormal", "exponential", "laplace", "poisson"]
)
def test_independent_smooth_columns_have_no_structure(law, shape):
    fitted = fit(getattr(np.random.default_rng(0), law)(size=shape))
    assert (fitted.subspaces_, set(fitted.labels_)) == ([], {-1})


def test_correlation_alone_is_no_structure():
    rng = np.random.default_rng(0)
    assert (
        fit(np.exp(rng.normal(size=(20_000, 12)) + 2 * rng.normal(size=(20_000, 1)))).subspaces_
        == []
    )


def test_a_sharp_spike_in_one_column_is_a_cluster():
    rows = np.random.default_rng(0).random((20_000, 10))
    rows[:6000, 3] = 0.4 + rows[:6000, 3] / 50
    fitted = fit(rows)
    assert [list(columns) for columns in fitted.subspaces_] == [[3]]
    assert np.mean((fitted.labels_ == 0) == (np.arange(20_000) < 6000)) > 0.97


def test_real_tables():
    scores = [
        adjusted_rand_score(labels, fit(rows).labels_)
        for rows, labels in (load(return_X_y=True) for load in REAL)
    ]
    assert np.mean(scores) >= 0.6


@pytest.mark.parametrize("load", REAL)
def test_a_real_table_with_its_columns_shuffled_has_no_rule_of_two(load):
    rows = np.random.default_rng(0).permuted(load().data, axis=0)
    assert max(map(len, fit(rows).subspaces_), default=0) < 2


@pytest.mark.parametrize(("dimensions", "noise"), [(20, 0.7), (75, 0.1)])
def test_nested_clusters(dimensions, noise):
    assert e4sc(nested(0, dimensions, noise)) >= 0.85


@pytest.mark.parametrize("name", ["D50", "N50"])
def test_open_subspace(public_data, name):
    rows = pd.read_csv(
        public_data / f"opensubspace-{name}.arff", comment="@", header=None
    ).to_numpy()[:, :-1]
    assert (
        e4sc(
            Case(
                rows,
                open_subspace_truth((public_data / f"opensubspace-{name}.true").read_text()),
                1,
            )
        )
        >= 0.85
    )


@pytest.mark.parametrize(
    ("name", "width"),
    [("elki-subspace-simple.csv", 3), ("elki-subspace-overlapping-3-4d.ascii", 4)],
)
def test_elki(public_data, name, width):
    lines = [
        line.split(" ", width)
        for line in (public_data / name).read_text().splitlines()
        if line[:1] not in "#"
    ]
    pairs = pair_confusion_matrix(
        [line[-1] for line in lines], fit(np.array([line[:-1] for line in lines], float)).labels_
    )
    assert 2 * pairs[1, 1] / (2 * pairs[1, 1] + pairs[0, 1] + pairs[1, 0]) >= 0.998


def test_the_search_stops_at_its_budget_and_says_so(monkeypatch):
    monkeypatch.setattr(search, "WORK_BUDGET", 5e7)
    model = fit(paper(0, 30_000, clusters=20).rows).model_
    assert (model.statistics["search_cut_short"], len(model.ids) < 20) == (1, True)


@pytest.mark.parametrize("seed", range(4))
def test_one_row_that_makes_up_much_of_a_table_is_not_missed(seed):
    rows = np.random.default_rng(0).random((400_000, 5))
    rows[:100_000] = 0.3
    labels = P3C(random_state=seed).fit(rows).labels_
    assert set(labels[:100_000]) == {0}
    assert np.mean(labels[100_000:] == -1) > 0.999


@pytest.mark.parametrize("variant", VARIANTS[:4])
class TestHardNumbers:
    case = paper(2, 6000, clusters=3, dimensions=12, relevant=(3, 4))

    def test_offsets_and_tiny_units_do_not_change_the_partition(self, variant):
        rows = self.case.rows.astype(float)
        moved = rows * np.where(np.arange(12) % 2, 1e-12, 100) + np.where(np.arange(12) % 2, 0, 1e9)
        assert adjusted_rand_score(fit(rows, variant).labels_, fit(moved, variant).labels_) > 0.995

    def test_a_constant_column_is_in_no_rule_and_a_repeated_one_gives_finite_scores(self, variant):
        rows = np.c_[
            self.case.rows,
            np.full(6000, 14.62),
            self.case.rows[:, min(self.case.truth[0].columns)] * 1e6,
        ]
        model = fit(rows, variant).model_
        assert len(model.ids) >= 3
        assert model.constant.tolist() == [12]
        assert not any(12 in columns for columns in model.subspaces)
        assert np.isfinite(model.label(Block(rows))[1]).all()

    def test_row_order_does_not_matter(self, variant):
        assert same_partition(
            fit(self.case.rows, variant).labels_, fit(self.case.rows[::-1], variant).labels_[::-1]
        )

    def test_a_saved_model_gives_the_same_labels(self, variant, tmp_path):
        fitted = fit(self.case.rows, variant)
        fitted.model_.save(tmp_path / "m.avro")
        assert np.array_equal(
            subflock.load(tmp_path / "m.avro").assign(self.case.rows), fitted.labels_
        )
        assert subflock.load(tmp_path / "m.avro").describe() == fitted.model_.describe()

    @pytest.mark.parametrize(
        "rows", [[[1.0, 2]], [[1, 2], [3, 4]], [[14.62, 0.1]] * 249, [[np.nan, 1]] * 20]
    )
    def test_degenerate_tables_have_no_structure(self, variant, rows):
        assert fit(rows, variant).subspaces_ == []

    def test_infinity_is_refused(self, variant):
        with pytest.raises(ValueError, match="x1 is infinity"):
            fit([[1, 2], [np.nan, np.inf]], variant)


def test_the_sql_of_a_table_with_gaps_agrees_with_its_labels():
    frame = pd.DataFrame(blobs(3000, width=12)[0]).add_prefix("c")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    frame.iloc[0] = np.nan
    fitted = P3C(random_state=0).fit(frame[1:])
    by_sql = duckdb.sql(f"SELECT {fitted.model_.sql()} AS cluster FROM frame").df()["cluster"]
    assert by_sql[0] == -1
    assert np.mean(by_sql[1:] == fitted.labels_) > 0.98


def test_the_columns_of_a_frame_that_are_not_numbers_are_named():
    frame = pd.DataFrame(
        {"a": [1.0, 2.0], "day": pd.to_datetime(["2026-01-01"] * 2), "who": ["x", "y"]}
    )
    with pytest.raises(ValueError, match="day, who cannot be clustered"):
        P3C().fit(frame)
