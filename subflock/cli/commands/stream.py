"""`subflock stream`"""

import os
import signal
import sys
from argparse import Namespace
from contextlib import suppress

from subflock.cli import text
from subflock.cli.commands import say
from subflock.cli.inspection import inspect_stream
from subflock.cli.settings import stream_job
from subflock.io.destinations import is_folder
from subflock.local.loop import LocalStream
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.stream.budget import require_fit
from subflock.pipelines.settings import StreamJob
from subflock.wording import counted

_WIDEST_USUAL_ROW = 4096


def run(options: Namespace) -> None:
    run_on_stream(options, options.source, None)


def run_on_stream(options: Namespace, source: str, model: Model | None) -> None:
    engine = None
    if options.beam_flags:
        from subflock.cli.engine import engine_of  # A local stream does without Beam.

        engine = engine_of(options)
    job = stream_job(options, source, model)
    if job.replay:
        say(job.replay.layout.describe())
    if not engine or engine.is_local:
        _run_here(job)
        return
    from subflock.pipelines.stream import run_stream_job

    if not isinstance(job.work, Model) and not job.replay and source != "-":
        _require_fit(job, job.work.rphash.count)
    run_stream_job(job, engine)


def _require_fit(job: StreamJob, clusters: int | None) -> None:
    """If that many clusters could be too large for a runner, the first messages say how wide rows are."""
    try:
        require_fit(clusters, _WIDEST_USUAL_ROW)
    except InputError:
        width = len(job.decoder.model_columns)
        with suppress(InputError):  # Then the first row that a worker gets decides.
            width = width or len(inspect_stream(job.source, job.decoder, job.kafka_config).columns)
        require_fit(clusters, width)


def _run_here(job: StreamJob) -> None:
    stream = LocalStream(job)

    def stop(*_: object) -> None:
        if stream.stopping.is_set():
            os._exit(130)  # Asked twice, as when the output is away. A checkpoint survives this.
        stream.stopping.set()

    handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        stream.run()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    output, outbox = job.destinations.output, stream.outbox
    summary = text.describe_rows(stream.totals.describe(stream=True))
    if not isinstance(job.work, Model):
        summary = f"{counted(outbox.windows, 'window')}; {summary}"
    print(summary, file=sys.stderr if "-" in job.destinations.places() else sys.stdout)
    for line in text.describe_reasons(dict(outbox.reasons.most_common())):
        say(line)
    rows = stream.rows_of_this_run
    late = "they came after their windows had closed; sort them by time, or raise --lateness"
    rows.require_mostly_used(
        late if rows.late >= rows.rejected else outbox.reasons.most_common(1)[0][0]
    )
    if outbox.windows and is_folder(output):
        say(text.where_results_are(output))
