"""`subflock p3c`"""

from argparse import Namespace

from subflock.cli.commands._files import run_on_files
from subflock.models.p3c.settings import P3CSettings


def run(options: Namespace) -> None:
    run_on_files(options, P3CSettings(variant=options.variant, seed=options.seed))
