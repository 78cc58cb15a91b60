"""Python records, as JSON and Avro decoders and Beam users make them, into an Arrow table."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from subflock.io.columns.values import is_spark_vector
from subflock.io.formats.base import BARE, MIXED, Chunk, Wanted
from subflock.models.block import Reject
from subflock.models.errors import InputError

MAX_DEPTH = 64
_SHOWN_BYTES = 1 << 16
# BigQuery wraps each array, and MongoDB tags each number with its own type.
_WRAPPERS = {"list", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"}
_SCALARS = {float, int, bool, str, bytes, type(None)}


def parse_json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        try:  # Python itself writes NaN and Infinity, which strict parsers refuse.
            return json.loads(data)
        except (ValueError, RecursionError):
            raise InputError(
                f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
            ) from None


def shown(data: bytes) -> str:
    """Raw input as text for a rejects record."""
    return data[:_SHOWN_BYTES].decode(errors="backslashreplace")


def chunk_of(records: Sequence[Any], rows: Sequence[int], wanted: Wanted | None) -> Chunk:
    """Nested fields get dotted names. A record that is an error, or not a row at all, is rejected."""
    flat, kept, rejects = [], [], []
    for row, record in zip(rows, records, strict=True):
        try:
            flat.append(flatten(record))
            kept.append(row)
        except InputError as error:
            rejects.append(Reject(str(error), row=int(row)))
    names = [*wanted.numbers, *wanted.others] if wanted else []
    if not wanted:
        names = [name for record in flat for name in record]
    elif wanted.ignored is not None:
        names += sorted(set().union(*flat) - {*wanted.ignored}, key=str)
    columns = {
        name: column_of([record.get(name) for record in flat]) for name in dict.fromkeys(names)
    }
    return Chunk(pa.table(columns), np.array(kept, np.int64), rejects, untyped=True)


def flatten(record: Any) -> Mapping[str, Any]:
    if isinstance(record, InputError):
        raise record
    if isinstance(record, list | np.ndarray):
        return {BARE: record}
    if (fields := _fields(record)) is None:
        raise InputError(f"expected an object or an array of numbers, not {record!r:.40}")
    if _SCALARS.issuperset(map(type, fields.values())):
        return fields
    return dict(_leaves(fields, "", MAX_DEPTH))


def has_fields(kind: type) -> bool:
    """Whether this is a mapping, a named tuple, one of Beam's rows or a dataclass."""
    return issubclass(kind, Mapping) or hasattr(kind, "_asdict") or is_dataclass(kind)


def _fields(value: Any) -> Mapping[str, Any] | None:
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict"):
        return value._asdict()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields_of(value)}
    return None


def _leaves(record: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if not depth:
        raise InputError(f"fields are nested more than {MAX_DEPTH} deep")
    for name, given in record.items():
        is_batch_of_one = type(given) is list and len(given) == 1 and type(given[0]) in (dict, list)
        value = given[0] if is_batch_of_one else given
        if type(value) in _SCALARS or type(value) is list or (inner := _fields(value)) is None:
            yield f"{prefix}{name}", value
        elif is_spark_vector(inner):
            yield f"{prefix}{name}.values", inner
        elif len(inner) == 1 and str(tag := next(iter(inner))) in _WRAPPERS:
            yield f"{prefix}{name}", inner[tag]
        else:
            yield from _leaves(inner, f"{prefix}{name}.", depth - 1)


def column_of(values: list[Any]) -> pa.Array:
    """Values of one type keep it. A mixture becomes `MIXED` text, to be read value by value."""
    first = next((value for value in values if value is not None), None)
    is_vector = isinstance(first, list) and bool(first) and type(first[0]) in (int, float)
    try:
        return pa.array(values, pa.list_(pa.float64()) if is_vector else None)
    except (pa.ArrowException, OverflowError, ValueError, TypeError, RecursionError):
        return pa.array([_as_text(value) for value in values], MIXED)


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, date | Decimal | str):
        return re.sub("[\ud800-\udfff]", "\ufffd", str(value))
    try:
        return json.dumps(
            value.tolist() if isinstance(value, np.ndarray | np.generic) else value, default=str
        )
    except (RecursionError, ValueError):
        return f"a value nested more than {MAX_DEPTH} deep"
