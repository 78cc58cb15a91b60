"""Chooses the runner, and runs a job's graph on it."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from subflock.cli.options import own_flags, unknown_flag
from subflock.models.errors import InputError
from subflock.transforms.spool import ONE_MACHINE_RUNNERS

# Options of Flink's job server, which Beam's Python side learns only once it has connected.
_JOB_SERVER_FLAGS = """
    allow_non_restored_state auto_watermark_interval checkpoint_timeout_millis checkpointing_interval
    checkpointing_mode execution_mode_for_batch execution_retry_delay externalized_checkpoints_enabled
    fail_on_checkpointing_errors faster_copy finish_bundle_before_checkpointing flink_conf_dir
    max_bundle_size max_bundle_time_mills min_pause_between_checkpoints num_concurrent_checkpoints
    number_of_execution_retries object_reuse retain_externalized_checkpoints_on_cancellation
    savepoint_path shutdown_sources_after_idle_ms state_backend state_backend_storage_path
    unaligned_checkpoint_enabled use_data_stream_for_batch
"""


class Engine:
    """Without `--runner`, Beam's in-process engine: `DirectRunner` would first download Prism."""

    def __init__(self, flags: Sequence[str] = (), known: Iterable[str] = ()) -> None:
        self._flags = list(flags)
        _check_flags(flags, known)
        self.runner: str | None = PipelineOptions(list(flags)).view_as(StandardOptions).runner
        # Otherwise Flink holds back the output of a bundle that a checkpoint ends, but lets the
        # watermark through, and rows that were on time become late.
        safety = ["--finish_bundle_before_checkpointing"] if self.runs_on("Flink") else []
        self.options = PipelineOptions([*safety, *flags], save_main_session=False)

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Engine":
        return cls(options.beam_flags, own_flags(options.command))

    @property
    def is_local(self) -> bool:
        return self.runner is None

    def runs_on(self, *kinds: str) -> bool:
        return any(kind.lower() in (self.runner or "").lower() for kind in kinds)

    @property
    def is_one_machine(self) -> bool:
        return self.is_local or self.runs_on(*ONE_MACHINE_RUNNERS)

    @property
    def resumes(self) -> bool:
        """Whether the job takes over from an earlier one."""
        return any(flag.startswith(("--update", "--savepoint_path")) for flag in self._flags)

    @property
    def waits(self) -> bool:
        """False if the job is only submitted, or only built."""
        only_builds = (
            "--no_wait_until_finish",
            "--output_executable_path",
            "--template_location",
            "--dry_run",
        )
        return self.is_local or not any(flag.startswith(only_builds) for flag in self._flags)

    @contextmanager
    def pipeline(self) -> Iterator[beam.Pipeline]:
        """Runs the graph that the block builds."""
        try:
            pipeline = beam.Pipeline(FnApiRunner() if self.is_local else None, self.options)
        except ValueError as error:
            raise InputError(str(error).splitlines()[0]) from None
        yield pipeline
        try:
            self.result = pipeline.run()
            # Baking a jar is itself a job, of the job server.
            if self.waits or any(
                flag.startswith("--output_executable_path") for flag in self._flags
            ):
                self.result.wait_until_finish()
        except Exception as error:
            # Runners wrap a worker's error in their own words, and some keep only its text.
            cause = re.sub(r" \[while running '.*", "", str(error), flags=re.DOTALL)
            if isinstance(error, InputError):
                raise InputError(cause) from None
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            if found := re.search(r"InputError: (.*)", cause):
                raise InputError(found[1]) from None
            raise


def _check_flags(flags: Sequence[str], known: Iterable[str]) -> None:
    """Beam ignores a flag that it does not know, and takes an abbreviation for one that it does."""
    parser = argparse.ArgumentParser(
        allow_abbrev=False, add_help=False, conflict_handler="resolve", exit_on_error=False
    )
    parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
    for options in PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    for name in _JOB_SERVER_FLAGS.split():
        parser.add_argument(f"--{name}", nargs="?")
    try:
        unknown = parser.parse_known_args(flags)[1]
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None
    if unknown:
        raise unknown_flag(unknown[0], [*known, *parser._option_string_actions])
