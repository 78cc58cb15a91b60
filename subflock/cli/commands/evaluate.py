"""`subflock evaluate`"""

from argparse import Namespace

from subflock.cli import text
from subflock.cli.evaluate import evaluate


def run(options: Namespace) -> None:
    scores = evaluate(options)
    lines = (f"{name:6} {score:.6g}" for name, score in scores.items())
    print(text.as_json(scores) if options.format == "json" else "\n".join(lines))
