"""JSON lines, and files that are one JSON array."""

import io
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from subflock.io.formats.base import (
    BARE,
    Chunk,
    Span,
    Wanted,
)
from subflock.io.formats.lines import LineReader, Lines, Syntax, Text
from subflock.io.formats.records import chunk_of, parse_json, shown
from subflock.models.errors import InputError
from subflock.models.kernels.compiling import kernel

_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE, _NEWLINE, _RETURN, _SPACE = b'"\\,[]\n\r '
_DOCUMENT = "this is one JSON document, not rows; give one object a line, or an array of them"


class JsonLinesReader(LineReader):
    name = "JSON lines"

    def __init__(self, text: Text) -> None:
        if re.match(r"\s*\{\s*\n", text.head):
            raise InputError(_DOCUMENT)
        super().__init__(text, Syntax(comment=ord("#")))

    @cached_property
    def _schema(self) -> pa.Schema:
        return self.sample().table.schema

    def _decode(self, lines: Lines, wanted: Wanted | None) -> Chunk:
        if wanted and (table := self._decode_regular(lines, wanted)):
            return Chunk(table, lines.rows)
        records = [_parsed(lines.record(index)) for index in range(len(lines.starts))]
        if len(records) == 1 and lines.ends_file and not lines.first_row:
            _require_row(records[0])
        chunk = chunk_of(records, lines.rows.tolist(), wanted)
        chunk.rejects = [
            reject._replace(record=shown(lines.record((reject.row or 0) - lines.first_row)))
            for reject in chunk.rejects
        ]
        return chunk

    def _decode_regular(self, lines: Lines, wanted: Wanted) -> pa.Table | None:
        """Arrow parses on every core, but only if each line has the types that the first ones had."""
        names = [*wanted.numbers, *wanted.others]
        if not set(names) <= set(self._schema.names) or any("." in name for name in names):
            return None
        types = {name: self._schema.field(name).type for name in names} | dict.fromkeys(
            wanted.numbers, pa.float64()
        )
        data = lines.joined(np.arange(len(lines.starts)))
        if BARE in types:
            data = b'{"":' + data[:-1].replace(b"\n", b'}\n{"":') + b"}"
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        others = "ignore" if wanted.ignored is None else "infer"
        parsing = pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior=others)
        try:
            table = pyarrow.json.read_json(io.BytesIO(data), reading, parsing)
        except pa.ArrowException:
            return None
        return table if len(table) == len(lines.starts) else None


def _require_row(record: Any) -> None:
    """A file's only object may be a whole document, which must not pass for one row."""
    fields = record if isinstance(record, dict) else {}
    tables = [
        name
        for name, value in fields.items()
        if (isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict | list))
        or (isinstance(value, dict) and len(value) > 1 and all(map(str.isdigit, value)))
    ]
    # Columns as lists, or vectors or rows under their names, are of one length.
    nested = [value for value in fields.values() if isinstance(value, dict | list) and value]
    lengths = [len(value) for value in nested if len(value) > 1]
    if tables or len(set(lengths)) < len(lengths):
        raise InputError(_DOCUMENT + "".join(f", such as those in {name!r}" for name in tables[:1]))


def _parsed(line: bytes) -> Any:
    try:
        return parse_json(line)
    except InputError as error:
        return error


class JsonArrayReader(JsonLinesReader):
    """Reads the array's items as lines, so that one of any size needs little memory."""

    name = "JSON array"

    def __init__(self, text: Text, start: int) -> None:
        """The array opens this many bytes into the text."""
        super().__init__(_ItemLines(**vars(text)))
        self._data_start = start

    def cut(self, pieces: int) -> list[Span]:
        return [Span()]


class _ItemLines(Text):
    def pieces(self, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        state = np.zeros(3, np.int64)
        for piece in super().pieces(start, stop, size):
            _break_between_items(np.frombuffer(lines := bytearray(piece), np.uint8), state)
            yield bytes(lines)
        if state.any():
            raise InputError("the JSON array never closes; is the file cut short?")


@kernel
def _break_between_items(data: np.ndarray, state: np.ndarray) -> None:
    """Turns the outer brackets and commas into line ends, and all other line ends into spaces.

    `state` carries over the depth, and whether this is inside a string and after a backslash.
    """
    depth, quoted, escaped = state[0], state[1] != 0, state[2] != 0
    for at in range(len(data)):
        byte = data[at]
        if quoted:
            quoted, escaped = escaped or byte != _QUOTE, not escaped and byte == _BACKSLASH
        elif _COMMA < byte < _OPEN:  # Most of a number.
            continue
        elif byte == _QUOTE:
            quoted = True
        elif (byte | 32) == (_OPEN | 32):  # Either kind of bracket.
            depth += 1
            data[at] = _NEWLINE if depth == 1 and byte == _OPEN else byte
        elif (byte | 32) == (_CLOSE | 32):
            depth -= 1
            data[at] = _NEWLINE if depth == 0 and byte == _CLOSE else byte
        elif byte == _COMMA and depth == 1:
            data[at] = _NEWLINE
        elif byte in (_NEWLINE, _RETURN):
            data[at] = _SPACE
    state[0], state[1], state[2] = depth, quoted, escaped
