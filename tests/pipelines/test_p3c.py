import sqlite3
import tempfile

import apache_beam as beam
import duckdb
import numpy as np
import pandas as pd
import pytest

from benchmarks.p3c_cases import paper
from subflock import P3C, load
from subflock.io import parts
from subflock.io.formats.delimited import DelimitedReader
from subflock.transforms import (
    EMStatisticsCombineFn,
    FitP3C,
    HistogramCombineFn,
    MinMaxCombineFn,
    ReadVectors,
    SupportCombineFn,
)
from tests.support import assignments, description, run, strict_json

CASE = paper(5, 40_000, clusters=4, dimensions=10, relevant=(2, 5))
NAMES = [
    "tenure (months)",
    'say "hi"',
    "select",
    "it's",
    "a.b",
    "größe",
    "x]; DROP TABLE t; --",
    "back`tick",
    "%",
    "<b>",
]
FRAME = pd.DataFrame(CASE.rows.astype(float) * np.geomspace(1e-3, 1e6, 10) - 5, columns=NAMES)


@pytest.mark.parametrize("variant", ["adaptive", "mvb", "light"])
def test_one_file_seven_files_and_the_estimator_agree(subflock, tmp_path, variant):
    FRAME.to_parquet(tmp_path / "whole.parquet")
    shuffled = FRAME.sample(frac=1, random_state=0)
    for index in range(7):
        shuffled[index::7].to_csv(tmp_path / f"part{index}.csv", index=False)
    subflock("p3c", tmp_path / "whole.parquet", "--output", tmp_path / "one", "--variant", variant)
    subflock(
        "p3c",
        tmp_path / "part*.csv",
        "--output",
        tmp_path / "seven",
        "--variant",
        variant,
        "--parts",
        3,
    )
    fitted = P3C(variant=variant, random_state=0).fit(FRAME)
    assert (
        description(tmp_path / "one")["clusters"]
        == description(tmp_path / "seven")["clusters"]
        == fitted.model_.clusters()
    )
    assert np.array_equal(assignments(tmp_path / "one")["cluster"], fitted.labels_)
    assert len(fitted.subspaces_) >= 3


def test_the_sql_agrees_with_the_labels_in_two_real_engines(subflock, tmp_path):
    FRAME.assign(flat=14.62).to_parquet(tmp_path / "t.parquet")
    result = subflock("p3c", tmp_path / "t.parquet", "--output", tmp_path / "out")
    assert "constant: flat" in result.err
    assert "precision" in result.out
    labels = assignments(tmp_path / "out")["cluster"]
    for dialect, engine in [("standard", duckdb.connect()), ("mysql", sqlite3.connect(":memory:"))]:
        engine.register("t", FRAME) if dialect == "standard" else FRAME.to_sql("t", engine)
        case = subflock("show", tmp_path / "out", "--format", "sql", "--dialect", dialect).out
        assert (
            np.mean(np.ravel(engine.execute(f"SELECT {case} FROM t").fetchall()) == labels) >= 0.98
        )
    subflock("assign", tmp_path / "out", tmp_path / "t.parquet", "--output", tmp_path / "again")
    assert assignments(tmp_path / "again")["cluster"].equals(labels)


def test_no_structure_is_said_plainly_and_is_valid_sql(subflock, tmp_path):
    np.save(tmp_path / "t.npy", np.random.default_rng(0).normal(size=(2000, 5)))
    assert "No structure" in subflock("p3c", tmp_path / "t.npy", "--output", tmp_path / "out").out
    assert (
        description(tmp_path / "out")["clusters"],
        set(assignments(tmp_path / "out")["cluster"]),
    ) == ([], {-1})
    assert duckdb.sql(
        "SELECT " + subflock("show", tmp_path / "out", "--format", "sql").out
    ).fetchall() == [(-1,)]


def test_a_wide_table_with_gaps_keeps_its_rows(subflock, tmp_path):
    case = paper(0, 5000, clusters=3, dimensions=400, relevant=(4, 8))
    gaps = np.random.default_rng(0).random(case.rows.shape) < 0.01
    pd.DataFrame(np.where(gaps, np.nan, case.rows)).add_prefix("c").to_parquet(
        tmp_path / "t.parquet"
    )
    subflock("p3c", tmp_path / "t.parquet", "--output", tmp_path / "out")
    assert description(tmp_path / "out")["rows"]["used"] == 5000
    assert (
        case.e4sc(
            assignments(tmp_path / "out")["cluster"].to_numpy(), load(tmp_path / "out").subspaces
        )
        > 0.97
    )


def test_a_refusal_on_a_worker_is_one_clear_line(subflock, tmp_path):
    np.save(tmp_path / "t.npy", paper(0, 10_000, relevant=(30, 40)).rows)
    error = subflock(
        "p3c", tmp_path / "t.npy", "--variant", "mvb", "--output", tmp_path / "out", fails=True
    ).err
    assert error.strip().endswith("The default variant, adaptive, has no such limit")
    assert not (tmp_path / "out").exists()


def test_text_is_decoded_once_passes_are_few_and_scratch_files_go(tmp_path, monkeypatch):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    (scratch := tmp_path / "scratch").mkdir()
    read, decoded, passes, decode = ReadVectors(tmp_path / "t.csv"), [], [], DelimitedReader._decode
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(
        DelimitedReader,
        "_decode",
        lambda *call: decoded.append(len(call[1].starts) if call[2] else 0) or decode(*call),
    )
    monkeypatch.setattr(parts, "listeners", [passes.append])
    (model,) = run(lambda p: p | read | FitP3C())
    assert (len(model.ids), sum(decoded)) == (4, len(FRAME))
    assert sum(passes) == 2 * len(FRAME)  # The sample and tightening; the spare pass is idle.
    assert not list(scratch.iterdir())


def test_single_rows_give_the_estimators_model():
    rows = CASE.rows[:5000].astype(float)
    (model,) = run(lambda p: p | beam.Create(rows.tolist()) | FitP3C())
    assert model.clusters() == P3C(random_state=0).fit(rows).model_.clusters()


def test_the_public_combiners():
    rows = CASE.rows[:500, :2].astype(float)

    def build(pipeline):
        elements = pipeline | beam.Create([*rows[:100].tolist(), rows[100:]])
        weighted = elements | beam.Map(lambda part: (part, np.atleast_2d(part)[:, :1]))
        return (
            elements | beam.CombineGlobally(HistogramCombineFn([0, 0], [1, 1], 4)),
            elements | beam.CombineGlobally(SupportCombineFn([{0: (0, 0.5), 1: (0.2, 1)}])),
            elements | beam.CombineGlobally(MinMaxCombineFn()),
            weighted | beam.CombineGlobally(EMStatisticsCombineFn()),
        )

    (histograms,), (supports,), (bounds,), (moments,) = run(build)
    assert histograms.counts[0, 1].tolist() == np.histogram(rows[:, 1], 4, (0, 1))[0].tolist()
    assert supports.counts.tolist() == [((rows[:, 0] <= 0.5) & (rows[:, 1] >= 0.2)).sum()]
    assert (bounds.low[0].tolist(), bounds.high[0].tolist()) == (
        rows.min(axis=0).tolist(),
        rows.max(axis=0).tolist(),
    )
    np.testing.assert_allclose(
        moments.covariances()[0], np.cov(rows.T, aweights=rows[:, 0], ddof=0)
    )


def test_generate_and_evaluate_both_algorithms(subflock, tmp_path):
    subflock(
        "generate",
        "--kind",
        "subspace",
        "--rows",
        "2e4",
        "--noise",
        0.1,
        "--output",
        tmp_path / "t.csv",
    )
    subflock("p3c", tmp_path / "t.csv", "--output", tmp_path / "p3c")
    subflock("rphash", tmp_path / "t.csv", "--clusters", 5, "--output", tmp_path / "rphash")
    rules, centres = (
        strict_json(subflock("evaluate", tmp_path / name, "--format", "json").out)
        for name in ("p3c", "rphash")
    )
    assert min(rules[name] for name in ("E4SC", "F1", "RNIA", "CE", "ARI", "NMI")) > 0.95
    assert centres["E4SC"] < 0.3
    assert centres["WCSSE"] == pytest.approx(
        (assignments(tmp_path / "rphash")["score"] ** 2).sum(), rel=1e-2
    )
    assert (
        "no column 'kind'"
        in subflock("evaluate", tmp_path / "p3c", "--label_field", "kind", fails=True).err
    )


def test_evaluate_reads_open_subspace_truth(subflock, tmp_path, public_data):
    subflock("p3c", public_data / "opensubspace-N50.arff", "--output", tmp_path)
    scores = subflock(
        "evaluate", tmp_path, "--truth", public_data / "opensubspace-N50.true", "--format", "json"
    )
    assert strict_json(scores.out)["E4SC"] >= 0.85
