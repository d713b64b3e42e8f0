"""The node's log: one event a line, whatever text a user supplies, and never the token."""

import logging
import os
import re
import sys
import traceback
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from ringmr.errors import BadInput

FILE_BYTES_MAX = 8 << 20  # Then the file becomes NAME.1, in place of the last one.
LINE_LENGTH_MAX = 2000


class Lines(logging.Formatter):
    """Only the first line of an event begins at the margin."""

    def __init__(self, token: str) -> None:
        super().__init__()
        shortened = rf"{re.escape(token[:12])}\S*"  # Messages cut what they quote.
        credentials = r"(?i:(?<=basic )|(?<=bearer ))[\w+/=]{16,}"
        self._secrets = re.compile(f"{re.escape(token)}|{shortened}|{credentials}")

    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record)} {record.levelname} {record.getMessage()}"]
        if record.exc_info and (error := record.exc_info[1]):
            if type(error).__module__ == "aiohttp.http_exceptions":
                lines[0] += f": {type(error).__name__}"  # Its text quotes the request, credentials and all.
            else:
                lines += [f"  | {line}" for line in "".join(traceback.format_exception(error)).splitlines()]
        return "\n".join(map(self._clean, lines))

    def _clean(self, line: str) -> str:
        line = self._secrets.sub("[secret]", line)[:LINE_LENGTH_MAX]
        if line.isprintable():
            return line
        return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


class _File(RotatingFileHandler):
    """What is written to stderr, such as the cause of a crash, follows the log into each new file."""

    def _open(self) -> TextIOWrapper:
        stream = super()._open()
        for standard in (sys.stdout, sys.stderr):
            os.dup2(stream.fileno(), standard.fileno())
        return stream


def start_log(token: str, path: Path | None) -> None:
    """To stderr, or to a file that is kept within bounds."""
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        handler = _File(path, "a", FILE_BYTES_MAX, 1, "utf-8") if path else logging.StreamHandler()
    except OSError as error:
        raise BadInput(f"cannot write the log {path}: {error.strerror}") from None
    handler.setFormatter(Lines(token))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
