"""Avro container files, cut at blocks."""

import io
import json
import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

import fastavro
import polars as pl

from subflock.io.columns.values import from_polars
from subflock.io.formats.base import (
    CHUNK_BYTES,
    Chunk,
    Reader,
    Span,
    Task,
    Wanted,
    spans_between,
)
from subflock.io.formats.files import open_raw
from subflock.io.formats.records import chunk_of
from subflock.models.errors import InputError

_SYNC_BYTES = 16
_PRIMITIVES = ("boolean", "int", "long", "float", "double", "string", "bytes")
_LOGICAL = (None, "date", "decimal", "timestamp-millis", "timestamp-micros")


class AvroReader(Reader):
    name = "Avro"
    slow = True

    def __init__(self, path: str) -> None:
        super().__init__(path)
        with open_raw(path) as file:
            metadata = fastavro.block_reader(file).metadata
            self._header_size, self._size = file.tell(), file.seek(0, os.SEEK_END)
            file.seek(0)
            self._header = file.read(self._header_size)
        if "subflock.format" in metadata:
            raise InputError("this is a saved model, not data")
        self._schema = json.loads(metadata["avro.schema"])

    def estimate_rows(self, size: int) -> int | None:
        runs = list(islice(self._runs(Span(), CHUNK_BYTES // 16), 2))
        return runs[1].first_row * size // runs[1].start if len(runs) > 1 else None

    def cut(self, pieces: int) -> list[Span]:
        runs = list(self._runs(Span(), min(CHUNK_BYTES, self._size // (8 * pieces))))
        return spans_between([run.start for run in runs], [run.first_row for run in runs], pieces)

    def tasks(self, span: Span, wanted: Wanted | None) -> Iterator[Task]:
        for run in self._runs(span, CHUNK_BYTES if wanted else CHUNK_BYTES // 16):
            yield partial(self._decode, run, wanted)

    def _runs(self, span: Span, size: int) -> Iterator[Span]:
        """Runs of blocks, found by hopping from one block's header to the next."""
        start = position = max(span.start, self._header_size)
        stop, first_row, rows = span.stop or self._size, span.first_row, 0
        with open_raw(self.path) as file:
            while position < stop:
                file.seek(position)
                count, length = _read_long(file), _read_long(file)
                position = file.tell() + length + _SYNC_BYTES
                if count < 0 or length < 0 or position > stop:
                    raise InputError("the file is cut short or damaged")
                rows += count
                if position - start >= size or position == stop:
                    yield Span(start, position, first_row)
                    start, first_row, rows = position, first_row + rows, 0

    def _decode(self, run: Span, wanted: Wanted | None) -> Chunk:
        with open_raw(self.path) as file:
            file.seek(run.start)
            container = io.BytesIO(self._header + file.read((run.stop or 0) - run.start))
        is_record = isinstance(self._schema, dict) and self._schema["type"] == "record"
        if not (is_record and _is_tabular(self._schema)):
            records = list(fastavro.reader(container))
            return chunk_of(records, range(run.first_row, run.first_row + len(records)), wanted)
        # polars decodes ten times as fast as fastavro, but lacks most of its codecs.
        plain = io.BytesIO()
        writer = fastavro.write.Writer(plain, self._schema)
        for block in fastavro.block_reader(container):
            writer.write_block(block)
        plain.seek(0)
        try:
            table = from_polars(pl.read_avro(plain))
        except pl.exceptions.PanicException:
            raise InputError(f"the block after byte {run.start} is damaged") from None
        return Chunk.whole(table, run.first_row)


def _read_long(file: BinaryIO) -> Any:
    return fastavro.schemaless_reader(file, "long")


def _is_tabular(schema: Any) -> bool:
    """Whether every value has one Arrow type: no maps, general unions or types used by name."""
    if isinstance(schema, list):
        branches = [branch for branch in schema if branch != "null"]
        return len(schema) == 2 and len(branches) == 1 and _is_tabular(branches[0])
    if isinstance(schema, str):
        return schema in _PRIMITIVES
    if schema["type"] == "record":
        return bool(schema["fields"]) and all(
            _is_tabular(field["type"]) for field in schema["fields"]
        )
    if schema["type"] == "array":
        return _is_tabular(schema["items"])
    known = schema.get("logicalType") in _LOGICAL and schema.get("precision", 0) <= 38
    return known and schema["type"] in (*_PRIMITIVES, "enum")
