"""Text files as batches of whole records, numbered before anything parses them."""

import codecs
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import charset_normalizer
import numpy as np

from subflock.io.formats.base import (
    CHUNK_BYTES,
    SAMPLE_ROWS,
    Chunk,
    Reader,
    Span,
    Task,
    Wanted,
    spans_between,
)
from subflock.io.formats.files import compression_of, open_decompressed
from subflock.models.errors import InputError
from subflock.models.kernels.compiling import kernel

MAX_RECORD_BYTES = 64 << 20
_HEAD_BYTES = 4 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
NONE = -1  # In place of a byte that a syntax does not have.


@dataclass(frozen=True)
class Text:
    """A text file in any encoding or compression, offered as UTF-8."""

    path: str
    encoding: str
    head: str  # Its first lines.
    seekable: bool

    @classmethod
    def of(cls, path: str) -> "Text":
        with open_decompressed(path) as file:
            head = file.read(_HEAD_BYTES)
        more = len(head) == _HEAD_BYTES
        if more and b"\0" not in head:
            head = head[: head.rfind(b"\n") + 1] or head
        guess = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
        if guess is None or "\0" in str(guess)[:4096]:
            raise InputError(
                "this is not Avro, Parquet, CSV, JSON, ARFF, .npy or .fvecs, or it is text with NUL bytes"
            )
        text = str(guess).removeprefix("\ufeff")
        if not text.strip():
            raise InputError("the file is empty")
        plain = guess.encoding == "utf_8" and not guess.bom
        encoding = "utf_8_sig" if guess.encoding == "utf_8" and guess.bom else guess.encoding
        return cls(
            path,
            encoding,
            text[: text.rfind("\n") + 1] or text if more else text,
            plain and not compression_of(path),
        )

    def pieces(self, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        """The bytes between two offsets of the UTF-8 form."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        with open_decompressed(self.path) as file:
            position = file.seek(start) if self.seekable else 0
            while piece := file.read(size if stop is None else min(size, stop - position)):
                if self.encoding != "utf_8":
                    piece = decoder.decode(piece).encode()
                yield piece[max(0, start - position) :]
                position += len(piece)


class Syntax(NamedTuple):
    """The bytes that give a text its records, and how many fields a record should have."""

    delimiter: int = NONE
    quote: int = NONE
    escape: int = NONE
    comment: int = NONE
    fields: int = NONE


class Lines(NamedTuple):
    """Whole records. Record i is `data[starts[i] : stops[i]]`, and has `fields[i]` fields."""

    data: bytes
    starts: np.ndarray
    stops: np.ndarray
    fields: np.ndarray
    offset: int
    first_row: int
    ends_file: bool = False

    @property
    def rows(self) -> np.ndarray:
        return self.first_row + np.arange(len(self.starts))

    def first(self, count: int) -> "Lines":
        return self._replace(
            starts=self.starts[:count], stops=self.stops[:count], fields=self.fields[:count]
        )

    def record(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.stops[index]]

    def joined(self, which: np.ndarray) -> bytes:
        """Just these records, a line each."""
        starts, stops = self.starts[which], self.stops[which]
        breaks = np.flatnonzero(starts[1:] - stops[:-1] > 2) + 1
        breaks = np.union1d(breaks, np.flatnonzero(np.diff(which) > 1) + 1)
        runs = (
            zip(starts[np.r_[0, breaks]], stops[np.r_[breaks - 1, -1]], strict=True)
            if len(which)
            else ()
        )
        return b"\n".join([*(memoryview(self.data)[start:stop] for start, stop in runs), b""])


def split_records(data: bytes, syntax: Syntax, most: int | None = None) -> tuple[Lines, int]:
    """The records that end within `data`, less blank ones and comments, and where the rest starts."""
    octets = np.frombuffer(data, np.uint8)
    found = np.empty((3, most or _count_line_ends(octets)), np.int64)
    count, end = _scan(octets, *syntax, found)
    starts, stops, fields = found[:, :count]
    return Lines(data, starts, stops, fields, offset=0, first_row=0), end


@kernel
def _count_line_ends(data: np.ndarray) -> int:
    count = np.int32(0)
    for at in range(len(data)):
        count = np.int32(count + np.int32((data[at] == 10) | (data[at] == 13)))
    return int(count)


@kernel
def _scan(
    data: np.ndarray,
    delimiter: int,
    quote: int,
    escape: int,
    comment: int,
    expected: int,
    found: np.ndarray,
) -> tuple[int, int]:
    count = start = position = 0
    fields, quoted, blank = 1, False, True
    while position < len(data) and count < found.shape[1]:
        if not blank and not quoted:
            skipped, delimiters = _skip_plain(data[position:], np.uint8(delimiter), np.uint8(quote))
            position, fields = position + skipped, fields + delimiters
        for at in range(position, min(position + 64, len(data))):
            if at < position:
                continue
            byte, position = data[at], at + 1
            if quoted:
                doubled = byte == quote and position < len(data) and data[position] == quote
                position += doubled or byte == escape
                quoted = doubled or byte != quote
            elif byte in (10, 13):
                # Data can start with the comment mark too, but then has a record's fields.
                if not blank and (data[start] != comment or fields == expected):
                    found[0, count], found[1, count], found[2, count] = start, at, fields
                    count += 1
                start, fields, blank = position, 1, True
                break
            elif byte == delimiter:
                fields += 1
            elif (
                byte == quote
                and (at == start or data[at - 1] == delimiter)
                and data[start] != comment
            ):
                quoted = True
            elif byte > 32:
                blank = False
            if quoted and byte != quote:
                blank = False
    return count, start


@kernel
def _skip_plain(data: np.ndarray, delimiter: np.uint8, quote: np.uint8) -> tuple[int, int]:
    """Leaps, a vector register at a time, over bytes that can neither end a line nor open a quote."""
    skipped = delimiters = 0
    while skipped + 64 <= len(data):
        special = here = np.uint8(0)
        for at in range(64):
            byte = data[np.uint64(skipped + at)]
            special |= np.uint8((byte == 10) | (byte == 13) | (byte == quote))
            here = np.uint8(here + np.uint8(byte == delimiter))
        if special:
            break
        skipped, delimiters = skipped + 64, delimiters + int(here)
    return skipped, delimiters


class LineReader(Reader):
    """A format with a record to a line."""

    slow = True

    def __init__(self, text: Text, syntax: Syntax, data_start: int = 0) -> None:
        super().__init__(text.path)
        self._text, self._syntax, self._data_start = text, syntax, data_start

    @abstractmethod
    def _decode(self, lines: Lines, wanted: Wanted | None) -> Chunk: ...

    def estimate_rows(self, size: int) -> int | None:
        lines = next(self._batches(Span(), _HEAD_BYTES), None)
        if lines is None or lines.ends_file:
            return len(lines.starts) if lines else 0
        return len(lines.starts) * size // int(lines.stops[-1]) if self._text.seekable else None

    def cut(self, pieces: int) -> list[Span]:
        if not self._text.seekable:
            return [Span()]
        marks = [
            (lines.offset, lines.first_row) for lines in self._batches(Span(), CHUNK_BYTES // 64)
        ]
        return spans_between([offset for offset, _ in marks], [row for _, row in marks], pieces)

    def tasks(self, span: Span, wanted: Wanted | None) -> Iterator[Task]:
        for lines in self._batches(span, CHUNK_BYTES if wanted else _HEAD_BYTES):
            yield partial(self._decode, lines if wanted else lines.first(SAMPLE_ROWS), wanted)

    def _batches(self, span: Span, size: int) -> Iterator[Lines]:
        offset, row, rest = max(span.start, self._data_start), span.first_row, b""
        pieces = self._text.pieces(offset, span.stop, size)
        piece = next(pieces, None)
        while piece is not None:
            following = next(pieces, None)
            data = b"".join([rest, piece, b"\n" if following is None else b""])
            lines, end = split_records(data, self._syntax)
            if len(lines.starts):
                yield lines._replace(
                    offset=offset, first_row=row, ends_file=following is None and span.stop is None
                )
            offset, row, rest, piece = offset + end, row + len(lines.starts), data[end:], following
            if len(rest) > MAX_RECORD_BYTES:
                raise InputError(
                    f"row {row} is over {MAX_RECORD_BYTES >> 20} MB long, or opens a quote that never closes"
                )
        if rest:
            raise InputError(f"row {row} opens a quote that never closes; is the file cut short?")
