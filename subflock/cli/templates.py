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
    chosen = {}
    if len(commands) > 1:
        text = "which algorithm to run"
        chosen["algorithm"] = Option("algorithm", text, choices=commands, required=True)
    offered = [option for command in commands for option in JOBS[command].options]
    for option in (option for option in offered if not option.local):
        name, choices, text = option.name.lower(), option.choices or (), option.help
        everywhere = offered.count(option) == len(commands)
        if name in chosen and not everywhere:
            choices = tuple(dict.fromkeys((chosen[name].choices or ()) + choices))
            text = "adaptive, or a published variant of the algorithm"
        required = everywhere and (option.required or option.name.isupper())
        chosen[name] = option._replace(help=text, choices=choices, required=required)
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
