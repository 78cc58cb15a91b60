"""Turns the jobs' option definitions into a command line."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

import subflock
from subflock.cli.options import JOBS, Option, own_flags, unknown_flag
from subflock.models.errors import InputError

_BEAM_NOTE = "Beam's own options, such as --runner and --project, pass through."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The command's options, with the flags that are left for Beam as `beam_flags`."""
    parser = _Parser(
        prog="subflock",
        description="Clustering of high-dimensional data on Apache Beam.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"subflock {subflock.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, job in JOBS.items():
        epilog = _BEAM_NOTE if job.on_beam else None
        command = commands.add_parser(
            name, help=job.help, description=job.help, epilog=epilog, allow_abbrev=False
        )
        for option in job.options:
            _add(command, option)
    try:
        options, others = parser.parse_known_args(arguments or ["--help"])
    except InputError as error:
        raise _misspelling(arguments, str(error)) or error from None
    if others and not JOBS[options.command].on_beam:
        raise unknown_flag(others[0], own_flags(options.command))
    options.beam_flags = others
    return options


def _misspelling(arguments: Sequence[str], message: str) -> InputError | None:
    """A required option that is missing was most likely mistyped."""
    if arguments[0] not in JOBS or "are required" not in message:
        return None
    known = own_flags(arguments[0])
    missing = [flag for flag in known if flag in message]
    guesses = [
        unknown_flag(word, missing)
        for word in arguments
        if word.startswith("--") and word.partition("=")[0] not in known
    ]
    return next((guess for guess in guesses if "did you mean" in str(guess)), None)


def _add(parser: argparse.ArgumentParser, option: Option) -> None:
    if option.name.isupper():
        parser.add_argument(option.name.lower(), metavar=option.name, help=option.help)
        return
    text = option.help + ("" if option.default in (None, ()) else f" (default: {option.default})")
    kind: dict[str, Any] = {
        "type": option.type,
        "default": option.default,
        "choices": option.choices,
    }
    if option.type is bool:
        kind = {"action": "store_true"}
    parser.add_argument(
        f"--{option.name}", help=text.replace("%", "%%"), required=option.required, **kind
    )
