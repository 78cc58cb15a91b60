"""`subflock demo`"""

import shlex
from argparse import Namespace

from subflock.cli import commands
from subflock.cli.demo import write_customers, write_sensor_stream
from subflock.cli.parser import parse
from subflock.io.formats.files import join


def run(options: Namespace) -> None:
    readings, machines, customers, segments = (
        join(options.output, name)
        for name in ("readings.parquet", "machines", "customers.csv", "segments")
    )
    write_sensor_stream(readings, options.seed)
    write_customers(customers, options.seed)
    for arguments in [
        ["stream", readings, "--clusters", "auto", "--window", "60s", "--output", machines],
        ["p3c", customers, "--output", segments],
        ["report", options.output],
    ]:
        commands.say(f"\n$ subflock {shlex.join(arguments)}")
        commands.run(parse(arguments))
