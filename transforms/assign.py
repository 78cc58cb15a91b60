"""AssignClusters: labels rows with a model of either algorithm."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsList, TaggedOutput
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.columns.choice import ColumnChoice
from subflock.io.elements import BATCH_ROWS, ElementConverter, is_single_row
from subflock.io.formats.saved_model import load_model
from subflock.models.block import Block, Reject
from subflock.models.model import Model
from subflock.transforms.rejects import REJECTS, RejectingTransform


class Assignment(NamedTuple):
    """One row's cluster; -1 is noise. `element` is the row itself, if it came as an element."""

    cluster: int
    score: float
    id: Any = None
    file: str | None = None
    row: int | None = None
    element: Any = None


class LabelledBlock(NamedTuple):
    block: Block
    clusters: np.ndarray
    scores: np.ndarray

    def assignments(self) -> Iterator[Assignment]:
        block, blank = self.block, [None] * len(self.block)
        ids = blank if block.ids is None else block.ids.to_pylist()
        rows = blank if block.rows is None else block.rows.tolist()
        return map(
            Assignment,
            self.clusters.tolist(),
            self.scores.tolist(),
            ids,
            [block.file] * len(block),
            rows,
        )


def labelled(
    model: Model | None, items: Iterable[Block | Reject]
) -> Iterator[LabelledBlock | Reject]:
    for item in items:
        if isinstance(item, Reject):
            yield item
        elif model is None:
            yield from (item.reject(row, "no model yet") for row in range(len(item)))
        else:
            block, rejects = model.admit(item)
            yield from rejects
            if len(block):
                yield LabelledBlock(block, *model.label(block))


def converter_for(model: Model | None, choice: ColumnChoice) -> ElementConverter:
    choice = replace(choice, gaps_are_harmless=bool(model and model.takes_gaps))
    return ElementConverter(choice, model.columns if model else ())


class AssignClusters(RejectingTransform):
    """Rows, as `FitRPHash` takes them, to a `PCollection[Assignment]`.

    Args:
        model: A model, the path of a saved one, or a `PCollection` of them. With a collection,
            a row gets the model of its own window, and of those the one that saw the most rows.
        batched: Whether to emit a `LabelledBlock` for each batch of rows instead, which is far
            cheaper. Single rows then lose their own timestamps, but keep their windows.
        **choice: For rows with named fields: `vector_field`, `id_field` or `missing`.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | beam.PCollection,
        *,
        batched: bool = False,
        **choice: Any,
    ) -> None:
        super().__init__()
        self._model = load_model(model) if isinstance(model, str | os.PathLike) else model
        if not isinstance(self._model, Model | beam.PCollection):
            raise TypeError(
                f"expected a model, a path or a PCollection; an estimator's is `model_`, not {model!r}"
            )
        self._assign = _Assign(ColumnChoice(**choice), batched)

    def expand(self, rows: beam.PCollection) -> Any:
        if isinstance(self._model, Model):
            models = [self._model.without_coreset()]
        else:
            models = AsList(
                self._model | "Lighten" >> beam.Map(lambda model: model.without_coreset())
            )
        outputs = rows | beam.ParDo(self._assign, models).with_outputs(REJECTS, main="labels")
        return self._result(outputs.labels, outputs[REJECTS])


class _Assign(beam.DoFn):
    def __init__(self, choice: ColumnChoice, batched: bool) -> None:
        self._choice, self._batched = choice, batched

    def start_bundle(self) -> None:
        self._waiting: dict[Any, list[tuple[Any, Any]]] = defaultdict(list)
        self._models: dict[Any, Model | None] = {}

    def process(
        self,
        element: Any,
        models: list[Model],
        where: Any = beam.DoFn.WindowParam,
        timestamp: Any = beam.DoFn.TimestampParam,
    ) -> Iterable[Any]:
        if where not in self._models:
            self._models[where] = max(models, key=lambda model: model.rows.used, default=None)
        if not is_single_row(element):
            return self._label_batch(element, self._models[where])
        self._waiting[where].append((element, timestamp))
        return self._label_rows(where) if len(self._waiting[where]) >= BATCH_ROWS else ()

    def finish_bundle(self) -> Iterator[Any]:
        for where in list(self._waiting):
            yield from self._label_rows(where)

    def _label_batch(self, element: Any, model: Model | None) -> Iterator[Any]:
        for item in labelled(model, converter_for(model, self._choice).of_batch(element)):
            if isinstance(item, Reject):
                yield TaggedOutput(REJECTS, item)
            else:
                yield from [item] if self._batched else item.assignments()

    def _label_rows(self, where: Any) -> Iterator[Any]:
        rows, timestamps = zip(*self._waiting.pop(where), strict=True)
        model, windows = self._models[where], (where,)
        for item in labelled(model, converter_for(model, self._choice).of_rows(rows)):
            if isinstance(item, Reject):
                place = item.row or 0
                yield TaggedOutput(
                    REJECTS,
                    WindowedValue(
                        item._replace(row=None, record=rows[place]), timestamps[place], windows
                    ),
                )
            elif self._batched:
                yield WindowedValue(
                    item._replace(block=replace(item.block, rows=None)), max(timestamps), windows
                )
            else:
                for found in item.assignments():
                    place = found.row or 0
                    assignment = Assignment(
                        found.cluster, found.score, found.id, element=rows[place]
                    )
                    yield WindowedValue(assignment, timestamps[place], windows)
