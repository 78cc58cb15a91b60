"""Crashes at chosen moments, on replayed files. `tests/services` kills real processes on brokers."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subflock.local import checkpoint, sender
from subflock.local import loop as local
from subflock.local.checkpoint import Checkpoint
from tests.support import blobs, json_lines, strict_json

ROWS, _ = blobs(18_000, 4)
FIXTURE = Path(__file__).parents[1] / "fixtures" / "checkpoint-format-1.avro"


@pytest.fixture
def stream(subflock, tmp_path, monkeypatch):
    frame = pd.DataFrame(ROWS).add_prefix("x").assign(time=1_767_225_600 + np.arange(18_000) / 100)
    frame.loc[[5, 9000], "x0"] = np.nan
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=2500)
    monkeypatch.setattr(local, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(local, "_SHARE_SPENT_SAVING", np.inf)
    command = [
        "stream",
        tmp_path / "in.parquet",
        "--clusters",
        3,
        "--output",
        tmp_path / "out",
        "--checkpoint",
        tmp_path / "state",
    ]
    return lambda *flags, **expect: subflock(*command, *flags, **expect)


@pytest.mark.parametrize("variant", ["adaptive", "paper"])
@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (checkpoint, "write_file", 3),
        (checkpoint, "write_file", 5),
        (sender.Sender, "send", 1),
        (Checkpoint, "mark_delivered", 2),
    ],
)
def test_a_full_disk_at_any_step_loses_nothing(
    stream, tmp_path, monkeypatch, owner, name, call, variant
):
    real, calls = getattr(owner, name), []

    def failing(*arguments, **named):
        calls.append(1)
        if len(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments, **named)

    monkeypatch.setattr(owner, name, failing)
    assert "No space left" in stream("--variant", variant, fails=True).err
    assert "18,000 rows read: 17,998 used, 2 rejected" in stream("--variant", variant).out
    windows = json_lines(tmp_path / "out", "windows")
    assert [window["rows"]["used"] for window in windows] == [5999, 5999, 6000]
    assert [reject["row"] for reject in json_lines(tmp_path / "out", "rejects")] == [5, 9000]
    stream("--variant", variant, "--output", tmp_path / "calm", "--checkpoint", tmp_path / "other")
    for ours, calm in zip(windows, json_lines(tmp_path / "calm", "windows"), strict=True):
        assert (ours["events"], ours["version"]) == (calm["events"], calm["version"])
        centers = ([cluster["center"] for cluster in side["clusters"]] for side in (ours, calm))
        np.testing.assert_allclose(*centers, atol=0.01)


def test_only_model_and_window_settings_bind_a_checkpoint(stream, tmp_path):
    stream()
    assert "made with clusters 3, not 4" in stream("--clusters", 4, fails=True).err
    assert "made with window '60s', not '30s'" in stream("--window", "30s", fails=True).err
    stream("--stop_after_idle", "9s")
    assert len(json_lines(tmp_path / "out", "windows")) == 3
    state = tmp_path / "state" / "checkpoint.avro"
    state.write_bytes(state.read_bytes()[:-30])
    assert "damaged" in stream(fails=True).err


def test_format_1_carries_on_with_its_clusters_and_open_window(subflock, tmp_path, monkeypatch):
    shutil.copy(FIXTURE, tmp_path / "checkpoint.avro")
    (tmp_path / "more.jsonl").write_text('{"id": "b", "time": 90, "vector": [9, 9]}\n')
    with (tmp_path / "more.jsonl").open() as more:
        monkeypatch.setattr("sys.stdin", more)
        printed = subflock(
            "stream", "-", "--clusters", 1, "--output", "-", "--checkpoint", tmp_path
        ).out
    window = strict_json(printed)
    (cluster,) = window["clusters"]
    assert (window["version"], window["events"]) == (2, [])
    assert (cluster["id"], cluster["size"], cluster["typical"]) == (0, 9, ["a12", "b"])


@pytest.mark.parametrize(
    ("source", "flags", "reason"),
    [
        (
            "pubsub://projects/example-project/subscriptions/in",
            ["--runner=FlinkRunner"],
            "does not run on FlinkRunner",
        ),
        ("kafka://localhost:9/t", ["--runner=DirectRunner"], "not supported on DirectRunner"),
        ("-", ["--runner=FlinkRunner"], "leave out --runner"),
        (
            "kafka://localhost:9/t",
            ["--runner=FlinkRunner", "--stop_after_idle=1s"],
            "without --runner",
        ),
        ("kafka://me:secret@localhost:9/t", [], "credentials go in --kafka_config"),
    ],
)
def test_what_cannot_run_is_refused_at_launch(subflock, tmp_path, source, flags, reason):
    error = subflock(
        "stream", source, "--clusters", 3, "--output", tmp_path, *flags, fails=True
    ).err
    assert reason in error
    assert "secret" not in error
