"""Transforms for Beam YAML, whose rows in and out must have schemas.

Each takes its Python transform's parameters, and `error_handling` with the name of an `output`.
"""

from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type

from subflock.io.formats.writers import json_line
from subflock.models.errors import InputError
from subflock.transforms import AssignClusters, FitP3C, FitRPHash

_LABEL_FIELDS = {"cluster": int, "score": float}


class ClusterRow(NamedTuple):
    """`description` is the cluster's entry of `clusters.json`."""

    cluster: int
    size: int
    description: str


@beam.ptransform_fn
def RPHashClusters(rows: beam.PCollection, error_handling: Any = None, **config: Any) -> Any:
    """`FitRPHash`, with a `ClusterRow` for each cluster."""
    return _applied(rows, FitRPHash(**config), _cluster_rows(), error_handling)


@beam.ptransform_fn
def P3CClusters(rows: beam.PCollection, error_handling: Any = None, **config: Any) -> Any:
    """`FitP3C`, with a `ClusterRow` for each cluster."""
    return _applied(rows, FitP3C(**config), _cluster_rows(), error_handling)


@beam.ptransform_fn
def Labels(rows: beam.PCollection, model: str, error_handling: Any = None, **config: Any) -> Any:
    """`AssignClusters`: each row with its `cluster` and `score`. A name that is taken gets `input_`."""
    fields = dict(named_fields_from_element_type(rows.element_type))
    names = {name: f"input_{name}" if name in _LABEL_FIELDS else name for name in fields}

    def row(found: Any) -> beam.Row:
        own = {new: getattr(found.element, name) for name, new in names.items()}
        return beam.Row(**own, cluster=found.cluster, score=found.score)

    schema = {names[name]: kind for name, kind in fields.items()} | _LABEL_FIELDS
    to_rows = beam.Map(row).with_output_types(RowTypeConstraint.from_fields(list(schema.items())))
    return _applied(rows, AssignClusters(model, batched=False, **config), to_rows, error_handling)


def _cluster_rows() -> beam.PTransform:
    def rows(model: Any) -> list[ClusterRow]:
        return [
            ClusterRow(found["id"], found["size"], json_line(found).decode().rstrip())
            for found in model.clusters()
        ]

    return beam.FlatMap(rows).with_output_types(ClusterRow)


def _applied(rows: beam.PCollection, transform: Any, to_rows: Any, error_handling: Any) -> Any:
    if not error_handling:
        return rows | transform | "Rows" >> to_rows
    if set(error_handling) != {"output"}:
        raise InputError("error_handling takes the name of an `output`, and nothing else")
    output, rejects = rows | transform.with_rejects()
    # These are the fields of Beam's own error rows.
    errors = rejects | "Errors" >> beam.Map(
        lambda r: beam.Row(element=r.record, msg=str(r.reason), stack="")
    )
    return {"good": output | "Rows" >> to_rows, error_handling["output"]: errors}
