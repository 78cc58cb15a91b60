"""The input's other columns ride along into the assignments."""

import fastavro
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from subflock.io.columns.kept import as_kept
from tests.support import assignments, blobs

WRITE = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.fixture
def frame():
    frame = pd.DataFrame(blobs(90, width=2)[0].astype(float).round(2), columns=["a", "b"])
    frame.loc[5, "a"] = np.nan
    notes = [f'=say "hi", {row}\n' for row in range(90)]
    return frame.assign(
        zip=[f"0{row:03}x"[: 4 + row % 2] for row in range(90)], cluster=7, **{"2 é": notes}
    )


@pytest.mark.parametrize("kind", WRITE)
def test_each_row_keeps_its_own_values(subflock, frame, tmp_path, kind):
    WRITE[kind](frame, path := tmp_path / f"in.{kind}")
    flags = ["--columns=a,b", "--keep_columns=*", "--missing=reject"]
    subflock("rphash", path, "--clusters=3", "--output", tmp_path / "run", *flags)
    found = assignments(tmp_path / "run").set_index("row").rename_axis(None)
    expected = frame.drop(5).rename(columns={"cluster": "input_cluster"})
    pd.testing.assert_frame_equal(found[expected.columns], expected)
    assert set(found["cluster"]) == {0, 1, 2}


def test_avro_gets_names_that_it_allows_and_csv_no_formulas(subflock, frame, tmp_path):
    frame.to_parquet(path := tmp_path / "in.parquet")
    subflock("p3c", path, "--output", tmp_path / "model", "--no_assign")
    for kind in ("avro", "csv"):
        flags = ["--output", tmp_path / kind, "--output_format", kind, "--keep_columns=2*"]
        subflock("assign", tmp_path / "model", path, *flags)
    with next((tmp_path / "avro").glob("assignments-*")).open("rb") as file:
        assert next(fastavro.reader(file))["_2__"] == frame["2 é"][0]
    assert (
        pd.read_csv(next((tmp_path / "csv").glob("assignments-*")))["2 é"][0]
        == "'" + frame["2 é"][0]
    )


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", ""], [1, None]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1", "007"], ["1", "007"]),
        (["1", "9" * 25], ["1", "9" * 25]),
        (["1", "n/a"], ["1", "n/a"]),
    ],
)
def test_a_later_value_that_is_no_whole_number_is_not_lost(texts, expected):
    assert as_kept(pa.array(texts), "int64", False).to_pylist() == expected
