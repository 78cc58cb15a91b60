"""AssignClusters: labels rows with a model of either algorithm."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.columns.choice import ColumnChoice
from subflock.io.elements import ElementConverter, is_single_row, placeless
from subflock.models.block import Reject
from subflock.models.errors import InputError
from subflock.models.labels import Assignment, LabelledBlock, labelled
from subflock.models.model import Model, RowCounts
from subflock.transforms.base import REJECTS, ModelOrPath, RejectingTransform, count_rows, loaded
from subflock.transforms.gathering import Gatherer, require_unchosen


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
        text_field: The field of text, for `embed`.
        embed: The encoder that made the model's rows from text.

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
        text_field: str | None = None,
        embed: str | None = None,
    ) -> None:
        super().__init__()
        self._model = loaded(model)
        if not isinstance(self._model, Model | beam.PCollection):
            raise TypeError(
                f"expected a model, a path or a PCollection; an estimator's is `model_`, not {model!r}"
            )
        self._choice = ColumnChoice(
            vector_field=vector_field,
            id_field=id_field,
            missing=missing,
            text_field=text_field,
            embed=embed,
        )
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


class _Assign(Gatherer):
    def __init__(self, choice: ColumnChoice, batched: bool, counts_rows: bool) -> None:
        self._choice, self._batched, self._counts_rows = choice, batched, counts_rows

    def start_bundle(self) -> None:
        super().start_bundle()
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
        if is_single_row(element):
            return self._gathered(where, element, timestamp)
        return self._label_batch(where, element)

    def _labelled(self, where: Any, convert: Any, element: Any) -> Iterator[Any]:
        model = self._models[where]
        converter = ElementConverter.for_model(model, self._choice)
        for item in labelled(model, convert(converter, element)):
            if self._counts_rows and isinstance(item, LabelledBlock):
                count_rows(RowCounts(used=len(item.block)))
            yield item

    def _label_batch(self, where: Any, element: Any) -> Iterator[Any]:
        for item in self._labelled(where, ElementConverter.of_batch, element):
            if isinstance(item, Reject):
                yield TaggedOutput(REJECTS, item)
            else:
                yield from [item] if self._batched else item.assignments()

    def _flushed(self, where: Any, rows: list[Any], stamps: list[Any]) -> Iterator[Any]:
        windows = (where,)
        for item in self._labelled(where, ElementConverter.of_rows, rows):
            if isinstance(item, Reject):
                place = item.row or 0
                reject = item._replace(row=None, record=rows[place])
                yield TaggedOutput(REJECTS, WindowedValue(reject, stamps[place], windows))
            elif self._batched:
                yield WindowedValue(
                    item._replace(block=placeless(item.block)), max(stamps), windows
                )
            else:
                for cluster, score, id_, _, place, _ in item.assignments():
                    assignment = Assignment(cluster, score, id_, element=rows[place])
                    yield WindowedValue(assignment, stamps[place], windows)
