"""`subflock assign`"""

from argparse import Namespace

from subflock.cli.commands._files import run_on_files
from subflock.cli.commands.stream import run_on_stream
from subflock.io.brokers.addresses import is_broker
from subflock.io.formats.saved_model import load_model


def run(options: Namespace) -> None:
    model = load_model(options.model)
    if options.input == "-" or is_broker(options.input):
        run_on_stream(options, options.input, model)
    else:
        run_on_files(options, model)
