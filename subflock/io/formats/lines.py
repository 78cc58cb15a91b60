"""Text files as batches of whole records, numbered before anything parses them."""

import codecs
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import chardet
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
from subflock.io.formats.scanning import (
    MAX_RECORD_BYTES,
    NONE,
    STANDARD,
    count_line_ends,
    scan,
    standardize,
)
from subflock.models.errors import InputError

_HEAD_BYTES = 4 << 20
# These say nothing of an encoding, but chardet would take them for binary data or a declaration.
_BLANKED = bytes.maketrans(bytes([*range(1, 9), *range(14, 32), *b"<#"]), b" " * 28)
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "cp1252"] + [
    f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")
]
# Windows-1252 decodes almost any bytes, so UTF-8 within it is known by its sequences of two and of
# three. Left out are those that true text has: a mark after É or ß, or a letter and a no-break space.
_UTF_8 = re.compile(
    rb"[\x80-\xbf](?:(?<=[\xc2-\xc8\xca-\xde].)|(?<=[\xe0-\xf4][\x80-\x9f\xa1-\xbf].))"
)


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
        guess = chardet.detect(
            head.translate(_BLANKED),
            max_bytes=_HEAD_BYTES,
            include_encodings=_ENCODINGS,
            compat_names=False,
        )["encoding"]
        encoding = "utf-8" if guess == "ascii" else guess
        # `pieces` reports the bytes that do not decode.
        text = head.decode(encoding, errors="replace") if encoding else ""
        if encoding is None or "\0" in text[:4096]:
            raise InputError(
                "this is not Avro, Parquet, CSV, JSON, ARFF, .npy or .fvecs, or it is text with NUL bytes"
            )
        if not text.strip():
            raise InputError("the file is empty")
        return cls(
            path,
            encoding,
            text[: text.rfind("\n") + 1] or text if more else text,
            encoding == "utf-8" and not compression_of(path),
        )

    def pieces(self, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        """The bytes between two offsets of the UTF-8 form."""
        decoder, tail = codecs.getincrementaldecoder(self.encoding)(), b""
        with open_decompressed(self.path) as file:
            position = file.seek(start) if self.seekable else 0
            while piece := file.read(size if stop is None else min(size, stop - position)):
                if self.encoding == "cp1252":
                    self._refuse_utf_8(tail + piece)
                    tail = piece[-2:]  # A read may end within a sequence.
                # Whole ASCII is valid UTF-8, and far quicker to check.
                if self.encoding != "utf-8" or decoder.getstate()[0] or not piece.isascii():
                    try:
                        text = decoder.decode(piece)
                    except UnicodeDecodeError as error:
                        raise self._mixed(error.object, error.start) from None
                    piece = piece if self.encoding == "utf-8" else text.encode()
                yield piece[max(0, start - position) :]
                position += len(piece)

    def _refuse_utf_8(self, data: bytes) -> None:
        # The decoder shows that there is no sequence at all far sooner than the pattern does.
        if not data.decode(errors="ignore").isascii() and (found := _UTF_8.search(data)):
            raise self._mixed(data, found.start())

    def _mixed(self, data: bytes, at: int) -> InputError:
        return InputError(
            f"the file has text in the encoding {self.encoding}, but "
            f"{data[max(0, at - 20) : at + 20]!r} is in another; save all of it as UTF-8"
        )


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
    readings: np.ndarray  # Which of each record's quotes are real.
    offset: int = 0  # Of `data` in the text.
    first_row: int = 0
    ends_file: bool = False

    @property
    def rows(self) -> np.ndarray:
        return self.first_row + np.arange(len(self.starts))

    def split(self, places: list[int]) -> Iterator["Lines"]:
        """The runs of records between these places, less the empty ones."""
        count = len(self.starts)
        for start, stop in pairwise(sorted({0, count, *(min(at, count) for at in places)})):
            yield self._replace(
                starts=self.starts[start:stop],
                stops=self.stops[start:stop],
                fields=self.fields[start:stop],
                readings=self.readings[start:stop],
                first_row=self.first_row + start,
                ends_file=self.ends_file and stop == count,
            )

    def record(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.stops[index]]

    def joined(self, which: np.ndarray) -> bytes:
        """Just these records, a line each."""
        if not len(which):
            return b""
        starts, stops = self.starts[which], self.stops[which]
        breaks = np.flatnonzero((starts[1:] - stops[:-1] > 2) | (np.diff(which) > 1)) + 1
        runs = zip(starts[np.r_[0, breaks]], stops[np.r_[breaks - 1, -1]], strict=True)
        return b"\n".join([*(memoryview(self.data)[start:stop] for start, stop in runs), b""])

    def as_csv(self, which: np.ndarray, syntax: Syntax) -> bytes:
        """Just these records, with RFC 4180's quoting, so that no parser can read them otherwise."""
        marks = {syntax.quote, syntax.escape, ord('"')} - {NONE}
        usual = syntax.escape == NONE and syntax.quote == ord('"')
        usual = usual or not any(mark in self.data for mark in marks)
        if usual and (self.readings[which] == STANDARD).all():
            return self.joined(which)
        records = np.stack(
            [column[which] for column in (self.starts, self.stops, self.fields, self.readings)]
        )
        # At worst, each byte is doubled and each field gains two quotes.
        out = np.empty(2 * (records[1] - records[0] + 2 * records[2]).sum(), np.uint8)
        size = standardize(np.frombuffer(self.data, np.uint8), (*syntax,), records, out)
        return out[:size].tobytes()


def split_records(
    data: bytes, syntax: Syntax, most: int | None = None, *, final: bool = True
) -> tuple[Lines, int]:
    """The records that end within `data`, less blank ones and comments, and where the rest starts.

    Unless the data is `final`, the rest starts at a quote that may yet close.
    """
    octets = np.frombuffer(data, np.uint8)
    found = np.empty((4, most or count_line_ends(octets)), np.int64)
    count, end = scan(octets, (*syntax,), final, found)
    starts, stops, fields, readings = found[:, :count]
    return Lines(data, starts, stops, fields, readings), end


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
            (lines.offset + int(lines.starts[0]), lines.first_row)
            for lines in self._batches(Span(), CHUNK_BYTES // 64)
        ]
        return spans_between([offset for offset, _ in marks], [row for _, row in marks], pieces)

    def tasks(self, span: Span, wanted: Wanted | None) -> Iterator[Task]:
        """With nothing wanted: all columns of all rows, and the first batch is the sample."""
        places = [] if wanted else [SAMPLE_ROWS]
        for batch in self._batches(span, CHUNK_BYTES if wanted else _HEAD_BYTES):
            for lines in batch.split(places):
                yield partial(self._decode, lines, wanted)
            places = []

    def _batches(self, span: Span, size: int) -> Iterator[Lines]:
        offset, row, rest = max(span.start, self._data_start), span.first_row, b""
        pieces = self._text.pieces(offset, span.stop, size)
        piece, unread = next(pieces, None), []
        while piece is not None:
            unread.append(piece)
            piece = next(pieces, None)
            final = piece is None
            # An open quote is looked at again only with twice the data, or the cost would be quadratic.
            if not final and sum(map(len, unread)) < len(rest):
                continue
            data = b"".join([rest, *unread, b"\n" * final])
            lines, end = split_records(data, self._syntax, final=final)
            lines = lines._replace(
                offset=offset, first_row=row, ends_file=final and span.stop is None
            )
            # The rows that waited behind a stray quote can be many batches' worth.
            yield from lines.split(
                np.searchsorted(lines.starts, range(2 * size, end, 2 * size)).tolist()
            )
            offset, row, rest, unread = offset + end, row + len(lines.starts), data[end:], []
            if len(rest) > MAX_RECORD_BYTES:
                raise InputError(f"row {row} is over {MAX_RECORD_BYTES >> 20} MB long")
