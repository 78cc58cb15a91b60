"""A run removes only what an earlier run of ours wrote, and only once its own result is whole."""

import os
import tempfile
from itertools import count

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest

from subflock.cli import main
from subflock.transforms import FitP3C, ReadVectors, write_files
from tests.support import assignments, blobs, description, json_lines, run, timed_frame

FRAME = timed_frame([blobs(100, 4, seed=0)[0]] * 3, 1_767_225_600)
PUBLISH = write_files._publish
THEIRS = {
    "late-2025-03.csv": "mine",
    "late-1767225600.jsonl": "mine",
    "windows-11.csv": "mine",
    "rejects-2.jsonl": "mine",
    "report.html": "<p>mine",
}


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def as_released(folder):
    """The first release wrote the same names, and no manifest."""
    (folder / ".subflock-manifest").unlink(missing_ok=True)


@pytest.fixture
def table(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def live(subflock, tmp_path, monkeypatch):
    def stream(*flags, frame=FRAME, **expect):
        frame.to_json(tmp_path / "piped", orient="records", lines=True)
        with (tmp_path / "piped").open() as lines:
            monkeypatch.setattr("sys.stdin", lines)
            return subflock("stream", "-", "--clusters=3", *flags, **expect)

    return stream


@pytest.mark.parametrize("command", ["rphash", "stream"])
def test_a_users_files_and_the_input_stay_whatever_their_names(subflock, tmp_path, command):
    FRAME.to_csv(source := tmp_path / "assignments-2025.csv", index=False)
    for name, content in THEIRS.items():
        (tmp_path / name).write_text(content)
    before = snapshot(tmp_path)
    for _ in range(2):
        subflock(command, source, "--clusters=2", "--output", tmp_path)
    assert "not a report of ours" in subflock("report", tmp_path, fails=True).err
    assert before.items() <= snapshot(tmp_path).items()


@pytest.mark.parametrize(
    "name", ["model.avro", "clusters.json", "assignments-00000-of-00001.parquet"]
)
@pytest.mark.parametrize("has_earlier_result", [False, True])
def test_a_name_that_is_someone_elses_is_refused(subflock, table, out, name, has_earlier_result):
    if has_earlier_result:
        subflock("rphash", table, "--clusters=2", "--output", out)
    out.mkdir(exist_ok=True)
    (out / name).write_text("{}")
    before = snapshot(out)
    assert name in subflock("rphash", table, "--clusters=3", "--output", out, fails=True).err
    assert snapshot(out) == before


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("command", ["rphash", "stream"])
def test_a_job_replaces_its_own_earlier_result_and_report(
    subflock, table, out, command, is_released
):
    subflock(
        command,
        table,
        "--clusters=2",
        "--output",
        out,
        *["--output_format=csv"] * (command == "rphash"),
    )
    subflock("report", out)
    if is_released:
        as_released(out)
    subflock(command, table, "--clusters=3", "--output", out)
    assert len(description(out)["clusters"]) == 3
    assert not [*out.glob("*.csv"), *out.glob("*.html")]
    assert len(json_lines(out, "windows")) == 3 * (command == "stream")


def test_a_result_that_is_the_input_is_not_replaced(subflock, table, out):
    subflock("rphash", table, "--clusters=2", "--output", out)
    before = snapshot(out)
    error = subflock(
        "rphash", out / "assignments-*", "--clusters=2", "--output", out, fails=True
    ).err
    assert "would be replaced" in error
    assert snapshot(out) == before


@pytest.mark.parametrize("flag", ["--rejects", "--labels"])
def test_a_side_folder_never_empties_another_runs(subflock, table, tmp_path, out, flag):
    subflock("rphash", table, "--clusters=2", "--output", out)
    before = snapshot(out)
    command = ["stream", table, "--clusters=2", "--output", tmp_path / "stream", flag]
    assert "another run" in subflock(*command, out, fails=True).err
    assert snapshot(out) == before
    for _ in range(2):
        subflock(*command, tmp_path / "aside")


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_streams_history_is_never_replaced(
    subflock, live, table, tmp_path, out, has_checkpoint, is_released
):
    live("--output", out, *["--checkpoint", tmp_path / "state"] * has_checkpoint)
    if is_released:
        as_released(out)
    before = snapshot(out)
    errors = [
        live("--output", out, fails=True),
        live("--output", out, "--checkpoint", tmp_path / "new", fails=True),
        subflock("stream", table, "--clusters=2", "--output", out, fails=True),
        subflock("rphash", table, "--clusters=2", "--output", out, fails=True),
    ]
    assert all("never replaced" in error.err for error in errors)
    assert snapshot(out) == before


def test_an_older_copy_of_a_checkpoint_overwrites_no_window(live, tmp_path, out):
    flags, saved = (
        ["--output", out, "--checkpoint", tmp_path / "state"],
        tmp_path / "state/checkpoint.avro",
    )
    live(*flags, frame=FRAME[:100])
    backup = saved.read_bytes()
    live(*flags, frame=FRAME[100:])
    saved.write_bytes(backup)
    assert "does not know of" in live(*flags, frame=FRAME[200:], fails=True).err
    assert len(json_lines(out, "windows")) == 3


def test_a_checkpoint_overwrites_no_file_of_the_users(live, tmp_path, out):
    (tmp_path / "delivered").write_text("parcels")
    live("--output", out, "--checkpoint", tmp_path, fails=True)
    assert (tmp_path / "delivered").read_text() == "parcels"


def test_a_replay_that_fails_leaves_the_earlier_result(subflock, table, out):
    subflock("stream", table, "--clusters=2", "--output", out)
    before = snapshot(out)
    FRAME.assign(c0=np.where(FRAME.id < 250, np.inf, 1.5)).to_csv(table, index=False)
    subflock("stream", table, "--clusters=3", "--output", out, fails=True)
    assert snapshot(out) == before


@pytest.mark.parametrize(
    "command", [["generate", "--rows=9", "--output=customers.csv"], ["demo", "--output=."]]
)
def test_made_up_data_replaces_only_made_up_data(subflock, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "customers.csv").write_text("real")
    subflock(*command, fails=True)
    assert (tmp_path / "customers.csv").read_text() == "real"
    (tmp_path / "customers.csv").unlink()
    for _ in range(2):
        subflock("generate", "--rows=9", "--output=customers.csv")


@pytest.mark.parametrize("retry", ["by the runner", "by the user", "by the user after a crash"])
def test_a_failure_at_any_file_operation_leaves_one_whole_result(
    subflock, tmp_path, monkeypatch, retry
):
    FRAME.assign(c0=FRAME.c0.where(FRAME.id > 0, np.inf)).to_parquet(
        table := tmp_path / "t.parquet"
    )
    real = {name: getattr(os, name) for name in ("replace", "unlink", "fsync")}
    for failing in count(1):
        out, calls = tmp_path / f"out{failing}", count(1)
        subflock("rphash", table, "--clusters=2", "--output", out, "--output_format=csv")

        def flaky(name, calls=calls, failing=failing):
            def call(*arguments, **named):
                number = next(calls)
                if number == failing or (number > failing and "crash" in retry):
                    raise OSError("injected")
                return real[name](*arguments, **named)

            return call

        with monkeypatch.context() as patch:
            for name in real:
                patch.setattr(os, name, flaky(name))
            if retry == "by the runner":
                patch.setattr(write_files, "_publish", _retried)
            failed = main(["rphash", str(table), "--clusters=3", f"--output={out}"])
        if retry == "by the user":  # Even before that, it is the old result or the new one.
            kinds = {path.suffix for path in out.glob("assignments-*")}
            assert (len(description(out)["clusters"]), kinds) in [(2, {".csv"}), (3, {".parquet"})]
        if failed:
            assert retry != "by the runner"
            subflock("rphash", table, "--clusters=3", "--output", out)
        names = sorted(path.name.partition("-")[0] for path in out.glob("[!.]*"))
        assert names == ["assignments", "clusters.json", "model.avro", "rejects"]
        assert assignments(out).cluster.nunique() == len(description(out)["clusters"]) == 3
        if next(calls) <= failing:
            break
    assert failing > 10


def _retried(*arguments):
    try:
        PUBLISH(*arguments)
    except OSError:
        PUBLISH(*arguments)
    PUBLISH(*arguments)  # A runner may also repeat a step that succeeded.


def test_ctrl_c_on_a_waiting_client_leaves_the_running_jobs_drafts(table, out, monkeypatch):
    class Running:
        state = "RUNNING"

        def wait_until_finish(self):
            raise KeyboardInterrupt

    def submit(_):
        (out / ".staging-job").mkdir(parents=True)
        (out / ".staging-job" / "draft").touch()
        return Running()

    monkeypatch.setattr("uuid.UUID.hex", "job")
    monkeypatch.setattr(beam.Pipeline, "run", submit)
    assert (
        main(["rphash", str(table), "--clusters=2", f"--output={out}", "--runner=FlinkRunner"])
        == 130
    )
    assert (out / ".staging-job" / "draft").exists()


@pytest.mark.parametrize("output", [".", "out", "out{}"])
@pytest.mark.parametrize("source", [".", "**/*.parquet"])
def test_a_job_never_reads_results_that_lie_under_its_input(subflock, tmp_path, source, output):
    FRAME.to_parquet(tmp_path / "t.parquet")
    for number in range(3):
        out = tmp_path / output.format(number)
        subflock("rphash", tmp_path / source, "--clusters=2", "--keep_columns=*", "--output", out)
        assert description(out)["rows"]["read"] == len(FRAME)


def test_a_replay_does_not_read_its_own_checkpoint(subflock, table, tmp_path, out):
    for _ in range(2):
        result = subflock(
            "stream", tmp_path, "--clusters=2", "--output", out, "--checkpoint", tmp_path / "state"
        )
    assert "300 rows read" in result.out


def test_a_failed_fit_leaves_no_copy_of_the_data(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    pd.DataFrame({"a": [1.5, *[np.inf] * 9], "b": 2.5}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(Exception, match="cannot be used"):
        run(lambda pipeline: pipeline | ReadVectors(tmp_path / "t.csv") | FitP3C())
    assert not list(scratch.iterdir())
