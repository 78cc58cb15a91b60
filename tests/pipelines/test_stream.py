import json
import subprocess
from datetime import UTC, datetime, timedelta, timezone
from time import sleep

import numpy as np
import pandas as pd
import pytest

from tests.support import COMMAND, blobs, description, json_lines, strict_json

ROWS, _ = blobs(900, 4)
START = 1_767_225_600


def messages(times, rows=ROWS):
    return [
        {"id": i, "time": START + time, "vector": row}
        for i, (time, row) in enumerate(zip(times, rows.tolist(), strict=False))
    ]


def as_lines(records):
    return "".join(
        (record if isinstance(record, str) else json.dumps(record)) + "\n" for record in records
    )


def counts(windows, name="used"):
    return [window["rows"][name] for window in windows]


@pytest.fixture
def replay(subflock, tmp_path):
    def run(records, *flags):
        (tmp_path / "in.jsonl").write_text(as_lines(records))
        subflock(
            "stream", tmp_path / "in.jsonl", "--clusters", 3, "--output", tmp_path / "out", *flags
        )
        return json_lines(tmp_path / "out", "windows")

    return run


def piped(*flags):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [*COMMAND, "stream", "-", "--clusters", "3", "--output", "-", *flags], text=True, **pipes
    )


def test_prints_each_window_while_its_input_is_open():
    records = messages(np.arange(900) / 5)
    with piped() as process:
        for index, batch in enumerate([records[:400], records[400:700]]):
            process.stdin.write(as_lines(batch))
            process.stdin.flush()
            window = strict_json(process.stdout.readline())
            assert (window["start"], window["rows"]["used"]) == (f"2026-01-01T00:0{index}:00Z", 300)
            assert sum(cluster["size"] for cluster in window["clusters"]) == 300
        rest, _ = process.communicate()
    assert (process.returncode, counts(map(strict_json, rest.splitlines()))) == (0, [100])


def test_in_silence_windows_close_and_stop_after_idle_exits():
    with piped("--window", "1s", "--stop_after_idle", "7s") as process:
        process.stdin.write(as_lines(messages([0.5] * 50)))
        process.stdin.flush()
        assert strict_json(process.stdout.readline())["rows"]["used"] == 50
        assert process.poll() is None
        assert process.wait(30) == 0


def test_an_odd_first_row_is_rejected_naming_both_widths():
    with piped("--window", "3650d") as process:
        out, err = process.communicate(
            as_lines([[0.5] * 768, "not json", *np.tile(ROWS[:20], 96).tolist()])
        )
    assert strict_json(out)["rows"] == {
        "read": 22,
        "used": 20,
        "rejected": 2,
        "late": 0,
        "skipped": 0,
    }
    assert "768 values where 384" in err


def test_an_odd_first_row_that_comes_long_before_the_others_is_still_outvoted():
    with piped("--window", "3650d") as process:
        process.stdin.write(as_lines([[0.5] * 8]))
        process.stdin.flush()
        sleep(9)  # Long enough to start, and for the stream to count as idle.
        out, err = process.communicate(as_lines(ROWS[:20].tolist()))
    assert (strict_json(out)["rows"]["used"], strict_json(out)["rows"]["rejected"]) == (20, 1)
    assert "8 values where 4" in err


def test_replay_writes_windows_and_the_latest_model(replay, tmp_path):
    windows = replay(messages(np.arange(900) / 5))
    assert [(window["end"], window["key"]) for window in windows] == [
        (f"2026-01-01T00:0{m}:00Z", None) for m in (1, 2, 3)
    ]
    assert description(tmp_path / "out")["clusters"] == windows[-1]["clusters"]
    assert description(tmp_path / "out")["rows"]["used"] == 900


@pytest.mark.parametrize(
    ("lateness", "used", "late"), [("0s", [100, 100], 1), ("30s", [101, 100], 0)]
)
def test_a_row_later_than_the_allowance_is_counted_and_written(
    replay, tmp_path, lateness, used, late
):
    windows = replay(messages([10] * 100 + [80] * 100 + [20]), "--lateness", lateness)
    assert (counts(windows), sum(counts(windows, "late")), sum(counts(windows, "read"))) == (
        used,
        late,
        201,
    )
    assert [(row["id"], row["record"]) for row in json_lines(tmp_path / "out", "late")] == [
        (200, ROWS[200].tolist())
    ] * late


@pytest.mark.parametrize("place", [0, 50])
def test_one_row_stamped_a_day_ahead_makes_no_other_late(replay, place):
    times = np.arange(600) / 5
    times[place] = 86_400
    assert counts(replay(messages(times))) == [299, 300, 1]


def test_sliding_windows(replay):
    assert counts(replay(messages(np.arange(600) / 5), "--slide", "30s")) == [
        150,
        300,
        300,
        300,
        150,
    ]


@pytest.mark.parametrize(
    ("spell", "flags"),
    [
        (lambda time: int(time * 1e3), ["--time_unit", "ms"]),
        (lambda time: int(time * 1e9), ["--time_unit", "ns"]),
        (lambda time: datetime.fromtimestamp(time, timezone(timedelta(hours=-5))).isoformat(), []),
        (lambda time: time if time % 2 else datetime.fromtimestamp(time, UTC).isoformat(), []),
    ],
)
def test_times_in_any_unit(replay, spell, flags):
    windows = replay(
        [record | {"time": spell(record["time"])} for record in messages(range(120))], *flags
    )
    assert (windows[0]["start"], counts(windows)) == ("2026-01-01T00:00:00Z", [60, 60])


def test_files_that_overlap_in_time_are_replayed_together(subflock, tmp_path):
    frame = (
        pd.DataFrame(ROWS)
        .add_prefix("x")
        .assign(seen=pd.to_datetime(START + np.arange(900), unit="s"))
    )
    for name, part in {"a": frame[600:], "b": frame[:600:2], "c": frame[1:600:2]}.items():
        part.to_parquet(tmp_path / f"{name}.parquet", index=False, row_group_size=40)
    result = subflock("stream", tmp_path / "*.parquet", "--clusters", 3, "--output", "-")
    assert counts(map(strict_json, result.out.splitlines())) == [60] * 15


def test_rejects_can_go_to_a_folder_of_their_own(replay, tmp_path):
    replay([*messages(range(20)), "{"], "--rejects", tmp_path / "aside")
    assert (
        len(json_lines(tmp_path / "aside", "rejects")),
        json_lines(tmp_path / "out", "rejects"),
    ) == (1, [])


def test_a_replay_that_can_use_no_row_fails_and_says_why(subflock, tmp_path):
    (path := tmp_path / "in.jsonl").write_text('{"time": 1767225600000, "v": [1, 2]}\n' * 9)
    result = subflock("stream", path, "--clusters=2", "--output", tmp_path / "out", fails=True)
    assert "9 rejected: time is out of range for a time in s; set --time_unit" in result.err
