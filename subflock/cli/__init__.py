"""The `subflock` command."""

import atexit
import gc
import logging
import os
import re
import sys
from collections.abc import Sequence

from subflock.cli import commands
from subflock.cli.parser import parse
from subflock.models.errors import InputError

# These report on a job that runs elsewhere.
_RUNNER_LOGS = ("apache_beam.runners.dataflow", "apache_beam.runners.portability.portable_runner")


def main(arguments: Sequence[str] | None = None) -> int:
    """Results go to standard output, and everything else to standard error."""
    _collect_garbage_rarely()
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        _configure_logging()
        commands.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `subflock ... | head`; the flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"subflock: {str(error).partition(' [while running')[0]}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _collect_garbage_rarely() -> None:
    """Sweeping the objects of Beam's imports, then and at exit, is a third of a small job's time."""
    gc.set_threshold(200_000)

    @atexit.register
    def skip_the_last_sweep() -> None:
        if "torch" not in sys.modules:  # It would report whatever is not swept as a leak.
            gc.freeze()


def _configure_logging() -> None:
    """Beam logs the traceback of an error that it goes on to raise, and warns of unused extras."""

    def is_news(record: logging.LogRecord) -> bool:
        if (
            record.name == "subflock"
            or record.name.startswith(_RUNNER_LOGS)
            or "SUBFLOCK_DEBUG" in os.environ
        ):
            return True
        # Flink restarts a failing stream for ever, and only its own log says so.
        return bool(re.search(r"\] ERROR |to (FAILED|RESTARTING)", record.getMessage()))

    handler = logging.StreamHandler()
    handler.addFilter(is_news)
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler], force=True)
