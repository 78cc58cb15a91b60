"""Where a P3C+ fit starts."""

from typing import Any

from subflock.models.p3c.adaptive.steps import SampleStep
from subflock.models.p3c.published.search import RangeStep
from subflock.models.p3c.settings import P3CSettings
from subflock.models.steps import Step


def first_step(settings: P3CSettings) -> Step[Any]:
    if settings.variant == "adaptive":
        return SampleStep(settings.seed)
    return RangeStep(settings.variant, settings.seed)
