"""Whatever a user's PCollection holds becomes blocks and rejects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from subflock.io.columns.choice import ColumnChoice, choose_layout
from subflock.io.formats.base import Chunk
from subflock.io.formats.records import chunk_of, has_fields
from subflock.io.parts import Part
from subflock.models.block import Block, Reject, as_matrix
from subflock.models.errors import InputError
from subflock.models.model import Model

BATCH_ROWS = 2048
_SEQUENCES = (list, tuple, np.ndarray)


def is_single_row(element: Any) -> bool:
    """Whatever is not known to hold many rows counts as one, and may later be rejected as one."""
    if type(element) is dict:
        return True
    if isinstance(element, np.ndarray):
        return element.ndim != 2
    if type(element) is list:
        return not (element and isinstance(element[0], _SEQUENCES))
    is_batch = isinstance(element, Part | Block | Reject | pa.RecordBatch | pa.Table)
    return not (is_batch or _is_data_frame(element) or hasattr(element, "tocsr"))


def _is_data_frame(element: Any) -> bool:
    return hasattr(element, "__arrow_c_stream__") and hasattr(element, "columns")


class ElementConverter:
    """Converts elements. `Block.rows` gives each row's position in what was converted."""

    def __init__(self, choice: ColumnChoice, model_columns: tuple[str, ...] = ()) -> None:
        self._choice, self._model_columns = choice, model_columns

    @classmethod
    def for_model(cls, model: Model | None, choice: ColumnChoice) -> "ElementConverter":
        return cls(choice.for_model(model), model.columns) if model else cls(choice)

    def of_batch(self, element: Any) -> Iterable[Block | Reject]:
        if isinstance(element, Part):
            return element
        if isinstance(element, Block | Reject):
            return [element]
        if hasattr(element, "tocsr"):  # One of scipy's sparse matrices.
            return [Block(as_matrix(element), rows=np.arange(element.shape[0]))]
        if isinstance(element, _SEQUENCES):
            return _of_vectors(element, range(len(element)))
        return self._of_chunk(Chunk.whole(pa.table(element), 0))

    def of_rows(self, rows: Sequence[Any]) -> Iterator[Block | Reject]:
        named = set(filter(has_fields, set(map(type, rows))))
        if not named:
            yield from _of_vectors(rows, range(len(rows)))
            return
        plain = [place for place, row in enumerate(rows) if type(row) not in named]
        yield from _of_vectors([rows[place] for place in plain], plain)
        places = [place for place, row in enumerate(rows) if type(row) in named]
        chunk = chunk_of([rows[place] for place in places], places, None)
        if isinstance(rows[places[0]], Mapping):
            # Workers must agree on the columns' order, which mappings do not promise.
            chunk.table = chunk.table.select(
                sorted(chunk.table.column_names, key=lambda name: (len(name), name))
            )
        # Digits that a user has typed as text are a code.
        chunk.untyped = False
        for item in self._of_chunk(chunk):
            yield item._replace(record=rows[item.row or 0]) if isinstance(item, Reject) else item

    def _of_chunk(self, chunk: Chunk) -> Iterator[Block | Reject]:
        try:
            layout = choose_layout(
                chunk, self._choice, model_columns=self._model_columns, by_name_only=True
            )
        except InputError as error:
            yield from chunk.rejects
            records = chunk.table.to_pylist() or [None] * len(chunk.rows)
            for row, record in zip(chunk.rows.tolist(), records, strict=True):
                yield Reject(str(error), row=row, record=record)
            return
        block, rejects = layout.to_block(chunk)
        yield from rejects
        if len(block):
            yield block


def _of_vectors(vectors: Any, places: Sequence[int]) -> Iterator[Block | Reject]:
    if not len(places):
        return
    try:
        yield Block(as_matrix(vectors), rows=np.asarray(places))
        return
    except InputError:
        pass  # Some row is bad or of another length: find out which.
    by_width: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for place, vector in zip(places, vectors, strict=True):
        try:
            row = as_matrix([vector])
            by_width[row.shape[1]][place] = row
        except InputError as error:
            yield Reject(str(error), row=place, record=vector)
    for rows in by_width.values():
        yield Block(np.concatenate(list(rows.values())), rows=np.array(list(rows)))


def placeless(item: Block | Reject) -> Block | Reject:
    """A position in a batch of our own making means nothing to the user."""
    return item._replace(row=None) if isinstance(item, Reject) else replace(item, rows=None)
