"""The tracker alone, a window at a time."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from subflock.models.block import Block
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.steps import first_step
from subflock.models.steps import PassAccumulator
from subflock.models.stored.container import dumps, loads
from subflock.models.stored.state import trackers_codec
from subflock.models.tracking.keyed import KeyedTrackers, TrackingSettings
from tests.support import blobs, scene

MINUTE = 60_000_000
SETTINGS = TrackingSettings(3 * MINUTE)
STORED = trackers_codec(SETTINGS)


def coreset_of(rows, clusters="auto", **settings):
    step = first_step(RPHashSettings(n_clusters=clusters, **settings))
    scan = PassAccumulator().add_strictly(step, Block(np.asarray(rows, np.float32)))
    return step.coreset_of(scan)


def tracked(windows, clusters="auto", trackers=None, **settings):
    trackers = trackers or KeyedTrackers(SETTINGS)
    return [
        trackers.update(
            None, coreset_of(rows, clusters, **settings), at * MINUTE, (at + 1) * MINUTE
        )
        for at, rows in enumerate(windows)
    ]


def events(models, after=0):
    return [
        (at, e["type"], e["cluster"]) for at, m in enumerate(models) for e in m.events if at > after
    ]


def id_of(model, rows, labels, label):
    return np.bincount(model.assign(rows[labels == label]) + 1).argmax() - 1


@pytest.mark.parametrize(("seed", "width", "drift"), [(0, 32, 0.1), (1, 16, 0.03), (2, 100, 0.3)])
def test_ids_follow_clusters_through_noise_drift_a_birth_and_a_death(seed, width, drift):
    trade = np.clip((np.arange(22) - 8) / 10, 0, 1) * 12
    shares = [
        [50, 22 - trade[at], 10 + trade[at], 8 * (at < 6), 0.5 * (at >= 4)] for at in range(22)
    ]
    windows = list(scene(shares, width=width, drift=drift, seed=seed))
    models = tracked(rows for rows, _ in windows)
    (born_at, *born), (died_at, *died) = events(models)
    assert (born, died) == (["born", 4], ["died", 3])
    assert born_at in (4, 5)
    assert 6 + 3 * 3 <= died_at < 6 + 5 * 3
    for model, (rows, labels) in zip(models, windows, strict=True):
        assert [id_of(model, rows, labels, label) for label in (-1, 0, 1, 2)] == [-1, 0, 1, 2]
    assert models[-1].sizes[2] > models[-1].sizes[1]


@pytest.mark.parametrize(
    ("clusters", "noise", "settings"),
    [
        ("auto", 0.1, {}),
        (4, 0, {}),
        (4, 0.1, {}),
        (4, 0.1, {"noise": True, "scale": True}),
        (7, 0, {"metric": "cosine"}),
    ],
)
def test_a_stationary_stream_has_no_event(clusters, noise, settings):
    windows = scene([[50, 30, 15, 5]] * 200, rows=500, width=12, noise=noise)
    assert not events(tracked((rows for rows, _ in windows), clusters, **settings), after=2)


@pytest.mark.parametrize("noise", [False, True])
def test_with_a_fixed_count_a_new_cluster_takes_the_place_but_not_the_id_of_a_silent_one(noise):
    windows = list(scene([[3, 2, 1, 0]] * 4 + [[3, 0, 1, 2]] * 3, noise=0.1 * noise))
    models = tracked((rows for rows, _ in windows), 3, noise=noise)
    assert events(models) == [(4, "died", 1), (4, "born", 3)]
    assert [id_of(models[-1], *windows[-1], label) for label in (0, 2, 3)] == [0, 2, 3]


def test_a_pause_costs_no_id():
    windows = scene([[3, 2, 1]] * 4 + [[3, 0, 1]] * 5 + [[3, 2, 1]] * 2, noise=0)
    models = tracked((rows for rows, _ in windows), 3)
    assert not events(models)
    assert [model.sizes[1] > 0 for model in models[3:]] == [True, *[False] * 5, True, True]


def test_a_fixed_count_is_reached_from_a_first_window_of_two_rows():
    rows, labels = blobs(900, 8, 4)
    model = tracked([rows[:2], *np.split(rows, 9)], 4)[-1]
    assert len({id_of(model, rows, labels, label) for label in range(4)}) == 4


@pytest.mark.parametrize("gradual", [True, False])
def test_a_cluster_splits_and_merges_again(gradual):
    def parting(at, rows, labels):
        apart = np.clip(min(at - 3, 22 - at) / 6, 0, 1) if gradual else 0.7 * (4 <= at < 20)
        return rows + ((labels == 0) * np.resize([2, -2], len(rows)) * apart)[:, None]

    windows = scene([[2, 1, 1]] * 26, noise=0)
    models = tracked(parting(at, *window) for at, window in enumerate(windows))
    split, merged = (
        event for model in models[1:] for event in model.events if event["type"] != "surged"
    )
    assert split == {"type": "split", "cluster": 3, "from": 0}
    assert (merged["type"], {merged["cluster"], merged["into"]}) == ("merged", {0, 3})


def test_a_surge_is_reported_once_and_a_general_rise_is_none():
    calm, risen = scene([[10, 10, 1]] * 6), scene([[10, 10, 1]] * 3, rows=8000)
    surging = scene([[10, 10, 5]] * 4, rows=9500)
    models = tracked(rows for part in (calm, risen, surging) for rows, _ in part)
    assert events(models) == [(9, "surged", 2)]


def test_a_digit_that_was_held_out_is_born():
    rows, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    before = [rng.permutation(rows[digits != 4])[:1000] for _ in range(6)]
    models = tracked([*before, rng.permutation(rows)[:1000]])
    (event,) = models[-1].events
    assert event["type"] == "born"
    assert np.mean(digits[models[-1].assign(rows) == event["cluster"]] == 4) > 0.8


def test_endless_noise_makes_no_cluster_and_no_growth():
    trackers, sizes = KeyedTrackers(SETTINGS), []
    for at, (rows, _) in enumerate(scene([[1]] * 24, rows=1000, width=12, noise=1)):
        assert not len(trackers.update(None, coreset_of(rows), at * MINUTE, (at + 1) * MINUTE).ids)
        sizes.append(len(dumps(STORED, trackers)))
    assert sizes[-1] <= 1.01 * sizes[10]


def test_a_window_out_of_order_is_described_and_changes_nothing():
    trackers = KeyedTrackers(SETTINGS)
    first, second, odd = (rows for rows, _ in scene([[1, 1, 0], [1, 1, 0], [1, 0, 1]], noise=0))
    tracked([first, second], trackers=trackers)
    before = dumps(STORED, trackers)
    model = trackers.update(None, coreset_of(odd), 0, MINUTE)
    assert (model.ids.tolist(), model.events, np.count_nonzero(model.sizes)) == ([0, 1], (), 1)
    assert dumps(STORED, trackers) == before


def test_saving_between_windows_changes_nothing():
    windows = [rows for rows, _ in scene([[5, 3, 0]] * 3 + [[5, 0, 0.03]] * 14, drift=0.1)]
    saved = None
    for at, expected in enumerate(tracked(windows)):
        trackers = loads(STORED, saved) if saved else KeyedTrackers(SETTINGS)
        model = trackers.update(None, coreset_of(windows[at]), at * MINUTE, (at + 1) * MINUTE)
        saved = dumps(STORED, trackers)
        assert (model.describe(), model.events) == (expected.describe(), expected.events)


@pytest.mark.parametrize("clusters", ["auto", 3])
def test_rows_that_are_all_alike_or_few_do_no_harm(clusters):
    windows = [
        np.ones((50, 3)),
        np.ones((1, 3)),
        np.eye(3),
        np.zeros((400, 3)),
        np.eye(3)[[0, 1] * 99],
    ]
    for model, rows in zip(tracked(windows * 5, clusters), windows * 5, strict=True):
        assert np.isfinite(model.centers).all()
        assert len(np.unique(model.centers, axis=0)) == len(model.ids) <= 5
        assert model.sizes.sum() == (model.assign(rows) >= 0).sum()


def overlapping(windows, rows, seed=0, late=(), classes=40):
    """Classes in 48 columns that touch, with few directions each. The `late` start at the seventh window."""
    rng = np.random.default_rng(seed)
    centers, axes = rng.normal(size=(classes, 48)), rng.normal(size=(classes, 6, 48)) * 0.45
    for at in range(windows):
        labels = rng.choice([c for c in range(classes) if at >= 6 or c not in late], rows)
        spread = np.einsum("ij,ijk->ik", rng.normal(size=(rows, 6)), axes[labels])
        yield centers[labels] + spread + 0.3 * rng.normal(size=(rows, 48)), labels


@pytest.mark.parametrize("clusters", ["auto", 10])
def test_classes_that_start_late_are_born_and_nothing_else_is(clusters):
    windows = list(overlapping(12, 800, late=(0, 1)))
    models = tracked((rows for rows, _ in windows), clusters)
    births = [(at, id_) for at, kind, id_ in events(models) if kind == "born"]
    assert [at for at, _ in births] == [6, 6]
    assert {id_of(models[6], *windows[6], label) for label in (0, 1)} == {id_ for _, id_ in births}


def test_small_windows_add_up_to_a_files_clusters_without_an_event():
    windows = list(overlapping(30, 150))
    models = tracked(rows for rows, _ in windows)
    rows, labels = (np.concatenate(parts) for parts in zip(*windows, strict=True))
    assert len(models[0].ids) < 20
    assert adjusted_rand_score(labels, models[-1].assign(rows)) > 0.95
    assert not events(models)


def test_a_trickle_adds_up_to_a_birth():
    windows, rng = list(overlapping(20, 700, classes=41, seed=1)), np.random.default_rng(0)
    kept = [
        (labels != 40) | (np.cumsum(labels == 40) <= 4 * (at >= 12))
        for at, (_, labels) in enumerate(windows)
    ]
    models = tracked(
        rng.permutation(rows[own]) for (rows, _), own in zip(windows, kept, strict=True)
    )
    ((at, kind, id_),) = events(models)
    assert (12 < at < 18, kind, id_of(models[-1], *windows[-1], 40)) == (True, "born", id_)


def test_a_burst_of_copies_of_a_usual_row_is_no_birth():
    windows = [rows for rows, _ in overlapping(8, 700)]
    windows[-1][:15] = windows[-1][0]
    assert "born" not in [kind for _, kind, _ in events(tracked(windows))]


@pytest.mark.parametrize("width", [8, 50])
def test_clusters_that_widen_and_noise_that_sets_in_are_no_births(width):
    rng = np.random.default_rng(0)
    centers = 30 * rng.normal(size=(3, width))
    widening = (
        centers[rng.integers(3, size=900)] + rng.normal(size=(900, width)) * max(1, 0.4 + 0.15 * at)
        for at in range(16)
    )
    noisy = (
        rows for noise in (0, 0.4) for rows, _ in scene([[1] * 3] * 6, width=width, noise=noise)
    )
    assert events(tracked(widening)) == events(tracked(noisy)) == []


@pytest.mark.parametrize(("metric", "place"), [("euclidean", 5), ("cosine", 1), ("euclidean", 0)])
def test_a_key_with_one_tight_topic_has_one_cluster(metric, place):
    rng, trackers = np.random.default_rng(0), KeyedTrackers(SETTINGS)
    for at in range(5):
        coreset = coreset_of(place + rng.normal(size=(60, 30)), metric=metric)
        assert len(trackers.update("a", coreset, at * MINUTE, (at + 1) * MINUTE).ids) == bool(place)
