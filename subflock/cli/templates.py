"""Dataflow Flex Templates, from the same option definitions as the commands.

`python -m subflock.cli.templates stream` prints that template's metadata.
"""

import json
import sys
from collections.abc import Sequence
from typing import Any

from subflock.cli import main
from subflock.cli.options import JOBS, Option

TEMPLATES = {"stream": ("stream",), "batch": ("rphash", "p3c")}


def parameters(template: str) -> dict[str, Option]:
    commands = TEMPLATES[template]
    chosen = (
        {
            "algorithm": Option(
                "algorithm", "which algorithm to run", choices=commands, required=True
            )
        }
        if len(commands) > 1
        else {}
    )
    for option in (
        option for command in commands for option in JOBS[command].options if not option.local
    ):
        name = option.name.lower()
        everywhere = all(option in JOBS[command].options for command in commands)
        choices = tuple(
            dict.fromkeys(
                (chosen[name].choices or () if name in chosen else ()) + (option.choices or ())
            )
        )
        text = (
            option.help
            if everywhere or name not in chosen
            else "adaptive, or a published variant of the algorithm"
        )
        chosen[name] = option._replace(
            help=text,
            choices=choices,
            required=everywhere and (option.required or option.name.isupper()),
        )
    return chosen


def metadata(template: str) -> dict[str, Any]:
    listed = []
    for name, option in parameters(template).items():
        choices = ("true", "false") if option.type is bool else option.choices
        entry = {
            "name": name,
            "label": name.replace("_", " ").capitalize(),
            "helpText": option.help,
            "isOptional": not option.required,
        }
        listed.append(entry | ({"regexes": [f"^({'|'.join(choices)})$"]} if choices else {}))
    description = "; or ".join(JOBS[command].help for command in TEMPLATES[template]).capitalize()
    return {
        "name": f"subflock {template}",
        "description": description,
        "streaming": template == "stream",
        "parameters": listed,
    }


def command_line(template: str, flags: Sequence[str]) -> list[str]:
    """A launcher gets every parameter as `--name=value`, among Beam's own flags."""
    known, command, positional, others = parameters(template), TEMPLATES[template][0], [], []
    for flag in flags:
        name, _, value = flag.removeprefix("--").partition("=")
        if name == "algorithm":
            command = value
        elif name in known and known[name].name.isupper():
            positional.append(value)
        elif name in known and known[name].type is bool:
            others += [f"--{name}"] * (value == "true")
        else:
            others.append(flag)
    return [command, *positional, *others]


def launch(template: str) -> int:
    """A launcher must submit its one job and exit."""
    return main([*command_line(template, sys.argv[1:]), "--no_wait_until_finish"])


if __name__ == "__main__":
    print(json.dumps(metadata(sys.argv[1]), indent=2))
