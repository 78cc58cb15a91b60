"""Numbers and vectors as other tools write them are read, or refused by the column's name."""

import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subflock import InputError
from subflock.io.columns.numbers import numbers
from tests.transforms.test_formats import read

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(60, 12)).astype("f4").round(3)
TOKENS = RNG.integers(5, 400, 60)


def parquet(tmp_path, column):
    pq.write_table(pa.table({"tokens": TOKENS, "v": column}), path := tmp_path / "in.parquet")
    return path


def lines(tmp_path, records):
    (path := tmp_path / "in.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return path


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.50", 1234.5),
        ("1.234,50 €", 1234.5),
        ("1\u202f234\u202f567,5", 1234567.5),
        ("CHF 1'234.50", 1234.5),
        ("12,34,567", 1234567),
        ("($1,234.00)", -1234),
        ("R$ -7,25", -7.25),
        ("7.25-", -7.25),
        ("\u22127.25", -7.25),
        ("12,5 %", 0.125),
        ("(3%)", -0.03),
        (" $ -   ", 0),
        ("1,5E-03", 0.0015),
        ("np.float64(0.25)", 0.25),
        *((gap, np.nan) for gap in ("#DIV/0!", "#NAME?", "#WERT!", "#NV", "Err:502", "####")),
    ],
)
def test_a_spreadsheets_number_is_read(text, value):
    values, faults = numbers(pa.array([text]))
    assert faults == {}
    np.testing.assert_allclose(values, [value])


@pytest.mark.parametrize("text", ["1.2.3", "12,34,5", "1_000x", "10.0.0.1", "#12", "5 5", "1-2"])
def test_other_digits_are_no_number(text):
    assert list(numbers(pa.array([text]))[1]) == [0]


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", "812 1.512 40.020", [812, 1512, 40020]),
        (";", "1,512 40,020", [1.512, 40.02]),
        (";", "1.512 0.020", [1.512, 0.02]),
        ("\t", "812 1,512 40,020", [812, 1512, 40020]),
        ("\t", "812 1.512 40.02", [812, 1.512, 40.02]),
        (";", "1.512 40.020", None),
        ("\t", "1,512 40,020", None),
        ("\t", "812 1.512 40.020", None),
    ],
)
def test_a_mark_before_three_digits_is_proven_or_asked_about(tmp_path, delimiter, cells, expected):
    rows = [f"{name}{delimiter}{cell}\n" for name, cell in zip("abc", cells.split(), strict=False)]
    (path := tmp_path / "in.csv").write_text(f"shop{delimiter}sales\n" + "".join(rows) * 3)
    if expected:
        assert read(path)[1].values[:, 0].tolist() == expected * 3
        return
    with pytest.raises(InputError, match=r"'sales'.*thousands.*--decimal_mark"):
        read(path)
    last = {read(path, decimal_mark=mark)[1].values[-1, 0] for mark in ("point", "comma")}
    assert last == {40.02, 40020}


@pytest.mark.parametrize(
    "cell", [lambda v: f"{v:.1f} kg", lambda v: f"{v:.0f}ms", lambda v: v if v > 600 else "low"]
)
def test_numbers_that_cannot_be_read_stop_the_job(tmp_path, cell):
    values = RNG.uniform(0, 1000, 200)
    pd.DataFrame({"a": values, "dose": map(cell, values)}).to_csv(path := tmp_path / "t.csv")
    with pytest.raises(InputError, match="'dose' holds numbers in a form"):
        read(path)
    assert read(path, exclude=["dose"])[0].columns == ("a",)


def test_other_text_with_digits_is_left_out(tmp_path):
    forms = [
        "({0}) 555-0100",
        "10.0.{0}.1",
        "{0} Main St",
        "{0}A",
        "({0} bed)",
        "E{0}.9",
        "36 months",
    ]
    texts = {f"t{i}": [form.format(n) for n in TOKENS] for i, form in enumerate(forms)}
    pd.DataFrame({"tokens": TOKENS} | texts).to_csv(path := tmp_path / "t.csv", index=False)
    assert read(path)[0].left_out == dict.fromkeys(texts, "text")


@pytest.mark.parametrize("note", ["\x1b[2J\x01", "<meta charset=windows-1252>"])
def test_utf_8_is_utf_8_whatever_else_it_holds(tmp_path, note):
    (path := tmp_path / "t.csv").write_text("id,note,a\n" + f"Acme™,{note},1.5\n" * 20)
    assert read(path)[1].ids[0].as_py() == "Acme™"


def test_decimals_stored_as_text_are_numbers_and_codes_are_not(tmp_path):
    prices, codes = RNG.uniform(0, 99, 50).round(2), RNG.integers(10000, 99999, 50)
    pd.DataFrame({"price": prices, "zip": codes}).astype(str).to_parquet(path := tmp_path / "t")
    layout, block, _ = read(path)
    assert (layout.left_out, block.values[:, 0].tolist()) == ({"zip": "text"}, prices.tolist())


SPARK = pa.struct(
    {
        "type": "int8",
        "size": "int32",
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def spark(row, sparse=True):
    if not sparse:
        return {"type": 1, "values": row.tolist()}
    (places,) = np.nonzero(row)
    return {"type": 0, "size": len(row), "indices": places.tolist(), "values": row[places].tolist()}


FORMS = {
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray,
    "base64": lambda rows: [base64.b64encode(row.tobytes()).decode() for row in rows],
    "bytes": lambda rows: [row.tobytes() for row in rows],
    "one item": lambda rows: rows[:, None].tolist(),
    "one record": lambda rows: [[{"index": 0, "embedding": row}] for row in rows.tolist()],
    "repr": lambda rows: list(map(repr, rows)),
    "scalars": lambda rows: [str(list(row)) for row in rows],
    "torch": lambda rows: [f"tensor([{row}], device='cuda:0')" for row in rows.tolist()],
    "unbracketed": lambda rows: [" ".join(map(str, row)) for row in rows],
    "spark": lambda rows: pa.array([spark(row, i % 3) for i, row in enumerate(rows)], SPARK),
    "spark's text": lambda rows: [
        "({size},{indices},{values})".format(**spark(row)) if i % 3 else str(row.tolist())
        for i, row in enumerate(rows)
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_vector_is_found_in_any_form(tmp_path, form):
    rows = np.where(abs(VECTORS) < 0.5, 0, VECTORS)
    paths = [parquet(tmp_path, column := FORMS[form](rows))]
    if form not in ("tensor", "bytes"):
        plain = column.to_pylist() if form == "spark" else column
        paths.append(lines(tmp_path, [{"tokens": 3 * i % 7, "v": v} for i, v in enumerate(plain)]))
    for path in paths:
        _, block, rejects = read(path)
        assert rejects == []
        np.testing.assert_allclose(block.values, rows, rtol=1e-6)


def test_wide_sparse_vectors_stay_sparse_through_the_commands(subflock, tmp_path):
    labels, records = RNG.integers(3, size=600), []
    for label in labels:
        words = np.unique(50_000 * label + RNG.integers(20, size=10))
        records.append(
            {"type": 0, "size": 1 << 17, "indices": words, "values": np.ones(len(words))}
        )
    pq.write_table(pa.table({"label": labels, "v": pa.array(records, SPARK)}), tmp_path / "in")
    subflock("rphash", tmp_path / "in", "--clusters=3", "--output", tmp_path / "out")
    assert json.loads(subflock("evaluate", tmp_path / "out", "--format=json").out)["ARI"] == 1
    assert "too wide to draw" in Path(subflock("report", tmp_path / "out").out.strip()).read_text()


def test_a_sparse_vector_that_does_not_fit_its_size_is_rejected(tmp_path):
    records = [spark(row) for row in VECTORS]
    records[4]["indices"][-1], records[9]["indices"] = 12, [0]
    _, block, rejects = read(parquet(tmp_path, pa.array(records, SPARK)), vector_field="v")
    assert [reject.row for reject in rejects] == [4, 9]
    np.testing.assert_allclose(block.values, np.delete(VECTORS, [4, 9], axis=0))


@pytest.mark.parametrize("field", [None, "v"])
@pytest.mark.parametrize(
    ("pack", "name"),
    [
        (lambda row: row.astype("<f2"), "float16"),
        (lambda row: (row.astype("<f4").view("<u4") >> 16).astype("<u2"), "bfloat16"),
        (lambda row: row, "float64"),
        (lambda row: (row * 9).round(), "float64"),
    ],
)
def test_bytes_of_another_float_type_are_refused_by_name(tmp_path, pack, name, field):
    column = [pack(row).tobytes() for row in RNG.normal(size=(60, 32))]
    with pytest.raises(InputError, match=f"'v' look like .*{name}"):
        read(parquet(tmp_path, column), vector_field=field)


@pytest.mark.parametrize("spell", [bytes, bytes.hex, lambda data: base64.b64encode(data).decode()])
def test_hashes_are_no_vectors(tmp_path, spell):
    column = [spell(RNG.bytes(32)) for _ in range(60)]
    assert read(parquet(tmp_path, column))[0].columns == ("tokens",)


@pytest.mark.parametrize(
    "column",
    [
        VECTORS.reshape(60, 3, 4).tolist(),
        [{"indices": [1, 5], "values": [0.5, 2.0]}] * 60,
        ["{1:0.5,3:2}/5"] * 60,
    ],
)
def test_vectors_that_cannot_be_read_stop_the_job(tmp_path, column):
    with pytest.raises(InputError, match=r"\bv\b"):
        read(parquet(tmp_path, column))


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_a_json_document_is_not_taken_for_a_row(tmp_path, orient, indent):
    pd.DataFrame(VECTORS).add_prefix("f").to_json(tmp_path / "t.json", orient=orient, indent=indent)
    with pytest.raises(InputError, match="one JSON document"):
        read(tmp_path / "t.json")


STYLES = {
    "plain": "{:.2f}".format,
    "grouped": "{:,.2f}".format,
    "accounting": lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f} ",
    "per cent": lambda v: f"{100 * v:.0f}%",
    "scientific": "{:.8E}".format,
    "minus": lambda v: f"{v:.2f}".replace("-", "\u2212"),
}


@settings(max_examples=80)
@given(
    seed=st.integers(0, 2**32),
    styles=st.lists(st.sampled_from(list(STYLES)), min_size=4, max_size=4),
    swaps_marks=st.booleans(),
    gap=st.sampled_from(["", "NA", "#DIV/0!"]),
    order=st.sampled_from(["gaps first", "gaps last", "shuffled"]),
    form=st.sampled_from([",", ";", "\t", "jsonl", "parquet", "hive"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_one_table_in_any_form_and_order_is_one_matrix(
    tmp_path_factory, seed, styles, swaps_marks, gap, order, form, encoding
):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("table") / "in"
    matrix = (rng.normal(size=(1500, 4)) * [1, 50, 3000, 1e5]).round(2)
    matrix[:1100, 1], matrix[:1100, 0] = np.nan, 0
    frame = pd.DataFrame(matrix, columns=list("abcd"))
    frame["CUSTOMERID"], frame["brand"] = range(1500), rng.choice(["Acme™", "Bolt"], 1500)
    frame = {"gaps first": frame, "gaps last": frame[::-1]}.get(
        order, frame.sample(frac=1, random_state=rng)
    )
    if form == "jsonl":
        records = [
            {k: v for k, v in row.items() if pd.notna(v)} for row in frame.to_dict("records")
        ]
        path = lines(path.parent, records)
    elif form in ("parquet", "hive"):
        frame.to_parquet(path, index=False, partition_cols=["brand"] if form == "hive" else None)
    else:
        marks = str.maketrans(".,", ",.") if swaps_marks else {}
        for name, style in zip("abcd", styles, strict=True):
            frame[name] = [
                gap if np.isnan(v) else STYLES[style](v).translate(marks) for v in frame[name]
            ]
        frame.to_csv(path, sep=form, index=False, encoding=encoding)
    layout, block, rejects = read(path)
    assert (sorted(layout.columns), layout.gap_policy, rejects) == (list("abcd"), "keep", [])
    found = block.values[:, np.argsort(layout.columns)]
    np.testing.assert_allclose(
        found[np.lexsort(found.T[[0, 2, 3]])], matrix[np.lexsort(matrix.T[[0, 2, 3]])]
    )
