"""What `stream` does over time, on replayed files."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import subflock as library
from tests.support import assignments, blobs, description, json_lines, scene, story, timed_frame

STEADY = [rows for rows, _ in scene([[5, 3, 2]] * 6, rows=400, width=12)]


@pytest.fixture
def stream(subflock, tmp_path):
    def run(frame, *flags, output="out", **expect):
        frame.to_parquet(tmp_path / "in.parquet")
        result = subflock(
            "stream",
            tmp_path / "in.parquet",
            "--clusters",
            "auto",
            "--output",
            tmp_path / output,
            *flags,
            **expect,
        )
        return result.err if expect else json_lines(tmp_path / output, "windows")

    return run


def kinds(window):
    return [(event["type"], event["cluster"]) for event in window["events"]]


def test_clusters_die_in_a_long_gap_and_their_ids_never_return(stream):
    windows = stream(timed_frame([*STEADY[:2], *[None] * 2000, STEADY[2]]), "--half_life", "1m")
    assert list(map(kinds, windows)) == [
        [("born", 0), ("born", 1), ("born", 2)],
        [],
        [("died", 0), ("died", 1), ("died", 2)],
        [("born", 3), ("born", 4), ("born", 5)],
    ]
    assert (windows[2]["end"], windows[2]["rows"]["read"]) == ("1970-01-01T00:06:00Z", 0)


def test_a_row_stamped_a_day_ahead_kills_nothing(stream, tmp_path):
    frame = timed_frame(STEADY)
    frame.loc[900, "time"] += 86_400
    windows = stream(frame)
    assert not any(window["events"] for window in windows[1:])
    assert windows[-1]["rows"]["used"] == 1
    assert library.load(tmp_path / "out").rows.used == 400


def test_overlapping_windows_raise_no_event(stream):
    windows = stream(timed_frame(STEADY * 2), "--window", "3m", "--slide", "30s")
    assert {event["type"] for window in windows for event in window["events"]} == {"born"}
    assert {cluster["id"] for window in windows for cluster in window["clusters"]} == {0, 1, 2}


def test_each_key_has_its_own_model_and_idle_keys_make_room(stream, tmp_path):
    others = [rows for rows, _ in scene([[1, 1]] * 8, rows=200, width=12, seed=1)]
    plans = {"../a": STEADY[:1], None: others, "c": [None, STEADY[0], *[None] * 5, STEADY[1]]}
    frame = pd.concat(timed_frame(minutes).assign(site=site) for site, minutes in plans.items())
    windows = stream(
        frame.sort_values("time"), "--key_field", "site", "--max_keys", 2, "--half_life", "1m"
    )
    assert [(window["key"], kinds(window)) for window in windows if window["events"]] == [
        (None, [("born", 0), ("born", 1)]),
        ("../a", [("born", 2), ("born", 3), ("born", 4)]),
        ("../a", [("died", 2), ("died", 3), ("died", 4)]),
        ("c", [("born", 5), ("born", 6), ("born", 7)]),
    ]
    rejects = json_lines(tmp_path / "out", "rejects")
    assert len(rejects) == description(tmp_path / "out")["rows"]["rejected"] == 400
    assert "max_keys" in rejects[0]["reason"]
    (saved,) = (tmp_path / "out").glob("model-c-*.avro")
    assert library.load(saved).ids.tolist() == [5, 6, 7]


def test_countless_keys_leave_a_small_checkpoint(stream, tmp_path):
    frame = timed_frame([blobs(20_000, 4)[0]]).assign(site=lambda table: table.id)
    flags = ["--key_field", "site", "--max_keys", 20, "--checkpoint", tmp_path / "state"]
    assert "19,980 of 20,000 rows cannot be used" in stream(frame, *flags, fails=True)
    windows = json_lines(tmp_path / "out", "windows")
    assert len(windows) == 20
    assert sum(window["rows"]["read"] for window in windows) == 20_000
    assert (tmp_path / "state" / "checkpoint.avro").stat().st_size < 3_000_000


def test_every_row_is_labelled_by_the_latest_model(stream, tmp_path):
    frame = timed_frame(STEADY)
    windows = stream(frame, "--labels", tmp_path / "out", "--lateness", "0s")
    labels = assignments(tmp_path / "out")
    assert labels.id.tolist() == frame.id.tolist()
    assert labels[["cluster", "score", "version"]][:400].isna().all(axis=None)
    for minute in range(1, 6):
        own = labels[400 * minute + 1 : 400 * (minute + 1)]
        assert set(own.version) == {windows[minute - 1]["version"]} == {minute}
        sizes = [cluster["size"] for cluster in windows[minute]["clusters"]]
        np.testing.assert_allclose(np.bincount(own.cluster.astype(int) + 1)[1:], sizes, atol=3)


def test_a_warm_start_keeps_ids_and_labels_from_the_first_row(stream, tmp_path):
    minutes = [
        rows for rows, _ in scene([[5, 3, 2, 0]] + [[5, 3, 0, 0]] * 5 + [[1, 3, 0, 5]], width=12)
    ]
    stream(timed_frame(minutes[:6]), "--half_life", "1m", output="first")
    later = timed_frame(minutes[6:]).iloc[:, ::-1]
    (window,) = stream(later, "--warm_start", tmp_path / "first", "--labels", tmp_path / "out")
    assert (kinds(window), window["version"]) == ([("born", 3)], 7)
    assert set(assignments(tmp_path / "out").cluster) == {-1, 0, 1}
    error = stream(later, "--warm_start", tmp_path / "first", "--scale", fails=True)
    assert "without scaling" in error


@pytest.mark.parametrize("incidents", [1, 2])
@pytest.mark.parametrize("baseline", [["rphash", "--clusters", 3], ["p3c"]])
def test_outliers_of_a_frozen_model_become_incidents(
    subflock, stream, tmp_path, baseline, incidents
):
    shares = [[5, 3, 2, 0, 0]] * 3 + [[5, 3, 2, 1, 0.5 * (incidents - 1)]] * 2
    minutes = list(scene(shares, width=12, noise=0))
    timed_frame([rows for rows, _ in minutes[:3]], 1.7e9).to_parquet(tmp_path / "normal.parquet")
    subflock(
        baseline[0], tmp_path / "normal.parquet", *baseline[1:], "--output", tmp_path / "normal"
    )
    last = stream(timed_frame([rows for rows, _ in minutes]), "--outliers_of", tmp_path / "normal")[
        -1
    ]
    totals = description(tmp_path / "out")["rows"]
    rows, labels = minutes[-1]
    found = library.load(tmp_path / "out").assign(rows)
    assert len(last["clusters"]) == incidents
    assert all(np.mean(found[labels == 3 + incident] >= 0) > 0.9 for incident in range(incidents))
    assert np.mean(found[labels < 3] >= 0) < 0.01
    assert totals["used"] + totals["skipped"] == 10_000 > 10 * totals["used"]


@pytest.mark.parametrize(
    "baseline", [["rphash", "--clusters", 3], ["rphash", "--clusters", 3, "--scale"], ["p3c"]]
)
def test_a_column_that_was_constant_in_the_baseline_is_watched(
    subflock, stream, tmp_path, baseline
):
    usual = timed_frame(STEADY, 1.7e9).assign(failed_logins=0, rate=14.62)
    usual.to_csv(tmp_path / "usual.csv", index=False)
    subflock(baseline[0], tmp_path / "usual.csv", *baseline[1:], "--output", tmp_path / "usual")
    is_attack = (usual.id > 800) & (usual.id % 5 == 0)
    today = usual.assign(failed_logins=500 * is_attack, rate=np.float32(14.62))
    stream(today, "--outliers_of", tmp_path / "usual", "--labels", tmp_path / "out")
    outliers = set(assignments(tmp_path / "out").id)
    calm = usual.drop(columns="rate")  # A watched column may be absent.
    stream(calm, "--outliers_of", tmp_path / "usual", "--labels", tmp_path / "out")
    assert outliers == set(assignments(tmp_path / "out").id) | set(usual.id[is_attack])


def test_ids_survive_a_restart(subflock, tmp_path, monkeypatch):
    minutes = [
        rows for rows, _ in scene([[5, 3, 2, 0]] * 3 + [[2, 3, 5, 1]] * 3, rows=400, width=12)
    ]
    frame = timed_frame(minutes)
    for name, parts in {"whole": [frame], "halves": [frame[:1200], frame[1200:]]}.items():
        for part in parts:
            part.to_json(tmp_path / "in.jsonl", orient="records", lines=True)
            with (tmp_path / "in.jsonl").open() as lines:
                monkeypatch.setattr("sys.stdin", lines)
                subflock(
                    "stream",
                    "-",
                    "--clusters",
                    "auto",
                    "--output",
                    tmp_path / name,
                    "--checkpoint",
                    tmp_path / f"{name}-state",
                )
    whole, halves = (json_lines(tmp_path / name, "windows") for name in ("whole", "halves"))
    assert story(halves) == story(whole)
    assert ("born", 3) in kinds(halves[3])


@pytest.mark.parametrize("runner", [[], ["--runner=FnApiRunner"]])
def test_a_new_class_that_a_baseline_finds_usual_is_an_incident(subflock, stream, tmp_path, runner):
    rows, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    known, fours = rows[digits != 4], rng.permutation(rows[digits == 4])
    np.save(tmp_path / "known.npy", known)
    subflock("rphash", tmp_path / "known.npy", "--clusters=3", "--output", tmp_path / "usual")
    assert np.mean(library.load(tmp_path / "usual").with_noise().assign(fours) >= 0) > 0.8
    minutes = np.split(rng.permutation(known)[:1600], 8)
    minutes[6:] = [np.r_[minutes[6], fours[:30]], np.r_[minutes[7], fours[30:60]]]
    flags = ["--outliers_of", tmp_path / "usual", "--labels", tmp_path / "out", "--lateness=0s"]
    windows = stream(timed_frame(minutes), *flags, *runner)
    assert list(map(kinds, windows)) == [[]] * 6 + [[("born", 0)], []]
    assert [window["rows"]["read"] for window in windows] == [200] * 6 + [230] * 2
    assert all(10 < window["rows"]["used"] < 45 for window in windows[6:])
    labels = (
        json_lines(tmp_path / "out", "assignments") if runner else assignments(tmp_path / "out")
    )
    assert 0 < len(labels) < 100
    assert np.mean(digits[library.load(tmp_path / "out").assign(rows) == 0] == 4) > 0.9
