"""Reading CSV text a chunk of whole lines at a time."""

import re
from collections.abc import Callable

from ringmr.data.formats.lines import LINE_BYTES_MAX

CHUNK_BYTES = 1 << 20  # Parsed at a time, by a scan and by tasks.
TAIL_BYTES = 64 << 10  # A row of totals is looked for in so much of a file's end.
LINE_END = re.compile(rb"\r\n?|\n")


class RecordTooLong(Exception):
    """Only the caller knows on which line, and whether a record began there at all."""


class Chunks:
    """It reads ahead, so that the end of the file is known before any of the `tail` is given out."""

    def __init__(self, read: Callable[[int], bytes], position: int = 0) -> None:
        """`read` gives fewer bytes than it is asked for only at the end of the file."""
        self.position = position  # Of `text`, in the file.
        self.text = b""  # Whole lines.
        self.tail = b""  # The last bytes that were read.
        self.file_size: int | None = None  # Known once the end has been read.
        self._read = read
        self._ahead = b""

    @property
    def is_final(self) -> bool:
        return self.file_size is not None and not self._ahead

    def drop(self, size: int) -> None:
        self.text, self.position = self.text[size:], self.position + size

    def extend(self, wanted: int | None = None) -> None:
        """Add at least a line to `text`, and about `wanted` bytes if a chunk is too much."""
        wanted = max(min(wanted or CHUNK_BYTES, CHUNK_BYTES), len(self.text))
        while self.file_size is None:
            if len(self.text) + len(self._ahead) > LINE_BYTES_MAX + TAIL_BYTES:
                raise RecordTooLong
            more = self._read(size := wanted + max(0, TAIL_BYTES - len(self._ahead)))
            self._ahead += more
            self.tail = (self.tail + more[-TAIL_BYTES:])[-TAIL_BYTES:]
            if len(more) < size:
                self.file_size = self.position + len(self.text) + len(self._ahead)
            elif end := _last_line_end(self._ahead, len(self._ahead) - TAIL_BYTES):
                self.text, self._ahead = self.text + self._ahead[:end], self._ahead[end:]
                return
            wanted = max(wanted, len(self._ahead))
        self.text, self._ahead = self.text + self._ahead, b""

    def size_before(self, position: int) -> int:
        """Of the lines in `text` that begin before this position."""
        if position <= self.position:
            return 0
        end = LINE_END.search(self.text, min(position - self.position - 1, len(self.text)))
        return end.end() if end else len(self.text)


def _last_line_end(text: bytes, limit: int) -> int:
    feed = text.rfind(b"\n", 0, limit)
    return max(feed, text.rfind(b"\r", feed + 1, max(0, limit - 1))) + 1
