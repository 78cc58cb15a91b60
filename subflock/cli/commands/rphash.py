"""`subflock rphash`"""

from argparse import Namespace

from subflock.cli.commands._files import run_on_files
from subflock.cli.settings import rphash_settings


def run(options: Namespace) -> None:
    run_on_files(options, rphash_settings(options))
