"""Every row of a local stream is used, rejected, late or skipped, and none for a bad reason."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import COMMAND, blobs, description, json_lines, story, strict_json

START, DAY, DECADES = 1_767_225_600, 86_400, 60 * 365 * 86_400
FIXTURES = Path(__file__).parents[1] / "fixtures"


def frame_at(times, seed=0):
    rows = np.resize(blobs(900, 4, seed=seed)[0], (len(times), 4))
    return pd.DataFrame(rows).add_prefix("c").assign(time=START + np.asarray(times, float))


def totals(folder):
    windows = json_lines(folder, "windows")
    return {name: sum(w["rows"][name] for w in windows) for name in ("used", "late")}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def stream(subflock, tmp_path, out, monkeypatch):
    def run(frame, *flags, name="-", clusters=3, **expect):
        path = tmp_path / ("piped" if name == "-" else name)
        if name.endswith(".parquet"):
            frame.to_parquet(path, index=False, row_group_size=500)
        else:
            frame.to_json(path, orient="records", lines=True)
        with path.open() as piped:
            monkeypatch.setattr("sys.stdin", piped)
            source = "-" if name == "-" else path
            return subflock(
                "stream", source, "--clusters", clusters, "--output", out, *flags, **expect
            )

    return run


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl"])
@pytest.mark.parametrize("rows", [600, 1200, 3000])
def test_a_replaced_file_is_read_from_its_start(stream, tmp_path, out, name, rows):
    flags = ["--checkpoint", tmp_path / "state"]
    stream(frame_at(np.arange(1200) / 10), *flags, name=name)
    assert "replaced" in stream(frame_at(120 + np.arange(rows) / 10), *flags, name=name).err
    assert totals(out) == {"used": 1200 + rows, "late": 0}


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl"])
def test_a_file_that_has_grown_carries_on(stream, tmp_path, out, name):
    frame = frame_at(np.arange(3000) / 10)
    for rows in (1200, 1200, 3000):
        stream(frame[:rows], "--checkpoint", tmp_path / "state", name=name)
    assert [window["rows"]["read"] for window in json_lines(out, "windows")] == [600] * 5


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl"])
@pytest.mark.parametrize("order", ["newest first", "shuffled"])
def test_a_file_in_any_order_is_replayed_whole(stream, out, name, order):
    frame = frame_at(np.r_[np.arange(3000) / 10, DAY + np.arange(3000) / 10])
    stream(frame, name=name)
    in_order = story(json_lines(out, "windows"))
    stream(
        frame[::-1] if order == "newest first" else frame.sample(frac=1, random_state=0), name=name
    )
    assert totals(out) == {"used": 6000, "late": 0}
    assert story(json_lines(out, "windows")) == in_order


@pytest.mark.parametrize("source", [{}, {"name": "in.parquet"}])
def test_a_run_that_used_under_half_of_its_rows_fails_and_says_why(stream, out, source):
    frame = frame_at(np.arange(6000) / 10)[::-1]
    assert "sort them by time" in stream(frame, "--lateness=1s", **source, fails=True).err
    assert sum(totals(out).values()) == 6000


@pytest.mark.parametrize("source", [{}, {"name": "in.parquet"}])
@pytest.mark.parametrize(
    ("ahead", "place", "rows"),
    [
        (DAY, 1000, 10),
        (DAY, 1000, 5000),
        (DECADES, 1000, 10),
        (DECADES, 1000, 5000),
        (DECADES, 1800, 300),
    ],
)
def test_a_run_of_rows_from_a_bad_clock_makes_no_other_late(
    stream, tmp_path, out, source, ahead, place, rows
):
    times = np.insert(np.arange(3600) / 10, place, ahead + np.arange(rows) / 10)
    frame, cut = frame_at(times), 1800 + rows
    for part in (frame[:cut], frame if source else frame[cut:]):
        stream(part, "--checkpoint", tmp_path / "state", **source)
    assert totals(out) == {"used": 3600 + rows, "late": 0}
    windows = [w for w in json_lines(out, "windows") if w["start"] < "2026-01-01T00:06"]
    assert all(sum(cluster["size"] for cluster in w["clusters"]) == 600 for w in windows)
    # A replay takes files in any order, and so cannot tell many such rows from those after a gap.
    if not (source and ahead == DAY and rows > 600):
        assert not any(window["events"] for window in json_lines(out, "windows")[1:])


@pytest.mark.parametrize("ahead", [30, 90, 600, DECADES])
def test_a_device_whose_clock_is_fast_makes_no_other_late(stream, out, ahead):
    times = np.arange(12_000) / 10
    stream(frame_at(times + ahead * (np.random.default_rng(0).random(len(times)) < 0.6)))
    assert totals(out) == {"used": 12_000, "late": 0}


def test_a_stream_that_began_with_a_bad_clock_goes_back(stream, tmp_path, out):
    for times in (DECADES + np.arange(1500) / 10, np.arange(1800) / 10):
        stream(frame_at(times), "--checkpoint", tmp_path / "state")
    assert totals(out) == {"used": 3300, "late": 0}
    assert [window["version"] for window in json_lines(out, "windows")] == [1, 2, 3, 4, 5, 6]


def test_a_released_checkpoint_that_a_bad_clock_spoiled_goes_back_with_its_ids(
    stream, tmp_path, out
):
    (tmp_path / "state").mkdir()
    shutil.copy(FIXTURES / "checkpoint-format-1-bad-clock.avro", tmp_path / "state/checkpoint.avro")
    (tmp_path / "state/delivered").write_text("1")
    rows = [
        {"time": START + 180 + at, "vector": [at % 2 * 50 + at % 3, at % 2 * 50]}
        for at in range(180)
    ]
    result = stream(pd.DataFrame(rows), "--checkpoint", tmp_path / "state", clusters=2)
    assert "goes back" in result.err
    assert story(json_lines(out, "windows")) == [([(2, 30), (3, 30)], [])] * 3


@pytest.mark.parametrize("ending", ["SIGTERM", "a closed pipe"])
def test_standard_output_gets_each_window_that_is_marked_as_sent(tmp_path, ending):
    frame_at(np.arange(6000) * 6).to_parquet(tmp_path / "in.parquet")
    command = [*COMMAND, "stream", tmp_path / "in.parquet", "--clusters=3", "--output=-"]
    command += ["--checkpoint", tmp_path / "state"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as job:
        lines = [job.stdout.readline()]
        time.sleep(0.5)  # The pipe is full, and the job waits in the middle of a write.
        if ending == "SIGTERM":
            job.send_signal(signal.SIGTERM)
            lines += job.stdout
    lines += subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    assert len({strict_json(line)["start"] for line in lines}) == 600


@pytest.mark.parametrize("source", ["table", "table/", "table/*", "table/**"])
def test_subfolders_are_read_once_each_through_any_links(subflock, tmp_path, out, source):
    for folder in ("table", "table/real", "elsewhere/deep"):
        (tmp_path / folder).mkdir(parents=True)
        frame_at(range(100)).to_parquet(tmp_path / folder / "part.parquet")
    for name, target in {
        "linked": "elsewhere",
        "latest": "table/real",
        "real/loop": "table",
    }.items():
        (tmp_path / "table" / name).symlink_to(tmp_path / target)
    subflock("rphash", f"{tmp_path}/{source}", "--clusters=2", "--output", out)
    assert description(out)["rows"]["read"] == 300


def test_kernels_work_where_nothing_can_be_cached():
    """As in a container whose install and home are read-only."""
    script = """
import numba.core.caching as caching, numpy, subflock
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
from subflock.models.kernels.rows import squared_lengths
subflock.RPHash, subflock.P3C
print(squared_lengths(numpy.ones((1, 3)))[0])
"""
    done = subprocess.run([COMMAND[0], "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "3.0\n", done.stderr
