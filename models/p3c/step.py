"""What every pass of every variant has in common."""

from typing import Any, TypeVar

from subflock.models.block import Block
from subflock.models.steps import Step, Summary

S = TypeVar("S", bound=Summary)


class P3CStep(Step[S]):
    takes_gaps = True

    def add(self, summary: Any, block: Block) -> None:
        summary.add(block.values)
