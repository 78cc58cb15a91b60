"""Writes Arrow tables as Parquet, Avro, CSV or JSON lines."""

import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, BinaryIO

import fastavro
import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from subflock.io.columns.values import is_list, is_text


def json_line(value: Any) -> bytes:
    """Strict JSON: NaN and infinities become null, and what JSON lacks becomes text."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(value, default=str, option=options)


class TableWriter:
    """Appends tables of one schema to an open file."""

    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._file, self.schema = file, schema

    def write(self, table: pa.Table) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Completes the format. Closing the file is up to whoever opened it."""


class _Parquet(TableWriter):
    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        super().__init__(file, schema)
        # Building dictionaries of floats takes most of the time, and saves nothing.
        repetitive = [
            field.name for field in schema if is_text(field.type) or field.name == "cluster"
        ]
        self._writer = pq.ParquetWriter(file, schema, use_dictionary=repetitive)

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table)

    def finish(self) -> None:
        self._writer.close()


class _JsonLines(TableWriter):
    def write(self, table: pa.Table) -> None:
        self._file.writelines(map(json_line, table.to_pylist()))


class _Csv(TableWriter):
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    _FORMULA = r"^([=@\t\r]|[-+](?:[^\d.]|.*[^\d.eE+-]))"

    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        super().__init__(file, schema)
        self._write_frame(pl.DataFrame([schema.names], orient="row"))

    def write(self, table: pa.Table) -> None:
        for index, kind in enumerate(table.schema.types):
            if pa.types.is_nested(kind) or _avro_type(kind) is None:
                texts = [
                    None if value is None else json_line(value).decode().strip('"\n')
                    for value in table[index].to_pylist()
                ]
                table = table.set_column(
                    index, table.column_names[index], pa.array(texts, pa.string())
                )
        self._write_frame(pl.DataFrame(table))

    def _write_frame(self, frame: pl.DataFrame) -> None:
        frame = frame.with_columns(pl.col(pl.String).str.replace(self._FORMULA, "'$1"))
        self._file.write(frame.write_csv(include_header=False).encode())


class _Avro(TableWriter):
    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        super().__init__(file, schema)
        self._names = _avro_names(schema.names)
        types = dict(zip(self._names, map(_avro_type, schema.types), strict=True))
        self._as_text = [name for name, kind in types.items() if kind is None]
        fields = [
            {"name": name, "type": ["null", kind or "string"]} for name, kind in types.items()
        ]
        self._writer = fastavro.write.Writer(
            file, {"type": "record", "name": "Row", "fields": fields}
        )

    def write(self, table: pa.Table) -> None:
        for record in table.rename_columns(self._names).to_pylist():
            texts = {name: str(record[name]) for name in self._as_text if record[name] is not None}
            self._writer.write(record | texts)

    def finish(self) -> None:
        self._writer.flush()


def _avro_names(names: list[str]) -> list[str]:
    """Avro allows only ASCII letters, digits and underscores, and no digit first."""
    found: dict[str, None] = {}
    for name in names:
        allowed = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        while allowed in found:
            allowed += "_"
        found[allowed] = None
    return list(found)


def _avro_type(kind: pa.DataType) -> Any:
    """None for types that are written as text."""
    if is_list(kind) and (items := _avro_type(kind.value_type)):
        return {
            "type": "array",
            "items": items if pa.types.is_fixed_size_list(kind) else ["null", items],
        }
    tests: list[tuple[Callable[[pa.DataType], bool], str]] = [
        (pa.types.is_boolean, "boolean"),
        (lambda kind: pa.types.is_integer(kind) and kind != pa.uint64(), "long"),
        (pa.types.is_float32, "float"),
        (pa.types.is_float64, "double"),
        (is_text, "string"),
    ]
    return next((name for test, name in tests if test(kind)), None)


WRITERS: dict[str, type[TableWriter]] = {
    "parquet": _Parquet,
    "avro": _Avro,
    "csv": _Csv,
    "jsonl": _JsonLines,
}


def write_tables(
    file: BinaryIO, extension: str, first: pa.Table, rest: Iterable[pa.Table] = ()
) -> None:
    """A whole file, from tables of one schema."""
    writer = WRITERS[extension](file, first.schema)
    for table in chain([first], rest):
        writer.write(table)
    writer.finish()
