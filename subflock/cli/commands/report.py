"""`subflock report`"""

from argparse import Namespace

from subflock.cli.report.page import write_report


def run(options: Namespace) -> None:
    print(write_report(options.dir))
