"""A file of client settings, which may hold secrets. No message ever quotes a value from it."""

import configparser

from subflock.io.formats.files import absolute, read_bytes, wrap_read_errors
from subflock.models.errors import InputError


def read_settings(path: str | None) -> dict[str, str]:
    """Lines of `name=value`, as Kafka's own tools take them."""
    if not path:
        return {}
    parser = configparser.RawConfigParser(strict=False, comment_prefixes=("#", "!"))
    with wrap_read_errors(path := absolute(path)):
        try:
            text = read_bytes(path).decode("utf-8-sig")
            lines = text.replace("\r\n", "\n").replace("\\\n", " ").splitlines()
            parser.read_string("\n".join(["[settings]", *map(str.strip, lines)]))
        except (configparser.Error, UnicodeError):
            raise InputError("every line must be name=value or a comment, in UTF-8") from None
    return dict(parser["settings"])
