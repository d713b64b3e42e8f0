"""Some programs quote the fields between tabs, and others write quotes as ordinary characters.

A file that could be of either kind, and would read differently, is refused unless the user chose.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.delimited.dialect import Dialect
from ringmr.data.formats.delimited.records import Record
from ringmr.data.formats.options import ReadOptions
from ringmr.errors import BadInput

_OPENING = re.compile(rb'"(?<![^\t\r\n]")')
# A program that quotes would have quoted this field, which has a quote inside it.
_BARE = r'\A(?:(?:"(?:[^"]|"")*" *|[^"\t\r\n]*)[\t\r\n])*[^"\t\r\n]+"'


class TabQuotes:
    def __init__(self, path: str, dialect: Dialect, width: int, options: ReadOptions) -> None:
        self._path = path
        self._width = width
        is_chosen = options.get("quote") is not None or dialect.escape or dialect.padded
        self._is_open = dialect.delimiter == "\t" and width > 1 and not is_chosen
        self._quoted_line = 0  # The first on which a field begins with a quote.
        self._has_bare = False

    def check_records(self, records: list[Record], line: int) -> None:
        """Two stray quotes would make one record of all the rows between them."""
        for record in records if self._is_open else ():
            rows = list(filter(None, record.text.splitlines()))
            may_be_stray = len(rows) > 1 and b'""' not in record.text
            if may_be_stray and all(row.count(b"\t") == self._width - 1 for row in rows):
                raise self._refusal(line + record.line, f"would join {len(rows)} whole rows into one")

    def check_text(self, text: bytes, size: int, line: int) -> None:
        """The first `size` bytes are whole records, which begin on `line`."""
        if not self._is_open or text.find(b'"', 0, size) < 0:
            return
        if not self._quoted_line and (opening := _OPENING.search(text, 0, size)):
            self._quoted_line = line + len(text[: opening.end()].splitlines()) - 1
        self._has_bare = self._has_bare or pc.match_substring_regex(pa.array([text[:size]]), _BARE)[0].as_py()
        if self._quoted_line and self._has_bare:
            raise self._refusal(
                self._quoted_line, "begins a field, but other fields have quotes as plain text"
            )

    def _refusal(self, line: int, problem: str) -> BadInput:
        return BadInput(
            f"{self._path}, line {line}: a quote {problem}; give --quote none if quotes are ordinary "
            """characters here, or --quote '"' if they enclose fields"""
        )
