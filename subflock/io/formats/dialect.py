"""Finds how a delimited file is written, and where among its titles and comments the table is."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

import pyarrow as pa

from subflock.io.columns.kinds import Kind, kind_of
from subflock.io.formats.lines import NONE, Lines, Syntax, split_records
from subflock.models.block import check_width, default_names
from subflock.models.errors import InputError

_DELIMITERS = [",", ";", "\t", "|", " "]
_LINES_LOOKED_AT = 60
_QUOTED = re.compile(r'(?<![^,;|\t\n])"(?:[^"]++|"")*+"(?![^,;|\t\r\n])')
_SNIFFED_CHARACTERS = 20_000
_DECIMAL_COMMA = re.compile(
    r"[-+]?\d*,(\d{1,2}|\d{4,})([eE][-+]?\d+)?|[-+]?(0|\d{4,}),\d+|[-+]?\d{1,3}(\.\d{3})+,\d+"
)
_AMBIGUOUS_COMMA = re.compile(r"[-+]?\d{1,3},\d{3}")
_DECIMAL_POINT = re.compile(r"[-+]?[\d,]*\.(\d{1,2}|\d{4,})|[-+]?0\.\d+")


@dataclass(frozen=True)
class Dialect:
    """A space as the delimiter stands for any run of spaces and tabs."""

    delimiter: str
    quote: str = '"'
    escape: str = ""
    comment: str = "#"
    names: tuple[str, ...] = ()
    data_start: int = 0
    decimal_comma: bool = False

    @property
    def syntax(self) -> Syntax:
        marks = (self.delimiter, self.quote, self.escape, self.comment)
        syntax = Syntax(*(ord(mark) if mark else NONE for mark in marks))
        countable = len(self.names) > 1 and self.delimiter != " "
        return syntax._replace(fields=len(self.names)) if countable else syntax

    def cells(self, record: bytes) -> list[str]:
        text = record.decode(errors="replace")
        text = text.replace("\t", " ").strip() if self.delimiter == " " else text
        reader = csv.reader(
            [text],
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape or None,
            skipinitialspace=True,
        )
        return [cell.strip() for cell in next(reader, [])]


def find_dialect(head: str) -> Dialect:
    csv.field_size_limit(1 << 30)
    if re.match(r"(\s*%.*\n)*\s*@relation\b", head, re.IGNORECASE):
        return _arff_dialect(head)
    dialect = _sniff(head)
    lines = split_records(head.encode() + b"\n", dialect.syntax, _LINES_LOOKED_AT)[0]
    records = [dialect.cells(lines.record(index)) for index in range(len(lines.starts))]
    if not records:
        raise InputError("the file has no rows, or opens a quote that never closes")
    width, first = _table_extent(records, ragged=dialect.delimiter == " ")
    check_width(width)
    body = [cells for cells in records[first + 1 :] if len(cells) >= width] or [records[first]]
    dialect = replace(dialect, decimal_comma=_has_decimal_commas(body, dialect.delimiter))
    if _is_header(records[first], body, dialect.decimal_comma):
        return replace(dialect, names=_distinct(records[first]), data_start=int(lines.stops[first]))
    names = _commented_header(lines, first, dialect, width) or default_names(width)
    return replace(dialect, names=names, data_start=int(lines.starts[first]))


def _sniff(head: str) -> Dialect:
    import clevercsv  # Slow to load.

    # The spaces, commas and line breaks inside a vector or a quoted passage separate nothing.
    head = re.sub(r"\[[^\[\]]*\]|\{[^{}]*\}", "v", head[: 50 * _SNIFFED_CHARACTERS])
    head = _QUOTED.sub(lambda field: '"v"' if "\n" in field[0] else field[0], head)
    lines = [line for line in head.splitlines() if line.strip()]
    # Lines that start with the comment mark and titles are no guide, unless there is little else.
    lines = ([line for line in lines if not line.startswith("#")] or lines)[:_LINES_LOOKED_AT]
    lines = lines[min(4, len(lines) // 4) :]
    sample = "\n".join(lines)[:_SNIFFED_CHARACTERS]
    sample = re.sub(r"(?m)^ +| +$|(?<=[ ,;|]) +", "", sample.rpartition("\n")[0] or sample)
    found = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    if found is None:
        raise InputError("cannot tell what separates the columns; save the file as plain CSV")
    quote = found.quotechar if found.quotechar in ('"', "'") else '"'
    return Dialect(found.delimiter or ",", quote, "\\" if found.escapechar == "\\" else "")


def _table_extent(records: list[list[str]], *, ragged: bool) -> tuple[int, int]:
    """The table's width, and its first record: titles above it are narrower or mostly empty."""
    # Where spaces separate, a label with spaces in it makes extra fields.
    widths = Counter(
        min(len(cells), _numbers_in_front(cells) + 1)
        if ragged and _numbers_in_front(cells)
        else len(cells)
        for cells in records
    )
    width = max(widths, key=lambda width: (widths[width], width))
    for index, cells in enumerate(records[:-1]):
        is_title = (
            sum(map(bool, cells)) <= 2
            and width > 3
            and not _numbers_in_front(cells)
            and not cells[-1]
        )
        is_title |= width > 1 and not any(cells[1:]) and not _numbers_in_front(cells)
        if len(cells) == width - 1 > 2 and not _numbers_in_front(cells) and all(cells):
            # R leaves its row names without a heading; other writers end each row with a delimiter.
            cells.insert(len(cells) if not records[index + 1][-1] else 0, "")
        if not is_title and (
            len(cells) == width or (ragged and _numbers_in_front(cells) == width - 1)
        ):
            return width, index
        if _numbers_in_front(cells) > 1:  # A damaged first row is still a row.
            return width, index
    return width, len(records) - 1


def _numbers_in_front(cells: list[str]) -> int:
    return next(
        (
            index
            for index, cell in enumerate(cells)
            if not re.fullmatch(r"[-+.,\d]+([eE][-+]?\d+)?", cell)
        ),
        len(cells),
    )


def _has_decimal_commas(body: list[list[str]], delimiter: str) -> bool:
    cells = [cell for cells in body for cell in cells[:200]]
    commas, points = (
        sum(bool(form.fullmatch(cell)) for cell in cells)
        for form in (_DECIMAL_COMMA, _DECIMAL_POINT)
    )
    if commas or points:
        return commas > points
    return delimiter == ";" and any(_AMBIGUOUS_COMMA.fullmatch(cell) for cell in cells)


def _is_header(first: list[str], body: list[list[str]], decimal_comma: bool) -> bool:
    """Whether most columns of numbers have a word on top, or are numbered as pandas does."""
    if _numbers_its_columns(first) and not any(map(_numbers_its_columns, body)):
        return True
    if len(first) != min(map(len, body)):
        return False

    def kind(cells: list[str]) -> Kind:
        return kind_of(pa.array(cells, pa.string()), decimal_comma=decimal_comma)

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
    if sum(_numbers_in_front([cell]) for cell in cells) > len(numbers):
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
    cells = dialect.cells(above[-1].lstrip(b"# "))
    return _distinct(cells) if len(cells) == width > 1 else None


def _arff_dialect(head: str) -> Dialect:
    data = re.search(r"(?im)^\s*@data\s*$", head)
    if not data:
        raise InputError("the ARFF header has no @data line")
    if re.match(r"(\s*%.*\n)*\s*\{", head[data.end() :]):
        raise InputError("sparse ARFF is not supported; save it as dense ARFF or CSV")
    names = re.findall(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|\S+)""", head[: data.start()])
    return Dialect(
        ",",
        "'",
        "\\",
        "%",
        _distinct([name.strip("'\"") for name in names]),
        len(head[: data.end()].encode()),
    )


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
