"""AssignClusters: labels rows with a model of either algorithm."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.columns.choice import ColumnChoice
from subflock.io.elements import BATCH_ROWS, ElementConverter, is_single_row
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.labels import Assignment, LabelledBlock, labelled
from subflock.models.model import Model, RowCounts
from subflock.transforms.base import REJECTS, ModelOrPath, RejectingTransform, count_rows, loaded
from subflock.transforms.gathering import require_unchosen


class AssignClusters(RejectingTransform):
    """Rows, as `FitRPHash` takes them, to an `Assignment` for each.

    Args:
        model: A model, the path of a saved one, or a `PCollection` of them. With a collection,
            a row gets the model of its own window, and of those the one that saw the most rows.
        batched: Whether to emit a `LabelledBlock` for each batch of rows instead, which is far
            cheaper. Single rows then lose their own timestamps, but keep their windows.
        counts_rows: Whether to add the rows to the metrics, as a fit of them would already have.
        vector_field: For rows with named fields, the one that holds the vector.
        id_field: The one that names each row.
        missing: "keep" or "reject" rows with gaps; "auto" keeps them if they are common.

    Example:
        >>> labels, rejects = rows | AssignClusters(rows | FitRPHash(10)).with_rejects()
    """

    def __init__(
        self,
        model: ModelOrPath | beam.PCollection,
        *,
        batched: bool = False,
        counts_rows: bool = False,
        vector_field: str | None = None,
        id_field: str | None = None,
        missing: str = "auto",
    ) -> None:
        super().__init__()
        self._model = loaded(model)
        if not isinstance(self._model, Model | beam.PCollection):
            raise TypeError(
                f"expected a model, a path or a PCollection; an estimator's is `model_`, not {model!r}"
            )
        self._choice = ColumnChoice(vector_field=vector_field, id_field=id_field, missing=missing)
        self._batched, self._counts_rows = batched, counts_rows

    def expand(self, rows: beam.PCollection) -> Any:
        require_unchosen(rows, self._choice)
        if isinstance(self._model, Model):
            models = [self._model]
        elif self._model.windowing.windowfn.is_merging():
            raise InputError(
                "a row cannot look up the model of a session, or of any window that merges"
            )
        elif rows.windowing.windowfn == GlobalWindows() != self._model.windowing.windowfn:
            raise InputError("the models have windows and the rows have none; see AssignLatest")
        else:
            models = AsList(
                self._model | "Lighten" >> beam.Map(lambda model: model.without_coreset())
            )
        assign = beam.ParDo(_Assign(self._choice, self._batched, self._counts_rows), models)
        typed = assign.with_output_types(LabelledBlock if self._batched else Assignment)
        outputs = rows | typed.with_outputs(REJECTS, main="labels")
        return self._result(outputs.labels, outputs[REJECTS], counted=self._counts_rows)


class _Assign(beam.DoFn):
    def __init__(self, choice: ColumnChoice, batched: bool, counts_rows: bool) -> None:
        self._choice, self._batched, self._counts_rows = choice, batched, counts_rows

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

    def _labelled(self, model: Model | None, items: Iterable[Block | Reject]) -> Iterator[Any]:
        for item in labelled(model, items):
            if self._counts_rows and isinstance(item, LabelledBlock):
                count_rows(RowCounts(used=len(item.block)))
            yield item

    def _label_batch(self, element: Any, model: Model | None) -> Iterator[Any]:
        for item in self._labelled(
            model, ElementConverter.for_model(model, self._choice).of_batch(element)
        ):
            if isinstance(item, Reject):
                yield TaggedOutput(REJECTS, item)
            else:
                yield from [item] if self._batched else item.assignments()

    def _label_rows(self, where: Any) -> Iterator[Any]:
        rows, timestamps = zip(*self._waiting.pop(where), strict=True)
        model, windows = self._models[where], (where,)
        for item in self._labelled(
            model, ElementConverter.for_model(model, self._choice).of_rows(rows)
        ):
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
