"""What a column holds, judged from a sample of it."""

from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns.values import is_list, is_number, is_text, numbers, vectors


class Kind(Enum):
    NUMBER = "number"
    VECTOR = "vector"
    TIME = "timestamp"
    TEXT = "text"
    EMPTY = "no values"
    OTHER = "not numbers"


def kind_of(column: pa.Array, *, decimal_comma: bool = False) -> Kind:
    """Text is a number or a vector if most of its values are; the rest will be rejected."""
    if is_number(column.type):
        return Kind.NUMBER if column.null_count < len(column) else Kind.EMPTY
    if pa.types.is_temporal(column.type):
        return Kind.TIME
    if column.null_count == len(column):
        return Kind.EMPTY
    if is_list(column.type):
        found = vectors(column)
        return (
            Kind.VECTOR if 2 * len(found.faults) < np.count_nonzero(found.lengths) else Kind.OTHER
        )
    if not is_text(column.type):
        return Kind.OTHER
    values, faults = numbers(column, decimal_comma=decimal_comma)
    read = np.count_nonzero(~np.isnan(values))
    if read >= len(faults):
        return Kind.NUMBER if read else Kind.EMPTY
    for kind, form in [
        (Kind.VECTOR, r"^\s*[\[{(]\s*[-+.\d][-+.\deE]*[\s,;]"),
        (Kind.TIME, r"^\s*\d{4}-\d\d-\d\d"),
    ]:
        if 2 * pc.sum(pc.match_substring_regex(column, form)).as_py() > len(faults):
            return kind
    return Kind.TEXT
