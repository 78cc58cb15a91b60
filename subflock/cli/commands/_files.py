"""What the commands on files share."""

from argparse import Namespace

from subflock.cli import text
from subflock.cli.commands import say
from subflock.cli.engine import engine_of
from subflock.cli.progress import progress_bars
from subflock.cli.settings import file_job
from subflock.io.formats.saved_model import load_model
from subflock.models.model import Model
from subflock.models.p3c.settings import P3CSettings
from subflock.models.rphash.settings import RPHashSettings
from subflock.pipelines.batch import run_file_job

_CLUSTERS_PRINTED = 20


def run_on_files(options: Namespace, work: RPHashSettings | P3CSettings | Model) -> None:
    """Fits with the settings, or assigns with the model."""
    engine, job = engine_of(options), file_job(options, work)
    say(text.describe_layout(job.input.layout))
    with progress_bars(job.input.estimated_rows):
        folder = run_file_job(job, engine)
    if not engine.waits:
        print(f"The job is not waited for. It will write to {folder.path}")
        return
    model, description = load_model(folder.path), folder.description()
    print(text.describe_rows(description["rows"]))
    print(text.describe_model(model, _CLUSTERS_PRINTED))
    print(text.where_results_are(folder.path), flush=True)
    for note in text.notes(model, description):
        say(note)
