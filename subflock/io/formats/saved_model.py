"""Opens a saved model on any Beam filesystem."""

import os
from pathlib import Path

from subflock.io.formats.files import absolute, exists, is_local, join, open_raw, wrap_read_errors
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.stored.models import MODEL_FILE, read_model


def load_model(location: str | os.PathLike[str]) -> Model:
    """From a file, or the folder of a run."""
    path = absolute(location)
    with wrap_read_errors(path):
        if exists(inside := join(path, MODEL_FILE)):
            path = inside
        elif is_local(path) and Path(path).is_dir():
            raise InputError(f"this folder has no {MODEL_FILE}")
        with open_raw(path) as file:
            return read_model(file, path)
