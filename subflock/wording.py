"""Small helpers for text that people read."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Names come from users' files, and must not drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def short(text: str, most: int = 28) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    """From each name's reason to each reason's names."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return names
