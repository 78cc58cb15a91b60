"""Reads vectors out of Arrow columns, as lists, text, bytes or Spark's records."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns.numbers import numbers
from subflock.io.columns.values import Faults, from_polars, is_bytes, is_list, is_text, most_match
from subflock.models.block import MAX_DENSIFIED_WIDTH, wrong_width
from subflock.models.kernels.sparse import csr

_BASE64 = r"^([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)?$"
_SPARK_TEXT = r"^\s*\(\s*(?<size>\d+)\s*,\s*(?<indices>\[[^\]]*\])\s*,\s*(?<values>\[[^\]]*\])\s*\)"


class Vectors(NamedTuple):
    """One vector's `values` after another's. If any is sparse, `counts` and `indices` place them."""

    values: np.ndarray
    lengths: np.ndarray
    faults: Faults
    counts: np.ndarray | None = None
    indices: np.ndarray | None = None

    def matrix(self, width: int) -> tuple[Any, Faults]:
        """A row for each vector. One of another length is a fault."""
        fits, faults = self.lengths == width, dict(self.faults)
        for row in np.flatnonzero(~fits).tolist():
            fault = wrong_width(self.lengths[row], width).removeprefix("the row ")
            faults.setdefault(row, fault if self.lengths[row] else "is missing or empty")
        if self.counts is not None and self.indices is not None:
            fits[list(faults)] = False
            kept, ends = np.repeat(fits, self.counts), np.r_[0, np.cumsum(self.counts * fits)]
            sparse = csr((self.values[kept], self.indices[kept], ends), shape=(len(fits), width))
            sparse.sum_duplicates()
            return sparse.toarray() if width <= MAX_DENSIFIED_WIDTH else sparse, faults
        if fits.all():
            return self.values.reshape(len(fits), width), faults
        matrix = np.full((len(fits), width), np.nan, self.values.dtype)
        matrix[fits] = self.values[np.repeat(fits, self.lengths)].reshape(-1, width)
        return matrix, faults


def vectors(column: pa.Array) -> Vectors:
    if pa.types.is_struct(column.type):
        return _spark_vectors(column)
    if is_packed(column):
        return _packed_vectors(_packed(column))
    if is_text(column.type):
        return _text_vectors(column)
    if not is_list(column.type):
        faults = dict.fromkeys(range(len(column)), "is not an array")
        return Vectors(np.empty(0), np.zeros(len(column), np.int64), faults)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    items = column.flatten()
    if pa.types.is_struct(items.type) and items.type.num_fields == 1:
        items = items.flatten()[0]
    values, faults = numbers(items)
    owners = np.searchsorted(np.cumsum(lengths), list(faults), side="right").tolist()
    reasons = (f"has a value that {fault}" for fault in faults.values())
    return Vectors(values, lengths, dict(zip(owners, reasons, strict=True)))


def usual_length(lengths: np.ndarray) -> int:
    """The commonest but zero, or of several the first."""
    return Counter(lengths[lengths > 0].tolist() or [0]).most_common(1)[0][0]


def _text_vectors(column: pa.Array) -> Vectors:
    """As JSON, PostgreSQL, numpy, PyTorch and Spark print them."""
    text = pl.Series(column)
    if (spark := text.str.extract_groups(_SPARK_TEXT).struct.unnest())["size"].count():
        spark = spark.with_columns(pl.col("values").fill_null(text).str.replace(r"^\(", ""))
        return _spark_vectors(from_polars(spark.to_struct()))
    text = text.str.replace_all(r",\s*\w+=(\([^)]*\)|[^,)]*)|[A-Za-z][\w.]*\(|\)", "")
    text = text.str.strip_chars(" \t\r\n[]{}(").replace("", None)
    items = text.str.replace_all(r"\s*[,;|]\s*|\s+", ",").str.split(",")
    found = vectors(from_polars(items))
    shortened = text.str.contains("...", literal=True).fill_null(False).arg_true()
    cause = "was shortened with '...' when it was printed; save the full values"
    return found._replace(faults=found.faults | dict.fromkeys(shortened, cause))


def _spark_vectors(column: pa.StructArray) -> Vectors:
    """Records of `values` and, where they are sparse, their `indices` and the vector's `size`."""
    fields = dict(zip(column.type.names, column.flatten(), strict=True))
    values, counts, faults, *_ = found = vectors(fields["values"])
    if (places := fields.get("indices")) is None or places.null_count == len(places):
        return found
    is_sparse = places.is_valid().to_numpy(zero_copy_only=False)
    sizes = np.nan_to_num(numbers(fields.get("size", pa.nulls(len(column))))[0])
    lengths = np.where(is_sparse, sizes, counts).astype(np.int64)
    given = vectors(places)
    is_paired = is_sparse & (given.lengths == counts)
    indices = np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts)
    paired = given.values[np.repeat(is_paired, given.lengths)]
    indices[np.repeat(is_paired, counts)] = np.nan_to_num(paired, nan=-1)
    is_outside = (indices < 0) | (indices >= np.repeat(lengths, counts))
    bad = np.union1d(
        np.repeat(np.arange(len(column)), counts)[is_outside],
        np.flatnonzero(is_sparse & ~is_paired),
    )
    cause = "is a sparse vector with no size, or with indices that do not fit its size or values"
    return Vectors(values, lengths, faults | dict.fromkeys(bad.tolist(), cause), counts, indices)


def is_packed(column: pa.Array) -> bool:
    """Whether the values are bytes, as they are or in base64."""
    return is_bytes(column.type) or (is_text(column.type) and most_match(column[:100], _BASE64))


def _packed(column: pa.Array) -> pa.Array:
    if is_text(column.type):
        column = from_polars(pl.Series(column).str.decode("base64", strict=False))
    return column.cast(pa.large_binary()).fill_null(b"")


def _packed_vectors(column: pa.Array) -> Vectors:
    sizes = pc.binary_length(column).to_numpy()
    faults = {
        int(row): f"has {sizes[row]} bytes, which is no whole number of float32 values"
        for row in np.flatnonzero(sizes % 4)
    }
    usable = column.filter(sizes % 4 == 0) if faults else column
    offsets = np.frombuffer(usable.buffers()[1], np.int64)[usable.offset :]
    data = memoryview(usable.buffers()[2] or b"")[offsets[0] : offsets[len(usable)]]
    return Vectors(np.frombuffer(data, "<f4"), np.where(sizes % 4, 0, sizes // 4), faults)


def packed_type(column: pa.Array) -> str | None:
    """The type of float that a column of bytes holds, if any gives numbers of a usual size."""
    words = _packed_vectors(_packed(column[:200])).values
    halves, octets = words.view("<u2"), words.view(np.uint8).reshape(-1, 4)
    if not halves.any():
        return "float32" if len(words) else None

    def are_usual(values: np.ndarray) -> bool:
        with np.errstate(invalid="ignore"):
            return bool(np.mean((values == 0) | (abs(values) > 1e-15) & (abs(values) < 1e15)) > 0.9)

    # Sign and exponent take few values. In 16-bit floats they fill every second byte.
    second, fourth = (np.bincount(octets[:, at], minlength=256)[1:] for at in (1, 3))
    commonest = np.sort(fourth)[-48:].sum()
    if 2 * np.minimum(second, fourth).sum() > fourth.sum() and commonest > 0.95 * fourth.sum():
        return "float16 or bfloat16" if len(words) > 100 else None
    if are_usual(words) and words[::2].view("<u4").any():
        return "float32"
    return "float64" if are_usual(words[: len(words) // 2 * 2].view("<f8")) else None
