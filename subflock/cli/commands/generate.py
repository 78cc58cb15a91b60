"""`subflock generate`"""

from argparse import Namespace

from subflock.cli.generate import generate


def run(options: Namespace) -> None:
    generate(options)
