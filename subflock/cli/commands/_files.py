"""What the commands on files share."""

from argparse import Namespace

from subflock.cli import text
from subflock.cli.commands import say
from subflock.cli.progress import progress_bars
from subflock.io.formats.saved_model import load_model
from subflock.models.model import Model
from subflock.pipelines.batch import BatchJob
from subflock.pipelines.engine import Engine
from subflock.transforms.rejects import RejectingTransform

_CLUSTERS_PRINTED = 20


def run_on_files(options: Namespace, work: RejectingTransform | Model) -> None:
    """Fits with the transform, or assigns with the model."""
    job = BatchJob(options, Engine.of(options), work)
    say(text.describe_layout(job.input.layout))
    with progress_bars(job.input.estimated_rows):
        job.run()
    if not job.engine.waits:
        print(f"The job is not waited for. It will write to {job.folder.path}")
        return
    model, description = load_model(job.folder.path), job.folder.description()
    print(text.describe_rows(description["rows"]))
    print(text.describe_model(model, _CLUSTERS_PRINTED))
    print(text.where_results_are(job.folder.path), flush=True)
    for note in text.notes(model, description):
        say(note)
