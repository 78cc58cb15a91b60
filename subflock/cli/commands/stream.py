"""`subflock stream`"""

import os
import signal
import sys
from argparse import Namespace

from subflock.cli import text
from subflock.cli.commands import say
from subflock.io.brokers.addresses import is_folder
from subflock.local.loop import LocalStream
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.pipelines.engine import Engine
from subflock.pipelines.stream.distributed import run_distributed
from subflock.wording import counted


def run(options: Namespace) -> None:
    run_on_stream(options, options.source, None)


def run_on_stream(options: Namespace, source: str, model: Model | None) -> None:
    engine = Engine.of(options)
    if not engine.is_local:
        run_distributed(options, source, engine, model)
        return
    job = LocalStream(options, source, model)
    if job.input:
        say(text.describe_layout(job.input.layout))

    def stop(*_: object) -> None:
        if job.stopping.is_set():
            os._exit(130)  # Asked twice, as when the output is away. A checkpoint survives this.
        job.stopping.set()

    handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        totals = job.run(engine)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    summary = text.describe_rows(totals.rows.describe(stream=True))
    print(
        summary if model else f"{counted(totals.windows, 'window')}; {summary}",
        file=sys.stderr if options.output == "-" else sys.stdout,
    )
    for line in text.describe_reasons(dict(totals.reasons.most_common())):
        say(line)
    if job.input and totals.rows.rejected == totals.rows.read > 0:
        raise InputError(f"no row of {source} can be used")
    if totals.windows and is_folder(options.output):
        say(text.where_results_are(options.output))
