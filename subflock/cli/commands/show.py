"""`subflock show`"""

from argparse import Namespace

from subflock.cli import text
from subflock.io.formats.saved_model import load_model
from subflock.models.errors import InputError
from subflock.models.p3c.model import P3CModel


def run(options: Namespace) -> None:
    model = load_model(options.model)
    if options.format == "text":
        print(text.describe_model(model))
    elif options.format == "json":
        print(text.as_json(model.describe()))
    elif isinstance(model, P3CModel):
        print(model.sql(options.dialect))
    else:
        raise InputError("only P3C+ models have rules to write as SQL; this one has centres")
