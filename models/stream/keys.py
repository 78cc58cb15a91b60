"""The cap on how many keys of a stream may be live."""

from dataclasses import dataclass, field

from subflock.models.errors import require_whole
from subflock.models.stream.windowing import NEVER, Windowing

Key = str | None
MOST_KEYS = 1_000_000


def key_order(key: Key) -> tuple[bool, str]:
    return key is not None, key or ""


@dataclass
class KeyLimit:
    """The first keys to come get in. A key keeps its place for `lifetime` after its last window."""

    max_keys: int
    windowing: Windowing
    lifetime: int
    expiries: dict[Key, int] = field(default_factory=dict)
    _swept_at: int = NEVER

    def __post_init__(self) -> None:
        require_whole("max_keys", self.max_keys, 1, MOST_KEYS)

    def holding(self, expiries: dict[Key, int]) -> "KeyLimit":
        return KeyLimit(self.max_keys, self.windowing, self.lifetime, expiries)

    @property
    def reason(self) -> str:
        return f"its key is new, and {self.max_keys:,} keys are live (max_keys)"

    def admits(self, key: Key, now: int) -> bool:
        """Whether a row of this key may be used, at this event time."""
        start = self.windowing.last_start(now - self.windowing.lateness)
        if start > self._swept_at:
            self.expiries = {key: time for key, time in self.expiries.items() if time > start}
            self._swept_at = start
        if key not in self.expiries and len(self.expiries) >= self.max_keys:
            return False
        expiry = start + self.windowing.window + self.lifetime
        self.expiries[key] = max(expiry, self.expiries.get(key, expiry))
        return True
