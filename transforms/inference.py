"""Saved models for Beam's RunInference."""

import os
from collections.abc import Sequence
from typing import Any

from apache_beam.ml.inference.base import ModelHandler, PredictionResult

from subflock.io.columns.choice import ColumnChoice
from subflock.io.elements import BATCH_ROWS, ElementConverter
from subflock.io.formats.saved_model import load_model
from subflock.models.block import Reject
from subflock.models.labels import Assignment, labelled
from subflock.models.model import Model


class ClusterModelHandler(ModelHandler):
    """Gives each single row a `PredictionResult` whose `inference` is an `Assignment`.

    Args:
        path: A saved model of either algorithm. RunInference's `model_metadata_pcoll` can change it.
        vector_field: For rows with named fields, the one that holds the vector.
        id_field: The one that names each row.
        missing: "keep" or "reject" rows with gaps; "auto" keeps them if they are common.

    A row that cannot be labelled gets a `Reject` as its `inference`, and its batch goes on.

    Example:
        >>> rows | RunInference(ClusterModelHandler("topics/model.avro"))
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        vector_field: str | None = None,
        id_field: str | None = None,
        missing: str = "auto",
    ) -> None:
        super().__init__()
        self._path = os.fspath(path)
        self._choice = ColumnChoice(vector_field=vector_field, id_field=id_field, missing=missing)

    def load_model(self) -> Model:
        return load_model(self._path)

    def update_model_path(self, model_path: str | None = None) -> None:
        self._path = model_path or self._path

    def batch_elements_kwargs(self) -> dict[str, int]:
        return {"min_batch_size": 64, "max_batch_size": BATCH_ROWS}

    def get_metrics_namespace(self) -> str:
        return "subflock"

    def run_inference(
        self, batch: Sequence[Any], model: Model, inference_args: Any = None
    ) -> list[PredictionResult]:
        found: dict[int | None, Assignment | Reject] = {}
        for item in labelled(model, ElementConverter.for_model(model, self._choice).of_rows(batch)):
            for one in [item] if isinstance(item, Reject) else item.assignments():
                found[one.row] = one._replace(row=None)
        return [PredictionResult(row, found[place], self._path) for place, row in enumerate(batch)]
