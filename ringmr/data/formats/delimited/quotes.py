"""Some programs quote the fields between tabs, and others write quotes as ordinary characters.

A file that could be of either kind, and would read differently, is refused unless the user chose.
"""

import re
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from ringmr.data.formats.delimited.dialect import FileStart
from ringmr.data.formats.delimited.records import Record
from ringmr.data.formats.options import ReadOptions
from ringmr.errors import BadInput

_OPENING = re.compile(rb'"(?<![^\t\r\n]")')
# A program that quotes would have quoted this field, which has a quote inside it.
_BARE = r'\A(?:(?:"(?:[^"]|"")*" *|[^"\t\r\n]*)[\t\r\n])*[^"\t\r\n]+"'


def quotes_are_in_doubt(head: FileStart, options: ReadOptions) -> bool:
    is_chosen = options.get("quote") is not None or head.dialect.escape or head.dialect.padded
    return head.dialect.delimiter == "\t" and len(head.names) > 1 and not is_chosen


class TabQuotes(Struct, array_like=True, gc=False):
    """What the quotes of some lines have shown. Line numbers begin at 1, and 0 stands for none."""

    quoted_line: int = 0  # The first on which a field begins with a quote.
    has_bare: bool = False
    joining_line: int = 0  # The first on which two stray quotes would make one record of whole rows.
    joined_rows: int = 0

    def add(self, text: bytes, records: list[Record] | None, width: int, line: int) -> None:
        """`text` is whole records that begin on `line`. They are listed unless the text is regular."""
        if b'"' not in text:
            return
        if not self.quoted_line and (opening := _OPENING.search(text)):
            self.quoted_line = line + len(text[: opening.end()].splitlines()) - 1
        if not self.has_bare:
            texts = pa.array([text] if records is None else _as_written(text, records), pa.binary())
            self.has_bare = bool(pc.any(pc.match_substring_regex(texts, _BARE)).as_py())
        for record in records or ():
            rows = list(filter(None, record.text.splitlines()))
            may_be_stray = not self.joining_line and len(rows) > 1 and b'""' not in record.text
            if may_be_stray and all(row.count(b"\t") == width - 1 for row in rows):
                self.joining_line, self.joined_rows = line + record.line, len(rows)

    def merge(self, later: "TabQuotes", lines_above: int) -> None:
        self.has_bare |= later.has_bare
        if later.quoted_line and not self.quoted_line:
            self.quoted_line = lines_above + later.quoted_line
        if later.joining_line and not self.joining_line:
            self.joining_line, self.joined_rows = lines_above + later.joining_line, later.joined_rows

    def check(self, path: str) -> None:
        if self.joining_line:
            line, problem = self.joining_line, f"would join {self.joined_rows} whole rows into one"
        elif self.quoted_line and self.has_bare:
            line, problem = self.quoted_line, "begins a field, but other fields have quotes as plain text"
        else:
            return
        raise BadInput(
            f"{path}, line {line}: a quote {problem}; give --quote none if quotes are ordinary "
            """characters here, or --quote '"' if they enclose fields"""
        )


def _as_written(text: bytes, records: list[Record]) -> list[bytes]:
    """Each by itself, so that a malformed one hides nothing in those after it."""
    lines = text.splitlines(keepends=True)
    starts = [*(record.line for record in records), len(lines)]
    return [b"".join(lines[start:stop]) for start, stop in pairwise(starts)]
