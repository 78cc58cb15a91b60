"""What a user can choose about P3C+, and the paper's thresholds (7.3)."""

from dataclasses import dataclass

from subflock.models.errors import require_choice, require_whole

VARIANTS = ("adaptive", "mvb", "naive", "light", "original")
EFFECT_SIZE = 0.35
ALPHA_CHI_SQUARE = 0.001
ALPHA_POISSON = 0.01
# With no effect size and no redundancy filter, 0.01 would give the original P3C thousands of cores.
ALPHA_POISSON_ORIGINAL = 1e-20
ALPHA_OUTLIER = 0.001

# What opens and closes an identifier, by SQL dialect.
SQL_QUOTES = {"standard": '""', "bigquery": "``", "mysql": "``", "spark": "``", "sqlserver": "[]"}


@dataclass(frozen=True, kw_only=True)
class P3CSettings:
    variant: str = "adaptive"
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("variant", self.variant, VARIANTS)
        require_whole("the seed", self.seed, 0, 2**63 - 1)
