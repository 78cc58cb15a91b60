"""The jobs on files: fit, assign, or both, each as one Beam graph that ends by publishing."""

from argparse import Namespace
from collections import Counter
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsList

from subflock.io.columns.layout import Layout
from subflock.io.folder import CLUSTERS_FILE, ResultFolder
from subflock.io.formats.files import exists
from subflock.io.input import MAX_PARTS, Input
from subflock.models.model import Model, RowCounts
from subflock.models.p3c.model import P3CModel
from subflock.models.steps import require_mostly_used
from subflock.pipelines.engine import Engine
from subflock.pipelines.settings import column_choice
from subflock.pipelines.shards import Shard, WriteAssignments, WriteRejects
from subflock.transforms import AssignClusters, ReadVectors
from subflock.transforms.passes import FAN_IN
from subflock.transforms.rejects import RejectingTransform
from subflock.transforms.spool import Spool


class BatchJob:
    """Opens the input when made, so that most mistakes show before any runner starts."""

    def __init__(
        self, options: Namespace, engine: Engine, work: RejectingTransform | Model
    ) -> None:
        """`work` is the transform to fit with, or the model to assign with."""
        self._options, self.engine, self._work = options, engine, work
        self.folder = ResultFolder.at(options.output)
        model = work if isinstance(work, Model) else None
        self.input = Input.open(
            options.input, column_choice(options, model), model.columns if model else ()
        )

    def run(self) -> None:
        with self.folder.cleaned_up_on_failure(), self.engine.pipeline() as pipeline:
            if isinstance(self._work, Model):
                self._assign(self._read(pipeline), self._work)
            else:
                self._fit(self._read(pipeline), self._work)

    def _assign(self, parts: beam.PCollection, model: Model) -> None:
        labels, rejects = parts | AssignClusters(model, batched=True).with_rejects()
        self._publish(parts.pipeline | "Model" >> beam.Create([model]), labels, rejects)

    def _fit(self, parts: beam.PCollection, fit: RejectingTransform) -> None:
        options = self._options
        rereads = options.command == "p3c" or options.refine or not options.no_assign
        if rereads and self.input.slow:
            parts |= Spool(self.folder.staging)
        fitted, rejects = parts | fit.with_rejects()
        model = fitted | beam.Map(_without_constants, self.input.layout)
        # The fit has already reported the rows that assigning will reject again.
        labels = (
            None
            if options.no_assign
            else (parts | AssignClusters(fitted, batched=True).with_rejects())[0]
        )
        self._publish(model, labels, rejects)

    def _read(self, pipeline: beam.Pipeline) -> beam.PCollection:
        # More parts than FAN_IN are merged by grouping, which takes Flink much managed memory.
        most = 1 if self.engine.is_local else FAN_IN if self.engine.runs_on("Flink") else MAX_PARTS
        parts = self._options.parts
        return pipeline | ReadVectors(
            self.input, parts=min(most, self.input.natural_parts) if parts is None else parts
        )

    def _publish(
        self, model: beam.PCollection, labels: beam.PCollection | None, rejects: beam.PCollection
    ) -> None:
        shards = [rejects | "WriteRejects" >> beam.ParDo(WriteRejects(self.folder))]
        if labels is not None:
            shards.append(
                labels
                | "WriteAssignments"
                >> beam.ParDo(WriteAssignments(self.folder, self._options.output_format))
            )
        every_shard = AsList(shards | "Shards" >> beam.Flatten())
        _ = model | "Publish" >> beam.Map(
            _publish,
            every_shard,
            self.folder,
            self.input.layout,
            self.input.describe(),
            labels is not None,
        )


def _without_constants(model: Model, layout: Layout) -> Model:
    """Only a whole pass can tell that a column is constant. A vector keeps all its values."""
    is_table = len(layout.scalars) == len(layout.features)
    return model.without_constant_columns() if is_table else model


def _publish(
    model: Model,
    shards: list[Shard],
    folder: ResultFolder,
    layout: Layout,
    origin: dict[str, Any],
    assigned: bool,
) -> None:
    by_kind = {
        kind: sorted((s for s in shards if s.kind == kind), key=lambda s: s.first)
        for kind in ("assignments", "rejects")
    }
    if shards and not exists(shards[0].draft) and exists(folder.file(CLUSTERS_FILE)):
        return  # The runner retried a step that had finished.
    sizes, reasons = (
        sum((shard.tally for shard in group), Counter[Any]()) for group in by_kind.values()
    )
    if assigned:
        rows = RowCounts(sizes.total(), reasons.total())
        require_mostly_used(rows, next(iter(reasons), ""))
        model = replace(
            model,
            rows=rows,
            sizes=np.array([sizes[cluster] for cluster in model.ids.tolist()], np.int64),
        )
    constants = (
        [name for name in layout.scalars if name not in set(model.columns)]
        if len(model.columns) < len(layout.columns)
        else []
    )
    description = (
        model.describe()
        | origin
        | {
            "left_out": layout.left_out | dict.fromkeys(constants, "constant"),
            "reasons": dict(reasons.most_common()),
            "sizes_are_exact": assigned or isinstance(model, P3CModel),
        }
    )
    drafts = folder.draft_model(model, description)
    for kind, group in by_kind.items():
        drafts |= {
            f"{kind}-{index:05}-of-{len(group):05}.{shard.extension}": shard.draft
            for index, shard in enumerate(group)
        }
    folder.clear()
    folder.move_in(drafts)
    folder.discard_drafts()
