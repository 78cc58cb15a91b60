"""A command that meets a cut or damaged file accounts for every row, or says why and leaves nothing."""

import gzip
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subflock.cli import main
from tests.support import assignments, blobs, description, json_lines

FRAME = pd.DataFrame(blobs(1500, width=3)[0].round(2), columns=["a", "b", "c"])
FILES = {
    "parquet": FRAME.to_parquet(row_group_size=500),
    "csv": FRAME.to_csv().encode(),
    "csv.gz": gzip.compress(FRAME.to_csv().encode(), mtime=0),
    "json": FRAME.to_json(orient="records").encode(),
    "jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "fvecs": np.c_[np.full(len(FRAME), 3, "<i4").view("<f4"), FRAME].tobytes(),
}


def cut_inside_a_record(content, seed):
    """A cut between two records leaves a smaller file that is whole."""
    at = Random(seed).randrange(len(content) // 2, len(content) - 20) | 1
    return content[: at + 2 if content[at - 1 : at + 1].count(b"\n") else at]


@pytest.mark.parametrize("name", ["parquet", "csv.gz", "json", "fvecs"])
@settings(max_examples=5)
@given(st.integers())
def test_a_cut_file_is_refused_by_name(tmp_path, capfd, name, seed):
    (path := tmp_path / f"in.{name}").write_bytes(cut_inside_a_record(FILES[name], seed))
    assert main(["rphash", str(path), "--clusters=3", f"--output={tmp_path / 'out'}"]) == 2
    assert path.name in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["csv", "jsonl"])
@settings(max_examples=5)
@given(st.integers(2, len(FRAME) - 1))
def test_a_damaged_line_is_rejected_and_the_others_are_used(tmp_path, name, line):
    lines = FILES[name].splitlines()
    lines[line] = lines[line][:-3] + b"\xfe\x01x" + lines[line][-3:]
    (path := tmp_path / f"in.{name}").write_bytes(b"\n".join(lines))
    assert main(["rphash", str(path), "--clusters=3", f"--output={(out := tmp_path / 'out')}"]) == 0
    assert description(out)["rows"] == {"read": 1500, "used": 1499, "rejected": 1}
    assert (len(assignments(out)), len(json_lines(out, "rejects"))) == (1499, 1)


@pytest.mark.parametrize("name", ["model.avro", "clusters.json"])
def test_a_report_of_a_cut_result(subflock, tmp_path, name):
    FRAME.to_csv(path := tmp_path / "in.csv")
    subflock("rphash", path, "--clusters=3", "--output", out := tmp_path / "out")
    (out / name).write_bytes((out / name).read_bytes()[:-30])
    assert name in subflock("report", out, fails=True).err
    assert not (out / "report.html").exists()
