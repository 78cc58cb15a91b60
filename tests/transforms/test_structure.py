"""Encodings, quotes, headers and table folders are read rightly, or refused with the cause."""

import csv
import io
import random

import numpy as np
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.gcp.gcsfilesystem import GCSFileSystem

from subflock import InputError
from subflock.io.formats import lines
from subflock.io.formats.base import SAMPLE_ROWS, Span, Wanted
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import find_files

VALUES = [[f"{x:.3f}" for x in row] for row in np.random.default_rng(0).normal(size=(300, 3))]
TOKENS = [
    *"\"#,;|'[]{}()\\%-.:",
    *[
        '""',
        '"a',
        'a"',
        '"a"',
        "''",
        "'s",
        "#tag",
        "1",
        "1,000",
        "3:4",
        "nan",
        "a\xa0b",
        "\xa0",
        "\x85",
    ],
]
STRAYS = [
    '"',
    '"open',
    'shut"',
    '12" wide',
    '"so" it is',
    "'tis",
    "dogs'",
    'a ""b',
    "C:\\",
    "[",
    "]",
]


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The names, rows and rejects of a text, which must be the same however it is cut."""

    def read(content):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        reader = open_reader(str(path))
        names = reader.sample().table.column_names
        results = []
        for size, pieces, wanted in [
            (1 << 20, 1, None),
            (64 * 50, 7, Wanted([], names)),
            (211, 1, Wanted([], names)),
        ]:
            monkeypatch.setattr(lines, "CHUNK_BYTES", size)
            chunks = (
                [task() for span in reader.cut(pieces) for task in reader.tasks(span, wanted)]
                if pieces > 1
                else [task() for task in reader.tasks(Span(), wanted)]
            )
            rows = [
                [cell or "" for cell in row.values()]
                for chunk in chunks
                for row in chunk.table.to_pylist()
            ]
            rejects = [reject for chunk in chunks for reject in chunk.rejects]
            places = [
                *(row for chunk in chunks for row in chunk.rows),
                *(bad.row for bad in rejects),
            ]
            assert sorted(places) == list(range(len(places)))
            results.append((names, rows, rejects))
        assert results[0] == results[1] == results[2]
        return results[0]

    return read


def joined(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def with_text(texts, column=0):
    return [[*row[:column], text, *row[column:]] for text, row in zip(texts, VALUES, strict=True)]


@pytest.mark.parametrize("letter", ["™", "\u2212", "é", "€"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_one_letter_beyond_ascii_survives(read, letter, encoding):
    letter = letter.encode(encoding, "replace").decode(encoding)
    rows = with_text(["Blue Widget"] * 299 + [f"Widget{letter}"])
    assert read(joined([["name", *"abc"], *rows]).encode(encoding)) == (["name", *"abc"], rows, [])


def test_another_encoding_after_the_head_stops_the_job(read, monkeypatch):
    monkeypatch.setattr(lines, "_HEAD_BYTES", 1000)
    text = joined(with_text(["Miller"] * 299 + ["Müller"]))
    assert read(text)[1][-1][0] == "Müller"
    with pytest.raises(InputError, match=r"encoding.*M\\xfcller"):
        read(text.encode("cp1252"))


@pytest.mark.parametrize("word", ["Müller", "città", "Łódź", "Москва", "5 €", "東", "🙂"])
@pytest.mark.parametrize(
    ("places", "head"), [((0, 299), 1000), ((0, 299), 1 << 20), ((299, 0), 1 << 20)]
)
def test_utf_8_among_windows_1252_stops_the_job(read, monkeypatch, word, places, head):
    monkeypatch.setattr(lines, "_HEAD_BYTES", head)
    texts = ["Miller"] * 300
    texts[places[0]], texts[places[1]] = "Café", word.encode().decode("latin-1")
    with pytest.raises(InputError, match=r"encoding.*in another"):
        read(joined(with_text(texts)).encode("latin-1"))


def test_utf_8_is_noticed_where_a_read_cuts_it(tmp_path):
    (path := tmp_path / "data").write_bytes("Café,1\n".encode("cp1252") + "5 €,2\n".encode())
    for size in range(2, 14):
        with pytest.raises(InputError, match="encoding"):
            list(lines.Text.of(str(path)).pieces(0, None, size))


def test_windows_1252_may_look_like_utf_8(read):
    rows = with_text(["„Gruß“", "NESCAFÉ®", "«\xa0café\xa0»"] * 100)
    assert read(joined(rows).encode("cp1252"))[1] == rows


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("column", [0, 1, 3])
@pytest.mark.parametrize("places", [(0, 1), (0, 299), (100, 101), (100, 280), (298, 299)])
@pytest.mark.parametrize("later", ['a 12" screen', 'twelve 12"', '"again', "nothing"])
def test_stray_quotes_swallow_no_rows(read, delimiter, column, places, later):
    texts = ["plain words"] * 300
    texts[places[0]], texts[places[1]] = '"an opening', later
    rows = with_text(texts, column)
    assert read(joined(rows, delimiter))[1:] == (rows, [])


@pytest.mark.parametrize("seed", range(40))
def test_unquoted_text_with_any_marks_reads_whole(read, seed):
    rng = random.Random(seed)
    delimiter, share = rng.choice(",\t\t"), rng.choice([0.02, 0.2, 1])
    marks = STRAYS + ["a, b, c", "x;y", "1,5", "a|b"] * (delimiter == "\t")
    texts = [rng.choice(marks) if rng.random() < share else "some plain words" for _ in VALUES]
    header, *rows = [list("abcd"), *with_text(texts, rng.randrange(4))]
    assert read(joined([header, *rows], delimiter, rng.choice(["\n", "\r\n"]))) == (
        header,
        rows,
        [],
    )


@pytest.mark.parametrize("seed", range(40))
def test_what_a_csv_writer_quotes_is_read_back(read, seed):
    rng = random.Random(seed)
    delimiter = rng.choice(",\t;")
    parts = ["word", "two words", "\n", "\n\n", '"', delimiter, "#", "[", "it's"]
    texts = ["x" + "".join(rng.choices(parts, k=rng.randrange(9))) for _ in VALUES]
    rows, out = with_text(texts, rng.randrange(4)), io.StringIO()
    csv.writer(out, delimiter=delimiter, quoting=rng.choice([0, 1])).writerows(["abcd", *rows])
    assert read(out.getvalue()) == (list("abcd"), rows, [])


@pytest.mark.parametrize("counts", ["", "300 3\n"])
@pytest.mark.parametrize("first", TOKENS)
def test_word_vectors_with_any_token_read_whole(read, counts, first):
    rng = random.Random(first)
    words = [rng.choice(TOKENS) if row % 2 else f"w{row}" for row in range(299)]
    rows = with_text([first, *words])
    assert read(counts + joined(rows, " ", " \n" if counts else "\n")) == (
        ["id", "x0", "x1", "x2"],
        rows,
        [],
    )


def test_numbered_nodes_are_ids(read):
    rows = with_text(map(str, range(300)))
    assert read("300 3\n" + joined(rows, " ")) == (["id", "x0", "x1", "x2"], rows, [])


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        ('"a" "b" "c"', '"{}" {} {} {}', ["Unnamed: 0", *"abc"]),
        ("s1\ts2\ts3", "gene{}\t{}\t{}\t{}", ["Unnamed: 0", "s1", "s2", "s3"]),
        ("    a b c", "{} {} {} {}", ["Unnamed: 0", *"abc"]),
        ("id,a,b,c", "{},{},{},{},", ["id", *"abc", "Unnamed: 4"]),
        ("id,a", "{},{},", ["id", "a", "Unnamed: 2"]),
        ("id,a,b,c,", "{},{},{},{}", ["id", *"abc"]),
    ],
)
def test_a_header_of_another_width_is_placed_where_the_rows_prove_it(read, header, row, names):
    found, rows, rejects = read(
        joined([[header], *([row.format(i, *v)] for i, v in enumerate(VALUES))])
    )
    assert (found, [cells[1] for cells in rows], rejects) == (names, [v[0] for v in VALUES], [])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,a,b,c", "{},{},{},{},0"),
        ("name,a,b", "n{},{},{},{}"),
        ('"id","a","b"', '"n{}",{},{},{}'),
        ("f1,f2", "{1},{2},{3}"),
        ("a b c", "{} {} {} {}"),
        ("id,a,b,c", "{},{},{},{},0,1"),
        ("id,a,b,c,d", "{},{},{},{}"),
    ],
)
def test_any_other_header_of_another_width_is_refused(read, header, row):
    with pytest.raises(InputError, match="header"):
        read(joined([[header], *([row.format(i, *v)] for i, v in enumerate(VALUES))]))


@pytest.mark.parametrize(
    ("line", "cell"),
    [('"a,b",1,2,3', "a,b"), ("'a,b',1,2,3", None), (r'"a\",b",1,2,3', None), ("a;1;2;3", None)],
)
def test_a_row_in_another_dialect_is_right_or_rejected(read, line, cell):
    rows = with_text(["plain"] * 300)
    _, found, rejects = read(joined([*rows, [line], *rows]))
    assert found == [*rows, *[[cell, *"123"]] * bool(cell), *rows]
    assert [bad.row for bad in rejects] == [300] * (not cell)


def test_a_backslash_escapes_only_a_quote_or_itself(read):
    found = read(joined(with_text([r'"say \"a, b\""'] * 299 + [r"C:\new"])))[1]
    assert found == with_text(['say "a, b"'] * 299 + [r"C:\new"])


@pytest.mark.parametrize(
    "text",
    [
        "1 1:0.5 3:-2e-3\n-1 2:1\n",
        "3 qid:1 1:1 2:0.2 # doc\n",
        "# made by\n0 \n1,2 4:1\r\n",
        " 1:2 7:1\n",
    ],
)
def test_libsvm_is_refused_by_name(read, text):
    with pytest.raises(InputError, match="LIBSVM"):
        read(text * 20)


LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-9c12.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("table", LOGS)
def test_a_table_folder_is_refused_by_name(tmp_path, monkeypatch, table, remote):
    names = [f"lake/t/{LOGS[table]}", "lake/t/data/day=1/a.parquet", "lake/plain/a.parquet"]
    root = "gs://b" if remote else tmp_path
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    monkeypatch.setattr(
        GCSFileSystem,
        "_list",
        lambda _, prefix: [
            FileMetadata(path, 9) for name in names if (path := f"gs://b/{name}").startswith(prefix)
        ],
    )
    for source in ["lake/t", "lake", "lake/t/data/day=1", "lake/t/d*", "lake/**/*.parquet"]:
        with pytest.raises(InputError, match=f"lake/t is an? {table}.*export"):
            find_files(f"{root}/{source}")
    for source in [names[1], "lake/plain"]:
        assert len(find_files(f"{root}/{source}")) == 1


@pytest.mark.parametrize("row", ["{0},1.5\n", '{{"a": {0}}}\n'])
def test_with_nothing_wanted_every_row_comes_and_the_sample_first(tmp_path, monkeypatch, row):
    monkeypatch.setattr(lines, "_HEAD_BYTES", 20_000)
    (tmp_path / "data").write_text("".join(map(row.format, range(5, 9005))))
    chunks = [task() for task in open_reader(str(tmp_path / "data")).tasks(Span(), None)]
    assert len(chunks[0].table) == SAMPLE_ROWS
    assert [int(x) for chunk in chunks for x in chunk.table[0].to_pylist()] == list(range(5, 9005))


@pytest.mark.parametrize(("cell", "parsed"), [("1,5", 1.5), ("1.512", "1.512")])
def test_beside_decimal_commas_a_point_is_left_to_the_text_path(tmp_path, cell, parsed):
    (tmp_path / "data").write_text("a;b\n" + "7;2\n" * 20 + f"{cell};3\n")
    (task,) = open_reader(str(tmp_path / "data")).tasks(Span(), Wanted(["a"], [], True))
    assert (task().table["a"][-1].as_py(), task().delimiter) == (parsed, ";")


@pytest.mark.parametrize(("header", "delimiter"), [([], "\t"), ([["w", *"abc"]], " ")])
@pytest.mark.parametrize("token", ["{", "#", '"'])
def test_a_token_is_no_syntax_in_other_tables_either(read, header, delimiter, token):
    rows = (
        with_text([token, "word", "other"] * 100)
        if token != "#"
        else with_text(["word", token] * 150)
    )
    assert read(joined(header + rows, delimiter))[1:] == (rows, [])
