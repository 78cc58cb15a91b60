"""Clustering of high-dimensional data on Apache Beam.

The estimators and `load` are here; the Beam transforms are in `subflock.transforms`.
"""

from typing import TYPE_CHECKING

from subflock.lazy import lazy_names

if TYPE_CHECKING:
    from subflock.estimators import P3C, RPHash
    from subflock.models.errors import InputError
    from subflock.models.stored.models import load

__version__ = "0.1.0"
__all__ = ["P3C", "InputError", "RPHash", "load"]

# `import subflock` loads neither Beam nor numba.
__getattr__ = lazy_names(
    __name__,
    {
        "InputError": "models.errors",
        "P3C": "estimators",
        "RPHash": "estimators",
        "load": "models.stored.models",
    },
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
