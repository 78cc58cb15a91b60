"""Finds how a delimited file is written, and where among its titles and comments the table is."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile

import numpy as np
import pyarrow as pa

from subflock.io.columns.kinds import Kind, kind_of
from subflock.io.formats.base import SAMPLE_ROWS
from subflock.io.formats.lines import Lines, Syntax, split_records
from subflock.io.formats.scanning import NONE
from subflock.models.block import check_width, default_names
from subflock.models.errors import InputError

_DELIMITERS = [",", ";", "\t", "|", " "]
_NO_DELIMITER = "\x1f"  # ASCII's own separator of fields, which prose does not have.
_LINES_LOOKED_AT = 60
_QUOTED = re.compile(r'(?<![^,;|\t\n])"(?:[^"]++|"")*+"(?![^,;|\t\r\n])')
_SINGLE_QUOTED = re.compile(r"(?<![^,;|\t\n ])'[^'\n]++'(?![^,;|\t\n ])")
_SNIFFED_CHARACTERS = 20_000
NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_FIGURE = re.compile(r"[-+.,\d]+([eE][-+]?\d+)?")  # With either decimal mark.
_WORD_VECTOR = re.compile(rf"([^ \t]++)((?: {NUMBER}){{2,}}+)\s*")
# What a table has in front more often than a vocabulary: a number, a date, quoted text, other fields.
_NOT_A_WORD = re.compile(rf'[-+.]*\d.*|".+"|.+[,;|]\W?{NUMBER}|(?i:nan?)')


@dataclass(frozen=True)
class Dialect:
    """A space as the delimiter stands for any run of spaces and tabs."""

    delimiter: str
    quote: str = '"'
    escape: str = ""
    comment: str = "#"
    names: tuple[str, ...] = ()
    data_start: int = 0

    @property
    def syntax(self) -> Syntax:
        marks = (self.delimiter, self.quote, self.escape, self.comment)
        syntax = Syntax(*(ord(mark) if mark else NONE for mark in marks))
        return syntax._replace(fields=len(self.names) or NONE)

    def records(self, data: bytes) -> tuple[Lines, list[list[str]]]:
        """The first records, and the cells of each."""
        lines = split_records(data + b"\n", self.syntax, _LINES_LOOKED_AT)[0]
        text = lines.as_csv(np.arange(len(lines.starts)), self.syntax).decode()
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=self.delimiter)
        return lines, [[cell.strip() for cell in cells] for cells in rows if cells]


@lru_cache(maxsize=1)  # A job opens its first file several times.
def find_dialect(head: str) -> Dialect:
    csv.field_size_limit(1 << 30)
    if re.match(r"(\s*%.*\n)*\s*@relation\b", head, re.IGNORECASE):
        return _arff_dialect(head)
    return word_vector_dialect(head) or _with_header(_sniff(head), head.encode())


def word_vector_dialect(head: str) -> Dialect | None:
    """GloVe, word2vec and fastText write any token as it is, so nothing quotes or comments."""
    counts = re.match(r"\d+ (\d+) *\r?\n", head)
    start = counts.end() if counts else 0
    lines = head[start:].split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    first = _WORD_VECTOR.fullmatch(lines[0])
    if not first or _numbers_its_columns(lines[0].split()):
        return None
    width = first[2].count(" ")
    tokens = [line.partition(" ")[0] for line in lines if line.rstrip().count(" ") == width]
    words = [token for token in tokens if token and not _NOT_A_WORD.fullmatch(token)]
    # After the line of counts, tokens may all be numbers, as those of a graph's nodes are.
    if int(counts[1]) != width if counts else 2 * len(words) <= sum(map(bool, lines)):
        return None
    check_width(width)
    return Dialect(" ", "", "", "", ("id", *default_names(width)), start)


def _with_header(dialect: Dialect, head: bytes) -> Dialect:
    lines, records = dialect.records(head)
    if not records:
        raise InputError("the file has no rows")
    ragged = dialect.delimiter == " "
    width = _table_width(records, ragged=ragged)
    check_width(width)
    if not ragged:  # The width tells more of the stray quotes from real ones.
        lines, records = replace(dialect, names=default_names(width)).records(head)
    first = _first_record(records, width, ragged=ragged)
    body = [cells for cells in records[first + 1 :] if len(cells) >= width] or [records[first]]
    if _is_header(records[first], body):
        return replace(dialect, names=_distinct(records[first]), data_start=int(lines.stops[first]))
    names = (
        _commented_header(lines, first, dialect, width)
        or _uneven_header(lines, records, first, dialect, width)
        or default_names(width)
    )
    return replace(dialect, names=names, data_start=int(lines.starts[first]))


def _sniff(head: str) -> Dialect:
    import clevercsv  # Slow to load.

    # The spaces, commas and line breaks inside a vector or a quoted passage separate nothing.
    head = re.sub(r"\[[^\[\]]*\]|\{[^{}]*\}", "v", head[: 50 * _SNIFFED_CHARACTERS])
    head = _QUOTED.sub(lambda field: '"v"' if "\n" in field[0] else field[0], head)
    lines = [line for line in head.splitlines() if line.strip()]
    # Lines that start with the comment mark and titles are no guide, unless there is little else.
    lines = ([line for line in lines if not line.startswith("#")] or lines)[:_LINES_LOOKED_AT]
    if _is_one_column_of_text(lines):
        return Dialect(_NO_DELIMITER, comment="")
    lines = lines[min(4, len(lines) // 4) :]
    sample = "\n".join(lines)[:_SNIFFED_CHARACTERS]
    sample = re.sub(r"(?m)^ +| +$|(?<=[ ,;|]) +", "", sample.rpartition("\n")[0] or sample)
    found = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    if found is None:
        raise InputError("cannot tell what separates the columns; save the file as plain CSV")
    # Apostrophes are far more common than fields in single quotes.
    quote = "'" if found.quotechar == "'" and _SINGLE_QUOTED.search(sample) else '"'
    return Dialect(found.delimiter or ",", quote, "\\" if found.escapechar == "\\" else "")


def _is_one_column_of_text(lines: list[str]) -> bool:
    """Whether a heading of one word stands over prose, whose spaces and commas separate nothing."""
    if len(lines) < 2 or not re.fullmatch(r'"?[^\W\d][\w.-]*"?', lines[0].strip()):
        return False
    words = [word for line in lines[1:] for word in re.split(r"[\s,;|]+", line) if word]
    is_worded = 4 * sum(bool(_FIGURE.fullmatch(word)) for word in words) < len(words)
    # A table under a title has the same number of some delimiter in nearly every line.
    counts = (Counter(line.count(mark) for line in lines[1:]) for mark in ",;\t|")
    is_table = any(
        count and same > 0.9 * (len(lines) - 1) for c in counts for count, same in c.items()
    )
    return is_worded and not is_table


def _table_width(records: list[list[str]], *, ragged: bool) -> int:
    # Where spaces separate, a label with spaces in it makes extra fields.
    widths: Counter[int] = Counter()
    for cells in records:
        numbers = _numbers_in_front(cells) if ragged else 0
        widths[min(len(cells), numbers + 1) if numbers else len(cells)] += 1
    return max(widths, key=lambda width: (widths[width], width))


def _first_record(records: list[list[str]], width: int, *, ragged: bool) -> int:
    """Titles above the table are narrower than it, or mostly empty."""
    for index, cells in enumerate(records[:-1]):
        numbers = _numbers_in_front(cells)
        is_title = sum(map(bool, cells)) <= 2 and width > 3 and not numbers and not cells[-1]
        is_title |= width > 1 and not any(cells[1:]) and not numbers
        # A remark can have the table's width by chance.
        is_title |= cells[0].startswith("# ") or (
            cells[0].startswith("#") and not any(re.match(r"\W*\d", cell) for cell in cells[1:])
        )
        if not is_title and (len(cells) == width or (ragged and numbers == width - 1)):
            return index
        if numbers > 1:  # A damaged first row is still a row.
            return index
    return len(records) - 1


def _numbers_in_front(cells: list[str]) -> int:
    return len(list(takewhile(_FIGURE.fullmatch, cells)))


def _uneven_header(
    lines: Lines, records: list[list[str]], first: int, dialect: Dialect, width: int
) -> tuple[str, ...] | None:
    """The names from a header of another width than its rows, if they show where the names belong."""
    if not first or records[first - 1][0].startswith("#"):
        return None
    header = records[first - 1]
    named = sum(map(bool, header))
    # Prose between spaces can have any width.
    is_title = len(header) != width - 1 if dialect.delimiter == " " else 2 * named <= width
    rows = [index for index in range(first, len(records)) if len(records[index]) == width]
    if is_title or named < 2 or not rows:
        return None
    fronts = [records[row][0] for row in rows]
    if len(header) == width - 1 and len(set(fronts)) == len(rows):
        # R quotes its headings and row names; printed tables indent the header. Headings such as
        # V1, V2, V3 are all of one kind, so none is that of a column of names.
        top = lines.record(first - 1)
        quoted = all(lines.record(row).startswith(b'"') for row in [first - 1, *rows])
        indented = dialect.delimiter == " " and top.startswith(b" ")
        series = len({re.sub(r"\d+", "", cell) for cell in header}) == 1
        measured = any(re.fullmatch(r"[-+]?\d*[.,]\d+.*", cell) for cell in fronts)
        heads_names = re.fullmatch(r"(?i)(.*[_ .])?(id|key|name)", header[0])
        has_row_names = (quoted or indented or series) and not (measured or heads_names)
        if has_row_names and any(records[row][-1] for row in rows):
            return _distinct(["", *header])
    # Some writers end the rows, or only the header, with a delimiter.
    common = min(len(header), width)
    if not any(any(cells[common:]) for cells in [header, *(records[row] for row in rows)]):
        return _distinct((header + [""] * width)[:width])
    raise InputError(
        f"the header has {len(header)} fields and the rows have {width}, so the names cannot be"
        " matched to the columns; give each column one heading, or remove the line if it is a title"
    )


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """Whether most columns of numbers have a word on top, or are numbered as pandas does."""
    if _numbers_its_columns(first) and not any(map(_numbers_its_columns, body)):
        return True
    if len(first) != min(map(len, body)):
        return False

    def kind(cells: list[str]) -> Kind:
        return kind_of(pa.array(cells, pa.string()))

    looked_at = sorted({*range(len(first))[:12], *range(len(first))[-12:]})
    numeric = [
        c for c in looked_at if kind([cells[c] for cells in body]) in (Kind.NUMBER, Kind.VECTOR)
    ]
    words = sum(kind([first[column]]) is Kind.TEXT for column in numeric)
    # Years and wavelengths make numeric headings, beside a worded one over some other column.
    return 2 * words >= len(numeric) or (
        words > 0
        and kind([first[0]]) is Kind.TEXT
        and 0 in numeric
        and len(set(first)) == len(first)
    )


def _numbers_its_columns(cells: list[str]) -> bool:
    """As pandas does, perhaps after an index, and with a few columns named or dropped since."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"0|[1-9][0-9]{0,5}", cell)]
    if sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) > len(numbers):
        return False
    if len(numbers) < 5:
        counted = [str(column) for column in range(len(cells))]
        return len(cells) > 1 and cells in (counted, ["", *counted[:-1]])
    return numbers == sorted(set(numbers)) and numbers[0] == 0 and numbers[-1] < 1.5 * len(cells)


def _commented_header(
    lines: Lines, first: int, dialect: Dialect, width: int
) -> tuple[str, ...] | None:
    """numpy's `savetxt` writes the header as a comment."""
    above = lines.data[: lines.starts[first]].strip().splitlines()
    if not above or not above[-1].startswith(b"#") or (dialect.delimiter == " " and len(above) > 1):
        return None
    cells = next(iter(dialect.records(above[-1].lstrip(b"# "))[1]), [])
    return _distinct(cells) if len(cells) == width > 1 else None


def _arff_dialect(head: str) -> Dialect:
    data = re.search(r"(?im)^\s*@data\s*$", head)
    if not data:
        raise InputError("the ARFF header has no @data line")
    if re.match(r"(\s*%.*\n)*\s*\{", head[data.end() :]):
        raise InputError("sparse ARFF is not supported; save it as dense ARFF or CSV")
    declared = re.findall(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|\S+)""", head[: data.start()])
    names = _distinct([name.strip("'\"") for name in declared])
    return Dialect(",", "'", "\\", "%", names, len(head[: data.end()].encode()))


def _distinct(cells: list[str]) -> tuple[str, ...]:
    """Empty and repeated headings get the names that pandas gives them."""
    seen: Counter[str] = Counter()
    names = []
    for column, cell in enumerate(cells):
        name = base = cell or f"Unnamed: {column}"
        while seen[name]:
            name = f"{base}.{seen[base]}"
            seen[base] += 1
        seen[name] += 1
        names.append(name)
    return tuple(names)
