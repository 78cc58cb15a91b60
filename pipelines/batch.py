"""The jobs on files: fit, assign, or both, each as one Beam graph that ends by publishing."""

from dataclasses import asdict

import apache_beam as beam

from subflock.io.folder import ResultFolder, tidied_on_failure
from subflock.io.ownership import MODEL_FILES, shard_names
from subflock.models.model import Model
from subflock.models.p3c.settings import P3CSettings
from subflock.pipelines.engine import Engine
from subflock.pipelines.settings import FileJob
from subflock.transforms import AssignClusters, FitP3C, FitRPHash, ReadVectors
from subflock.transforms.read import CacheParts
from subflock.transforms.write_files import WriteResult


def run_file_job(job: FileJob, engine: Engine) -> ResultFolder:
    folder = ResultFolder.at(job.output)
    if engine.reaches_output(folder.path):
        folder.claim(f"{MODEL_FILES}|{shard_names(job.output_format)}", job.input.paths)
    with tidied_on_failure([folder], engine.has_stopped), engine.pipeline() as pipeline:
        parts = 1 if job.parts is None and engine.is_local else job.parts
        rows = pipeline | ReadVectors(job.input, parts=parts)
        if isinstance(job.work, Model):
            model = pipeline | "Model" >> beam.Create([job.work])
            labels, rejects = rows | AssignClusters(job.work, batched=True).with_rejects()
        else:
            rows = rows | CacheParts() if job.assigns else rows
            fit = FitP3C if isinstance(job.work, P3CSettings) else FitRPHash
            model, rejects = rows | fit(**asdict(job.work)).with_rejects()
            # The fit has already reported the rows that assigning rejects again.
            assign = AssignClusters(model, batched=True).with_rejects()
            labels = (rows | assign).output if job.assigns else None
        results = {"model": model, "rejects": rejects} | ({"labels": labels} if labels else {})
        is_new = not isinstance(job.work, Model)
        _ = results | WriteResult(folder, job.input, job.output_format, is_new=is_new)
    return folder
