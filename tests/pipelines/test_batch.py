import json

import fastavro
import numpy as np
import pandas as pd
import pytest

from subflock import RPHash, load
from tests.support import assignments, blobs, description, json_lines, same_partition, strict_json

ROWS, LABELS = blobs(300, 4)
FRAME = pd.DataFrame(ROWS.astype(float), columns=list("abcd")).assign(
    id=[f"r{i}" for i in range(300)]
)


@pytest.fixture
def table(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1]"


@pytest.fixture
def cluster(subflock, out):
    return lambda source, *flags, **expect: subflock(
        "rphash", source, "--clusters", 3, "--output", out, *flags, **expect
    )


def test_writes_model_clusters_and_assignments(cluster, table, out):
    result = cluster(table)
    assert sorted(path.name for path in out.iterdir()) == [
        ".subflock-manifest",
        "assignments-00000-of-00001.parquet",
        "clusters.json",
        "model.avro",
    ]
    written, labels = description(out), assignments(out)
    assert (written["rows"], written["columns"]) == (
        {"read": 300, "used": 300, "rejected": 0},
        list("abcd"),
    )
    assert list(labels) == ["file", "row", "id", "cluster", "score"]
    assert labels["id"].tolist() == FRAME["id"].tolist()
    assert labels["cluster"].tolist() == RPHash(3, random_state=0).fit_predict(ROWS).tolist()
    for found in written["clusters"]:
        members = labels["cluster"] == found["id"]
        assert found["size"] == members.sum()
        np.testing.assert_allclose(found["center"], ROWS[members].mean(axis=0), rtol=1e-5)
        np.testing.assert_allclose(
            labels["score"][members],
            np.linalg.norm(ROWS[members] - found["center"], axis=1),
            rtol=1e-4,
        )
    assert "300 used" in result.out
    assert "Using a, b, c, d" in result.err


@pytest.mark.parametrize("bad", ["NaN", "Infinity", "1e999", "null"])
def test_one_bad_vector_is_rejected_and_leaves_the_model_alone(cluster, tmp_path, out, bad):
    lines = [json.dumps({"id": i, "vector": row}) for i, row in enumerate(ROWS.tolist())]
    (tmp_path / "rows.jsonl").write_text(
        "\n".join([*lines[:9], f'{{"id": -1, "vector": [1, {bad}, 1, 1]}}', *lines[9:]])
    )
    cluster(tmp_path / "rows.jsonl")
    (reject,) = json_lines(out, "rejects")
    assert (reject["row"], reject["id"], reject["reason"][:12]) == (9, -1, "vector[1] is")
    assert description(out)["rows"] == {"read": 301, "used": 300, "rejected": 1}
    assert np.array_equal(
        load(out).centers, RPHash(3, random_state=0).fit(ROWS.astype(float)).cluster_centers_
    )


def test_a_wide_table_keeps_its_rows_with_gaps(cluster, tmp_path, out):
    rows, labels = blobs(1000, 400)
    rows = np.where(np.random.default_rng(0).random(rows.shape) < 0.01, np.nan, rows + 1000)
    pd.DataFrame(rows).add_prefix("c").to_csv(tmp_path / "gaps.csv", index=False)
    assert "empty cells are kept" in cluster(tmp_path / "gaps.csv").err
    assert same_partition(labels, assignments(out)["cluster"])
    assert np.abs(load(out).centers[assignments(out)["cluster"]] - rows)[~np.isnan(rows)].max() < 6
    assert "cannot be used" in cluster(tmp_path / "gaps.csv", "--missing", "reject", fails=True).err


def test_a_constant_column_is_reported_and_a_late_starter_is_not_taken_for_one(
    cluster, tmp_path, out
):
    frame = pd.concat([FRAME] * 10).assign(
        flat=14.62, late=np.arange(3000) // 2999, tiny=np.tile(ROWS[:, 0], 10) * 1e-12
    )
    frame.to_parquet(tmp_path / "table.parquet", index=False)
    assert "constant: flat" in cluster(tmp_path / "table.parquet").err
    assert description(out)["columns"] == [*"abcd", "late", "tiny"]


def test_warns_of_a_dominant_column_and_scales_by_option(cluster, tmp_path, out):
    FRAME.assign(income=np.random.default_rng(0).normal(size=300) * 1e5).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert "income will decide" in cluster(tmp_path / "t.csv").err
    assert "will decide" not in cluster(tmp_path / "t.csv", "--scale").err
    assert same_partition(LABELS, assignments(out)["cluster"])


@pytest.mark.parametrize(("metric", "rejected"), [("cosine", 1), ("euclidean", 0)])
def test_a_zero_vector(cluster, tmp_path, out, metric, rejected):
    np.save(tmp_path / "rows.npy", np.r_[ROWS, np.zeros((1, 4))])
    cluster(tmp_path / "rows.npy", "--metric", metric)
    assert len(json_lines(out, "rejects")) == rejected == 301 - len(assignments(out))


def test_weights_move_centres_and_sizes_still_count_rows(subflock, tmp_path, out):
    (tmp_path / "t.csv").write_text("x,w\n0,3\n1,1\n5,0\n9,-1\n")
    subflock(
        "rphash",
        tmp_path / "t.csv",
        "--clusters",
        1,
        "--weight_field",
        "w",
        "--output",
        out,
        "--no_assign",
    )
    assert description(out)["clusters"] == [
        {
            "id": 0,
            "size": 3,
            "center": [0.25],
            "radius": pytest.approx(0.433, abs=1e-3),
            "typical": [],
            "traits": [],
        }
    ]
    assert "weight is -1" in json_lines(out, "rejects")[0]["reason"]


@pytest.mark.parametrize(
    "flags", [["--seed", 1], ["--variant", "paper"], ["--refine", 1], ["--parts", 2]]
)
def test_options_change_the_result(cluster, tmp_path, out, flags):
    np.save(tmp_path / "rows.npy", blobs(70_000, 10, spread=0.1)[0])
    cluster(tmp_path / "rows.npy", "--no_assign")
    plain = description(out)
    cluster(tmp_path / "rows.npy", "--no_assign", *flags)
    assert description(out)["clusters"] != plain["clusters"]
    assert sum(found["size"] for found in description(out)["clusters"]) == 70_000


def test_a_new_result_replaces_the_old_whole_and_a_failure_changes_nothing(
    cluster, table, tmp_path, out
):
    cluster(table)
    (out / "notes.txt").write_text("mine")
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    (tmp_path / "bad.jsonl").write_text("[1, 2]\n" + "[1, NaN]\n" * 5)
    assert "5 of 6 rows cannot be used" in cluster(tmp_path / "bad.jsonl", fails=True).err
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
    cluster(table, "--no_assign")
    assert sorted(path.name for path in out.iterdir()) == [
        ".subflock-manifest",
        "clusters.json",
        "model.avro",
        "notes.txt",
    ]


def test_assign_matches_columns_by_name(subflock, cluster, table, tmp_path, out):
    cluster(table)
    FRAME[:100][["d", "id", "a", "c", "b"]].assign(extra=1.5).to_parquet(tmp_path / "new.parquet")
    subflock(
        "assign", out / "model.avro", tmp_path / "new.parquet", "--output", tmp_path / "scored"
    )
    assert (
        assignments(tmp_path / "scored")["cluster"].tolist()
        == assignments(out)["cluster"][:100].tolist()
    )
    assert description(tmp_path / "scored")["rows"]["used"] == 100
    FRAME.drop(columns="c").to_parquet(tmp_path / "new.parquet")
    assert (
        "no column 'c'"
        in subflock(
            "assign", out, tmp_path / "new.parquet", "--output", tmp_path / "x", fails=True
        ).err
    )


def test_assignments_in_other_formats_keep_text_as_text(cluster, tmp_path, out):
    ids = ["=1+1", 'a,"b"\n', "-5", *FRAME["id"][3:]]
    FRAME.assign(id=ids).to_parquet(tmp_path / "t.parquet")
    cluster(tmp_path / "t.parquet", "--output_format", "csv")
    assert pd.read_csv(next(out.glob("*.csv")))["id"].tolist() == ["'=1+1", *ids[1:]]
    cluster(tmp_path / "t.parquet", "--output_format", "jsonl")
    assert [row["id"] for row in json_lines(out, "assignments")] == ids
    cluster(tmp_path / "t.parquet", "--output_format", "avro")
    with next(out.glob("assignments-*")).open("rb") as file:
        assert [row["id"] for row in fastavro.reader(file)] == ids


def test_show(subflock, cluster, table, out):
    cluster(table)
    assert (
        strict_json(subflock("show", out, "--format", "json").out)["clusters"]
        == description(out)["clusters"]
    )
    assert "3 clusters in 4 columns" in subflock("show", out / "model.avro").out
    assert "not saved by subflock" in subflock("show", table, fails=True).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metrik", "cosine"], "did you mean --metric?"),
        (["--runer=FlinkRunner"], "did you mean --runner?"),
        (["--no-assign"], "did you mean --no_assign?"),
        (["--runner=Nonesuch"], "Nonesuch"),
        (["--clusters", "0"], "from 1 to 20,000"),
        (["--scale", "--metric", "cosine"], "choose one"),
        (["other.csv"], "put a glob in quotes"),
        (["--id_field", "idd"], "did you mean 'id'?"),
    ],
)
def test_a_mistake_gets_a_line_and_leaves_nothing(cluster, table, out, flags, message):
    assert message in cluster(table, *flags, fails=True).err.splitlines()[-1]
    assert not out.exists()


@pytest.mark.parametrize("extension", ["parquet", "avro", "csv", "jsonl", "npy"])
def test_generated_files_are_read_back(subflock, cluster, tmp_path, out, extension):
    flags = ["--rows", "500", "--clusters", 3, "--dimensions", 20]
    subflock("generate", "--output", tmp_path / f"g.{extension}", *flags)
    cluster(tmp_path / f"g.{extension}")
    truth = [
        strict_json(line)["label"]
        for line in subflock("generate", "--output", "-", *flags).out.splitlines()
    ]
    assert len(description(out)["columns"]) == 20
    assert same_partition(truth, assignments(out)["cluster"])


def test_the_demo_finds_what_was_planted_and_ends_with_its_report(subflock, tmp_path):
    printed = subflock("demo", "--output", tmp_path).out
    events = [
        e["type"] for w in json_lines(tmp_path / "machines", "windows")[1:] for e in w["events"]
    ]
    assert events == ["born", "died", "surged"]
    assert len(description(tmp_path / "segments")["clusters"]) == 5
    assert printed.splitlines()[-1] == str(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<article>") == 2
