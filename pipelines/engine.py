"""Chooses the runner, and runs a job's graph on it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.runner import PipelineState

from subflock.io.formats.files import is_local
from subflock.models.errors import InputError

_ONLY_BUILDS = ("--output_executable_path", "--template_location", "--dry_run")


class Engine:
    """Without `--runner`, Beam's in-process engine: `DirectRunner` would first download Prism."""

    def __init__(self, flags: Sequence[str] = ()) -> None:
        self._flags = list(flags)
        self.runner: str | None = PipelineOptions(self._flags).view_as(StandardOptions).runner
        # Otherwise Flink holds back the output of a bundle that a checkpoint ends, but lets the
        # watermark through, and rows that were on time become late.
        safety = ["--finish_bundle_before_checkpointing"] if self.runs_on("Flink") else []
        self.options = PipelineOptions([*safety, *flags], save_main_session=False)
        self.result: Any = None
        self._is_submitted = False

    def known_flags(self) -> list[str]:
        return [f"--{name}" for name in PipelineOptions([]).get_all_options()]

    def unknown_flags(self) -> list[str]:
        """Those that Beam's Python side would ignore. A job server may yet know them."""
        given = PipelineOptions(self._flags).get_all_options(retain_unknown_options=True)
        unknown = {f"--{name}" for name in given} - set(self.known_flags())
        names = (flag.partition("=")[0] for flag in self._flags)
        return [name for name in names if "--" + name[2:].replace("-", "_") in unknown]

    @property
    def is_local(self) -> bool:
        return self.runner is None

    def runs_on(self, *kinds: str) -> bool:
        return any(kind.lower() in (self.runner or "").lower() for kind in kinds)

    @property
    def is_one_machine(self) -> bool:
        return self.is_local or self.runs_on("Direct", "FnApi", "Prism")

    @property
    def resumes(self) -> bool:
        """Whether the job takes over from an earlier one."""
        return self._has("--update", "--savepoint_path")

    @property
    def waits(self) -> bool:
        """False if the job is only submitted, or only built."""
        return self.is_local or not self._has("--no_wait_until_finish", *_ONLY_BUILDS)

    def reaches_output(self, location: str) -> bool:
        """A graph that is only built may be built where the job's storage cannot be reached."""
        return is_local(location) or not self._has(*_ONLY_BUILDS)

    def has_stopped(self) -> bool:
        """False if a job may still be running elsewhere, whatever became of this process's wait."""
        if self.is_local or not self._is_submitted:
            return True
        return self.result is not None and PipelineState.is_terminal(self.result.state)

    def _has(self, *flags: str) -> bool:
        return any(flag.startswith(flags) for flag in self._flags)

    @contextmanager
    def pipeline(self, *, streaming: bool = False) -> Iterator[beam.Pipeline]:
        """Runs the graph that the block builds."""
        self.options.view_as(StandardOptions).streaming |= streaming
        try:
            pipeline = beam.Pipeline("FnApiRunner" if self.is_local else None, self.options)
        except ValueError as error:
            raise InputError(str(error).splitlines()[0]) from None
        yield pipeline
        try:
            self._is_submitted = True
            self.result = pipeline.run()
            # Baking a jar is itself a job, of the job server.
            if self.waits or self._has("--output_executable_path"):
                self.result.wait_until_finish()
        except Exception as error:
            # An engine in this process fails before it gives a result.
            self._is_submitted = self.result is not None or not self.is_one_machine
            # Runners wrap a worker's error in their own words, and some keep only its text.
            cause = re.sub(r" \[while running '.*", "", str(error), flags=re.DOTALL)
            if isinstance(error, InputError):
                raise InputError(cause) from None
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            if found := re.search(r"InputError: (.*)", cause):
                raise InputError(found[1]) from None
            raise
