"""FitP3C: P3C+-MR as one Beam graph."""

import tempfile
import uuid
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions

from subflock.io.columns.choice import ColumnChoice
from subflock.io.formats.files import join, remove_tree
from subflock.io.parts import Part
from subflock.models.p3c.steps import first_step
from subflock.transforms.passes import RunPasses
from subflock.transforms.rejects import RejectingTransform
from subflock.transforms.spool import ONE_MACHINE_RUNNERS, Spool


class FitP3C(RejectingTransform):
    """Bounded rows, as `FitRPHash` takes them, to a `PCollection` of one `P3CModel`.

    Every pass is in the one graph, and a pass that turns out not to be needed reads nothing. Slow
    formats are decoded once, into files under `--temp_location` that are removed at the end. On
    one machine that defaults to the system's temporary folder; elsewhere, each pass then decodes.

    Args:
        variant: "adaptive", or a published one: "mvb", "naive", "light" or "original".
        seed: Chooses the sample.
        **choice: For rows with named fields: `columns`, `exclude`, `vector_field` or `missing`.
    """

    def __init__(self, *, variant: str = "adaptive", seed: int = 0, **choice: Any) -> None:
        super().__init__()
        self._passes = RunPasses(
            first_step(variant, seed), ColumnChoice(**choice, gaps_are_harmless=True)
        )

    def expand(self, rows: beam.PCollection) -> Any:
        scratch = _scratch_folder(rows.pipeline) if rows.element_type is Part else None
        if not scratch:
            return self._result(*(rows | self._passes))
        models, rejects = rows | Spool(scratch) | self._passes
        return self._result(models | "CleanUp" >> beam.Map(_after_removing, scratch), rejects)


def _scratch_folder(pipeline: beam.Pipeline) -> str | None:
    location = pipeline.options.view_as(GoogleCloudOptions).temp_location
    if not location and any(name in type(pipeline.runner).__name__ for name in ONE_MACHINE_RUNNERS):
        location = tempfile.gettempdir()
    return join(location, f"subflock-{uuid.uuid4().hex}") if location else None


def _after_removing(model: Any, folder: str) -> Any:
    remove_tree(folder)
    return model
