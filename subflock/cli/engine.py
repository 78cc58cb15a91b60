"""The runner that a command's other flags ask for."""

import difflib
from argparse import Namespace
from itertools import pairwise

from subflock.cli.options import own_flags, unknown_flag
from subflock.pipelines.engine import Engine

_LIKENESS_OF_A_TYPO = 0.85


def engine_of(options: Namespace) -> Engine:
    """Beam would ignore a flag that it does not know, and so is not left to find one."""
    flags = options.beam_flags
    for before, word in pairwise(["=", *flags]):
        if not word.startswith("--") and ("=" in before or not before.startswith("--")):
            raise unknown_flag(word, own_flags(options.command))
    engine = Engine(flags)
    # A job server has options of its own, which Beam learns only once it has connected.
    has_job_server = engine.runs_on("Flink", "Spark", "Portable")
    for flag in engine.unknown_flags() if flags else ():
        known = [*own_flags(options.command), *engine.known_flags()]
        if not has_job_server or difflib.get_close_matches(flag, known, 1, _LIKENESS_OF_A_TYPO):
            raise unknown_flag(flag, known)
    return engine
