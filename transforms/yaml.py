"""Transforms for Beam YAML, whose rows in and out must have schemas."""

from typing import Any, NamedTuple

import apache_beam as beam

from subflock.io.formats.writers import json_line
from subflock.transforms.assign import AssignClusters
from subflock.transforms.p3c import FitP3C
from subflock.transforms.rphash import FitRPHash


class ClusterRow(NamedTuple):
    """`description` is the cluster's entry of `clusters.json`."""

    cluster: int
    size: int
    description: str


class LabelRow(NamedTuple):
    id: str
    cluster: int
    score: float


def _clusters(models: beam.PCollection) -> beam.PCollection:
    def rows(model: Any) -> list[ClusterRow]:
        return [
            ClusterRow(found["id"], found["size"], json_line(found).decode().rstrip())
            for found in model.clusters()
        ]

    return models | "Clusters" >> beam.FlatMap(rows).with_output_types(ClusterRow)


@beam.ptransform_fn
def RPHashClusters(rows: beam.PCollection, **config: Any) -> beam.PCollection:
    return _clusters(rows | FitRPHash(**config))


@beam.ptransform_fn
def P3CClusters(rows: beam.PCollection, **config: Any) -> beam.PCollection:
    return _clusters(rows | FitP3C(**config))


@beam.ptransform_fn
def Labels(rows: beam.PCollection, model: str, **config: Any) -> beam.PCollection:
    to_row = beam.Map(
        lambda found: LabelRow(
            "" if found.id is None else str(found.id), found.cluster, found.score
        )
    )
    return rows | AssignClusters(model, **config) | "Rows" >> to_row.with_output_types(LabelRow)
