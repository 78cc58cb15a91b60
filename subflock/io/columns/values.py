"""Reads numbers, vectors and times out of Arrow columns, however they were stored."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

_LONGEST_KEY = 1024
TIME_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # In microseconds.
_GAPS = ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "?", "-", "\\n", "."]
_TRUTHS = {"true": "1", "false": "0"}
_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp() * 1e6

Faults = dict[int, str]  # What is wrong with the value, by its position.


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_floating(kind)
        or types.is_integer(kind)
        or types.is_decimal(kind)
        or types.is_boolean(kind)
    )


def is_list(kind: pa.DataType) -> bool:
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def spells_integers(column: pa.Array) -> bool:
    """Whether this is text that int64 gives back letter for letter."""
    return is_text(column.type) and bool(
        pc.all(pc.match_substring_regex(column, r"^(0|-?[1-9][0-9]{0,17})$")).as_py()
    )


def flattened(table: pa.Table) -> pa.Table:
    """Nested fields as columns with dotted names, and dictionary columns as their values."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    for index, kind in enumerate(table.schema.types):
        if pa.types.is_dictionary(kind):
            table = table.set_column(
                index, table.column_names[index], table[index].cast(kind.value_type)
            )
    # BigQuery exports an array as {list: [{element}]}.
    lists = [is_list(kind) and pa.types.is_struct(kind.value_type) for kind in table.schema.types]
    return table.rename_columns(
        [
            n.removesuffix(".list") if wraps else n
            for n, wraps in zip(table.column_names, lists, strict=True)
        ]
    )


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, in a form that all of Arrow's functions take."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def precision_for(kinds: list[pa.DataType]) -> pa.DataType:
    """float32 if it holds every value of these types exactly, else float64."""
    narrow = {
        pa.float32(),
        pa.float16(),
        pa.bool_(),
        pa.int8(),
        pa.uint8(),
        pa.int16(),
        pa.uint16(),
    }
    return pa.float32() if narrow.issuperset(kinds) else pa.float64()


def numbers(column: pa.Array, *, decimal_comma: bool = False) -> tuple[np.ndarray, Faults]:
    """Gaps become NaN. So does anything else that is no number, and that is a fault."""
    if is_number(column.type) or pa.types.is_null(column.type):
        return column.cast(precision_for([column.type]), safe=False).to_numpy(
            zero_copy_only=False
        ), {}
    if not is_text(column.type):
        wrong = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False)).tolist()
        return np.full(len(column), np.nan), dict.fromkeys(wrong, f"is {column.type}, not a number")
    if not decimal_comma:
        with suppress(pa.ArrowInvalid):  # Most columns need no more than this.
            return column.cast(pa.float64()).to_numpy(zero_copy_only=False), {}
    text = pl.Series(column).str.strip_chars()
    values = (
        text.str.replace(".", "x", literal=True).str.replace(",", ".", literal=True)
        if decimal_comma
        else text
    ).cast(pl.Float64, strict=False)
    odd = (values.is_null() & text.is_not_null()).arg_true()
    result, faults = values.to_numpy(writable=True), {}
    if len(odd):
        words = text[odd].str.to_lowercase()
        retried = _undressed(words.replace(_TRUTHS), decimal_comma).cast(pl.Float64, strict=False)
        result[odd.to_numpy()] = retried.to_numpy()
        wrong = odd.filter(retried.is_null() & ~words.is_in(_GAPS)).to_list()
        faults = {
            row: f"is {value[:40]!r}, not a number"
            for row, value in zip(wrong, text[wrong], strict=True)
        }
    return result, faults


def _undressed(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Numbers as spreadsheets show them, without currency, grouping, brackets or a per cent sign."""
    point, group = (",", r"[.\s'’]") if decimal_comma else (r"\.", r"[,\s'’]")  # noqa: RUF001
    text = (
        text.str.normalize("NFKC")
        .str.replace_all("\u2212", "-")
        .str.replace_all(r"\s*[$€£¥]\s*|^'", "")
    )
    text = text.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}").str.replace(r"\s*%$", "e-2")
    grouped = text.str.contains(
        rf"^[-+]?\d{{1,3}}({group}\d{{2,3}})*{group}\d{{3}}({point}\d*)?(e-2)?$"
    )
    text = text.str.replace_all(group, "").zip_with(grouped, text)
    return text.str.replace(",", ".", literal=True) if decimal_comma else text


class Vectors(NamedTuple):
    values: np.ndarray  # One vector after another.
    lengths: np.ndarray
    faults: Faults


def vectors(column: pa.Array) -> Vectors:
    """Reads lists, text such as `[1,2]`, `{1,2}` or `[1. 2.]`, and little-endian float32 bytes."""
    if is_text(column.type):
        return _text_vectors(column)
    if is_bytes(column.type):
        return _packed_vectors(column)
    if not is_list(column.type):
        return Vectors(
            np.empty(0),
            np.zeros(len(column), np.int64),
            dict.fromkeys(range(len(column)), "is not an array"),
        )
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    items = column.flatten()
    if pa.types.is_struct(items.type) and items.type.num_fields == 1:
        items = items.flatten()[0]
    values, faults = numbers(items)
    owners = (
        np.searchsorted(np.cumsum(lengths), list(faults), side="right").tolist() if faults else []
    )
    return Vectors(
        values,
        lengths,
        {
            row: f"has a value that {fault}"
            for row, fault in zip(owners, faults.values(), strict=True)
        },
    )


def usual_length(lengths: np.ndarray) -> int:
    """The commonest but zero, or of several the first."""
    return Counter(lengths[lengths > 0].tolist() or [0]).most_common(1)[0][0]


def _text_vectors(column: pa.Array) -> Vectors:
    text = pl.Series(column).str.strip_chars(" \t\r\n[]{}()").replace("", None)
    items = text.str.replace_all(r"\s*[,;]\s*|\s+", ",").str.split(",")
    found = vectors(items.to_arrow(compat_level=pl.CompatLevel.oldest()))
    shortened = text.str.contains("...", literal=True).fill_null(False).arg_true()
    found.faults.update(
        dict.fromkeys(
            shortened, "was shortened with '...' when numpy printed it; save the full values"
        )
    )
    return found


def _packed_vectors(column: pa.Array) -> Vectors:
    column = column.cast(pa.large_binary()).fill_null(b"")
    sizes = pc.binary_length(column).to_numpy()
    faults = {
        int(row): f"has {sizes[row]} bytes, which is no whole number of float32 values"
        for row in np.flatnonzero(sizes % 4)
    }
    usable = column.filter(sizes % 4 == 0) if faults else column
    offsets = np.frombuffer(usable.buffers()[1], np.int64)[usable.offset :]
    data = memoryview(usable.buffers()[2] or b"")[offsets[0] : offsets[len(usable)]]
    return Vectors(np.frombuffer(data, "<f4"), np.where(sizes % 4, 0, sizes // 4), faults)


def times(column: pa.Array, unit: str) -> tuple[np.ndarray, Faults]:
    """Microseconds since 1970, from timestamps, ISO 8601 text (UTC unless it says) or numbers."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        column, unit = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64()), "us"
    counted, unread = numbers(column)
    micros = counted.astype(np.float64) * TIME_UNITS[unit]
    faults: Faults = {}
    for row in unread:
        try:
            moment = datetime.fromisoformat(str(column[row].as_py()).strip().removesuffix(" UTC"))
            micros[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6
        except ValueError:
            faults[row] = f"is {str(column[row].as_py())[:40]!r}, neither a number nor ISO 8601"
    usable = np.abs(micros) < _LATEST
    usable &= ~(micros < -_LATEST / 4)
    for row in np.flatnonzero(~usable).tolist():
        too_large = f"is out of range for a time in {unit}; set --time_unit"
        faults.setdefault(row, "is missing" if np.isnan(micros[row]) else too_large)
    return np.where(usable, micros, 0).round().astype(np.int64), faults


def keys(column: pa.Array) -> tuple[np.ndarray, Faults]:
    """As text, or None. A whole number is the same key however its column was typed."""
    texts = [
        value
        if value is None
        else str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for value in column.to_pylist()
    ]
    long = (row for row, text in enumerate(texts) if text and len(text) > _LONGEST_KEY)
    return np.array(texts, object), dict.fromkeys(long, f"is over {_LONGEST_KEY:,} characters long")
