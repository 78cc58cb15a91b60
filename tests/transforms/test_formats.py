"""Files as people really save them give the clean file's rows, or a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.gcp.gcsfilesystem import GCSFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

from subflock import InputError
from subflock.io.columns.choice import ColumnChoice
from subflock.io.formats import lines
from subflock.io.formats.files import find_files
from subflock.io.input import Input
from subflock.transforms import Block, Reject
from subflock.transforms.read import _cut, _lots

VALUES = np.random.default_rng(0).integers(-9999, 9999, size=(60, 3)) / 4
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "größe"])
CSV = FRAME.to_csv(index=False)
BODY = CSV.partition("\n")[2]
LISTS = VALUES.tolist()


def read(path, parts=1, **options):
    """The layout, the rows in one block, and the rejects."""
    source = Input.open(path, ColumnChoice(**options))
    items = [item for lot in _lots(source, parts) for part in _cut(lot) for item in part]
    blocks = [item for item in items if isinstance(item, Block)]
    block = Block(
        np.concatenate([b.values for b in blocks]),
        rows=np.concatenate([b.rows for b in blocks]),
        ids=blocks[0].ids,
    )
    return source.layout, block, [item for item in items if isinstance(item, Reject)]


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def parquet(column, **options):
    return saved(
        lambda file: pq.write_table(pa.table({"v": column}), file, row_group_size=7, **options)
    )


def avro(fields, records, codec="null"):
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": name, "type": kind} for name, kind in fields.items()],
    }
    return saved(lambda file: fastavro.writer(file, schema, records, codec, sync_interval=100))


def with_text(form):
    return FRAME[[]].assign(v=[form(row) for row in VALUES]).to_csv(index=False)


DOUBLES = {"type": "array", "items": "double"}
CLEAN = {
    "csv": CSV,
    "no header": BODY,
    "no final newline": CSV.rstrip(),
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16 tabs": CSV.replace(",", "\t").encode("utf-16"),
    "cp1252": CSV.encode("cp1252"),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": FRAME.map("{:,.2f}".format).to_csv(index=False),
    "spaces": FRAME.to_string(index=False),
    "comma and space": CSV.replace(",", ", "),
    "comments and blank lines": "# it's made, by hand\n"
    + CSV.replace("\n", "\n\n# note\n", 9)
    + ",,\n",
    "title": "Sales report\n\n" + CSV,
    "padded title": "Sales report,,\n,,\n" + CSV,
    "savetxt": saved(lambda file: np.savetxt(file, VALUES, header="a b c")),
    "pandas index": FRAME.to_csv(),
    "pandas numbered header": pd.DataFrame(VALUES).to_csv(index=False),
    "quoted newlines": FRAME.assign(note='two\n"lines", 1,2').to_csv(index=False),
    "a stray quote": "a,b,c,note\n" + BODY.replace("\n", ',5" nail\n'),
    "ids that start like comments": "ref,a,b,c\n"
    + "".join(f"{'#' * (i % 2)}r{i},{line}\n" for i, line in enumerate(BODY.split())),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "arff": "% note\n@relation r\n@attribute 'a a' real\n@attribute b real\n@attribute c real\n@data\n"
    + BODY,
    "json text vectors": with_text(lambda row: json.dumps(row.tolist())),
    "postgres vectors": with_text(lambda row: "{" + ",".join(f"{x:.6E}" for x in row) + "}"),
    "numpy vectors": with_text(lambda row: np.array2string(row, max_line_width=20)),
    "json lines of columns": FRAME.to_json(orient="records", lines=True),
    "json lines of arrays": "".join(f"{row}\n" for row in LISTS),
    "json lines nested": "".join(
        json.dumps({"id": i, "price": i % 7, "p": {"v": row}}) + "\n" for i, row in enumerate(LISTS)
    ),
    "json array": FRAME.to_json(orient="records", indent=2),
    "json array of arrays": json.dumps(LISTS),
    "npy": saved(lambda file: np.save(file, VALUES)),
    "npy by column, big-endian": saved(
        lambda file: np.save(file, np.asfortranarray(VALUES.astype(">f4")))
    ),
    "parquet columns": saved(FRAME.assign(zip="02139").set_index(np.arange(60) ** 2).to_parquet),
    "parquet list": parquet(LISTS),
    "parquet large list": parquet(pa.array(LISTS, pa.large_list(pa.float32()))),
    "parquet fixed list": parquet(pa.array(LISTS, pa.list_(pa.float64(), 3))),
    "parquet from BigQuery": parquet([{"list": [{"element": x} for x in row]} for row in LISTS]),
    **{
        f"avro {codec}": avro({"v": DOUBLES}, [{"v": row} for row in LISTS], codec)
        for codec in ("null", "deflate", "snappy", "zstandard")
    },
    "avro with a map": avro(
        {"v": DOUBLES, "tags": {"type": "map", "values": "string"}},
        [{"v": row, "tags": {"k": "v"}} for row in LISTS],
    ),
    "avro logical types": avro(
        {
            "a": ["null", "double"],
            "b": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
            "c": "float",
            "seen": {"type": "long", "logicalType": "timestamp-millis"},
        },
        [{"a": a, "b": Decimal(b), "c": c, "seen": datetime.now(UTC)} for a, b, c in LISTS],
    ),
}


def write(folder, content, name="data"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("parts", [1, 5])
@pytest.mark.parametrize("content", CLEAN.values(), ids=CLEAN)
def test_gives_the_clean_rows_for_any_split(tmp_path, monkeypatch, content, parts):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 64 * 97 if parts > 1 else 131)
    _, block, rejects = read(write(tmp_path, content), parts=parts)
    assert not rejects
    assert block.values.tolist() == LISTS
    assert block.rows.tolist() == list(range(60))


@pytest.mark.parametrize(
    "name", ["csv", "json lines of arrays", "npy", "parquet list", "avro deflate"]
)
def test_one_file_is_cut_for_many_workers(tmp_path, monkeypatch, name):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 64 * 97)
    (lot,) = _lots(Input.open(write(tmp_path, CLEAN[name]), ColumnChoice()), 4)
    assert len(list(_cut(lot))) == 4


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (CSV + "1,2\n", "2 fields where 3"),
        (CSV + "1,oops,3\n", "b is 'oops', not a number"),
        (
            "name,a,b,c\n" + "".join(f"n,{line}\n" for line in BODY.split()) + "Total,1,2,3\n",
            "a total",
        ),
        (CLEAN["json lines of arrays"] + "[1, 2\n", "not valid JSON"),
        (CLEAN["json lines of arrays"] + '[1, "x", 3]\n', "not a number"),
        (CLEAN["json lines of arrays"] + "[" * 100_000 + "]" * 100_000, "JSON"),
        (CLEAN["numpy vectors"] + "[0. ... 9.]\n", "shortened"),
        (parquet([*LISTS, [1.0]]), "1 values where 3"),
        (parquet([*LISTS, None]), "missing"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_bad_row_is_rejected_with_its_place_and_reason(tmp_path, content, reason):
    _, block, (reject,) = read(write(tmp_path, content))
    assert block.values.tolist() == LISTS
    assert (reject.file, reject.row) == (str(tmp_path / "data"), 60)
    assert reason in reject.reason


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (CLEAN["parquet list"][:-40], "cut short"),
        (CLEAN["avro null"][:-40], "cut short"),
        (CLEAN["npy"][:-40], "cut short"),
        (CLEAN["gzip"][:-40], "cut short"),
        (saved(lambda file: np.save(file, np.array([[{}]]))), "never loaded"),
        (with_text(lambda row: "[0. ... 9.]"), "shortened"),
        ("name,city\nAda,London\nAlan,Leeds\n", "no column holds numbers"),
        (saved(lambda file: np.save(file, np.zeros((1, 100_001), np.int8))), "limit is 100,000"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_bad_file_is_an_error_that_names_file_and_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(write(tmp_path, content))
    assert str(tmp_path / "data") in str(error.value)


@pytest.mark.parametrize(
    "name",
    [
        "quoted newlines",
        "spaces",
        "gzip",
        "json lines nested",
        "json array",
        "npy",
        "parquet list",
        "avro deflate",
        "avro null",
    ],
)
@settings(max_examples=40)
@given(st.floats(0, 1, exclude_max=True), st.binary(max_size=4), st.booleans())
def test_damage_gives_rows_or_a_clear_error(tmp_path, name, where, junk, cut):
    content = CLEAN[name].encode() if isinstance(CLEAN[name], str) else CLEAN[name]
    at = int(where * len(content))
    try:
        _, block, _ = read(
            write(tmp_path, content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
        )
    except InputError as error:
        assert str(tmp_path) in str(error)
    else:
        assert len(set(block.rows)) == len(block)


def test_whole_numbers_then_decimals(tmp_path):
    _, block, rejects = read(write(tmp_path, "a,b\n" + "1,7\n3,2\n" * 50_000 + "0.5,1e-3\n"))
    assert (block.values[-1].tolist(), rejects) == ([0.5, 0.001], [])


def test_keys_counters_times_and_text_stay_out(tmp_path):
    extras = {
        "id": np.arange(60) * 7 % 61,
        "n": np.arange(60),
        "name": "x",
        "label": 1,
        "created_at": 1.7e9,
        "day": "2026-01-01",
    }
    layout, block, _ = read(
        write(tmp_path, FRAME.assign(**extras, response_time=VALUES[:, 0]).to_csv())
    )
    assert layout.columns == (*FRAME, "response_time")
    assert set(layout.left_out) == {*extras, "Unnamed: 0"}
    assert block.ids.to_pylist() == extras["id"].tolist()


def test_columns_can_be_chosen_and_a_typo_gets_a_suggestion(tmp_path):
    path = write(tmp_path, CSV)
    assert read(path, columns=["g*", "a"])[0].columns == ("größe", "a")
    assert read(path, exclude=["a"])[0].columns == ("b", "größe")
    with pytest.raises(InputError, match="did you mean 'größe'"):
        read(path, columns=["große"])


def test_shards_are_matched_by_name_and_a_missing_column_is_named(tmp_path):
    folder = tmp_path / "shards [1]"
    folder.mkdir()
    write(folder, "", "_SUCCESS")
    FRAME[:30].to_csv(folder / "0.csv", index=False)
    FRAME[30:][["b", "größe", "a"]].to_parquet(folder / "1.parquet")
    assert read(folder)[1].values.tolist() == LISTS
    FRAME[["a", "größe"]].to_csv(folder / "2.csv", index=False)
    with pytest.raises(InputError, match=r"2\.csv: the column 'b' is missing"):
        read(folder)


def test_a_glob_that_matches_nothing(tmp_path):
    with pytest.raises(InputError, match="no file matches"):
        read(tmp_path / "*.csv")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("alon-colon.csv", (62, 2000)),
        ("elki-subspace-simple.csv", (600, 3)),
        ("elki-subspace-overlapping-3-4d.ascii", (850, 4)),
        ("nslkdd-test.txt.gz", (22544, 39)),
        ("opensubspace-D50.arff", (1596, 50)),
        ("product-embeddings.json", (101, 1536)),
        ("siftsmall_query.fvecs", (100, 128)),
        ("weather-snappy.avro", (5, 1)),
        ("weather-zstd.avro", (5, 1)),
        ("winequality-red.csv", (1599, 12)),
    ],
)
def test_public_files(public_data, name, shape):
    _, block, rejects = read(public_data / name)
    assert (block.values.shape, rejects) == (shape, [])


def test_pandas_csv_of_numpy_vectors_which_span_lines(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(30, 384)).round(4)
    text = pd.DataFrame({"text": "a b\nc d", "embedding": list(vectors)}).to_csv()
    assert np.array_equal(read(write(tmp_path, text))[1].values, vectors)


def test_pandas_numbered_header_with_one_column_named_and_one_dropped(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((20, 8)).round(3)).drop(columns=2)
    _, block, _ = read(write(tmp_path, frame.assign(label="a").to_csv(index=False)))
    assert np.array_equal(block.values, frame)


@pytest.mark.parametrize("parts", [1, 3, 16])
@pytest.mark.parametrize("seed", range(5))
def test_files_of_any_sizes_make_no_more_parts_than_were_asked_for(tmp_path, parts, seed):
    for index, rows in enumerate(np.random.default_rng(seed).lognormal(4, 2, 30).astype(int) + 1):
        np.save(tmp_path / f"{index}.npy", np.ones((rows, 2)))
    source = Input.open(tmp_path, ColumnChoice())
    cut = [part for lot in _lots(source, parts) for part in _cut(lot)]
    assert parts / 2 <= len(cut) == len({part.index for part in cut}) <= parts
    assert {path for part in cut for path, _ in part.spans} == set(source.paths)


@pytest.mark.parametrize("source", ["table", "table/", "table/*", "table/**/*.csv"])
def test_a_folder_in_object_storage_is_read_with_its_subfolders(monkeypatch, source):
    names = ["table/a.csv", "table/deep/b.csv", "table/", "table/_SUCCESS", "table-2/c.csv"]
    monkeypatch.setattr(
        GCSFileSystem,
        "_list",
        lambda _, prefix: [
            FileMetadata(f"gs://b/{name}", 9)
            for name in names
            if f"gs://b/{name}".startswith(prefix)
        ],
    )
    assert [file.path for file in find_files(f"gs://b/{source}")] == [
        f"gs://b/{name}" for name in names[:2]
    ]
