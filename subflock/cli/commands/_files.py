"""What the commands on files share."""

import math
from argparse import Namespace

from subflock.cli import text
from subflock.cli.commands import say
from subflock.cli.engine import engine_of
from subflock.cli.progress import progress_bars
from subflock.cli.settings import file_job
from subflock.io.columns.choice import REFUTED
from subflock.io.folder import ResultFolder
from subflock.io.formats.saved_model import load_model
from subflock.io.input import SURVEYED_BYTES
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.p3c.settings import P3CSettings
from subflock.models.rphash.settings import RPHashSettings
from subflock.pipelines.batch import run_file_job
from subflock.pipelines.engine import Engine
from subflock.pipelines.settings import FileJob

_CLUSTERS_PRINTED = 20
_QUICKLY_SURVEYED_BYTES = 4 << 20


def run_on_files(options: Namespace, work: RPHashSettings | P3CSettings | Model) -> None:
    """Fits with the settings, or assigns with the model."""
    engine = engine_of(options)
    # A job that is waited for can start again, so it need not read a large input twice.
    job = file_job(options, work, _QUICKLY_SURVEYED_BYTES if engine.waits else SURVEYED_BYTES)
    try:
        folder = _run(job, engine)
    except InputError as error:
        if REFUTED not in str(error):
            raise
        say(f"{str(error).rpartition(';')[0]}. Choosing the columns again, from all the rows.")
        folder = _run(file_job(options, work, math.inf), engine_of(options))
    if not engine.waits:
        print(f"The job is not waited for. It will write to {folder.path}")
        return
    model, description = load_model(folder.path), folder.description()
    print(text.describe_rows(description["rows"]))
    print(text.describe_model(model, _CLUSTERS_PRINTED))
    print(text.where_results_are(folder.path), flush=True)
    for note in text.notes(model, description):
        say(note)


def _run(job: FileJob, engine: Engine) -> ResultFolder:
    say(job.input.layout.describe())
    with progress_bars(job.input.estimated_rows):
        return run_file_job(job, engine)
