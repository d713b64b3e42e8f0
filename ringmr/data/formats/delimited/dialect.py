"""Telling from a file's first lines how it separates fields, and where its header is."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.formats.batches import not_utf8
from ringmr.data.formats.delimited.headers import is_like_records, subheaders
from ringmr.data.formats.delimited.units import is_units
from ringmr.data.formats.lines import LINE_BYTES_MAX
from ringmr.data.formats.options import ReadOptions, named_types
from ringmr.errors import BadInput
from ringmr.model.folders import is_own_part

_DELIMITERS = ";\t,|"  # With one column, the first that no row has is taken.
_ROWS_MAX = 200  # Looked at.


class Dialect(Struct, frozen=True, array_like=True):
    delimiter: str
    quote: str
    padded: bool = False  # Spaces follow each delimiter, and are no part of the field.
    escape: str = ""  # It makes the next character an ordinary one.

    def escapes_in(self, text: bytes) -> bool:
        return bool(self.escape) and self.escape.encode() in text

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LINE_BYTES_MAX))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=self.padded,
            strict=strict,
        )


class FileStart(NamedTuple):
    dialect: Dialect
    names: list[str]  # Empty for a column that the header does not name.
    size: int  # The bytes before the first row.
    lines: int
    header: bytes  # Its line, if it has one.
    labels: tuple[bytes, ...] = ()  # Rows below it that could be more of the header, or records.


class _Row(NamedTuple):
    first: int  # The index of its first line, and of the line after its last.
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def head_of(path: str, start: bytes, format: str, options: ReadOptions) -> FileStart:
    """`start` is whole lines."""
    mark = len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)
    raw = start[mark:].splitlines(keepends=True)
    lines = io.StringIO(start[mark:].decode(errors="surrogateescape"), newline="").readlines()
    quote, delimiter, skip = options.get("quote"), options.get("delimiter"), options.get("skip")
    quote = '"' if quote is None else quote
    if is_own_part(path):
        delimiter, skip = delimiter or ("\t" if format == "tsv" else ","), skip or 0
    if b"\0" in b"".join(raw[:1]) and not delimiter:
        raise BadInput(f"{path} is not CSV in UTF-8: it has NUL bytes; name its --format or its --encoding")
    if declared := re.fullmatch(r'(?i)"?sep=([\t -~])"?[,;\t]*[\r\n]*', "".join(lines[:1])):  # Excel's hint.
        delimiter = delimiter or declared[1]
    first = max(skip or 0, bool(declared))
    if first > len(lines):
        raise BadInput(f"{path}: cannot skip {skip} lines")
    escape = options.get("escape") or ""
    delimiter = delimiter or _delimiter(path, lines, first, Dialect("", quote, escape=escape), format)
    if escape and (not quote or escape in (quote, delimiter)):
        raise BadInput("`escape` needs a quote, and must differ from that and from the delimiter")
    dialect = Dialect(delimiter, quote, escape=escape)
    rows = _rows(dialect, lines, first)
    if not rows:
        return FileStart(dialect, [], mark + sum(map(len, raw[:first])), first, b"")
    if options.get("header") is False:
        return FileStart(dialect, [""] * len(rows[0].cells), mark + sum(map(len, raw[:first])), first, b"")
    header = rows[0] if skip is not None else _not_a_title(path, _below_title(path, rows), rows, lines)
    if len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:]):
        dialect = replace(dialect, padded=True)
        header = _rows(dialect, lines, header.first)[0]
    line = b"".join(raw[header.first : header.end])
    try:
        line.decode()
        next(dialect.reader(lines[header.first : header.end], strict=header.end - header.first > 1))
    except (UnicodeDecodeError, csv.Error) as error:
        problem = not_utf8(error) if isinstance(error, UnicodeDecodeError) else "a quote is not closed"
        raise BadInput(f"{path}, line {header.first + 1}: {problem}") from None
    names = [cell.strip() for cell in header.cells]
    below = [row for row in rows if row.first > header.first]
    cells = [row.cells for row in below]
    if options.get("header") is None and is_like_records(names, cells):
        raise BadInput(
            f"{path}, line {header.first + 1}: the header has numbers where the rows below do; "
            "give --no-header if it is a record, or --header if it names the columns"
        )
    labels, end = [below[at] for at in subheaders(names, cells, named_types(options))], header.end
    if labels and labels[0] is below[0] and len(names) > 1 and is_units(labels[0].cells):
        end = labels.pop(0).end
    doubtful = tuple(b"".join(raw[row.first : row.end]).rstrip(b"\r\n") for row in labels)
    return FileStart(dialect, names, mark + sum(map(len, raw[:end])), end, line.rstrip(b"\r\n"), doubtful)


def _rows(dialect: Dialect, lines: list[str], first: int) -> list[_Row]:
    """The first that are not empty."""
    reader, at = dialect.reader(lines[first:]), first
    rows: list[_Row] = []
    for cells in reader:
        if "".join(cells).strip():
            rows.append(_Row(at, first + reader.line_num, cells))
        if len(rows) == _ROWS_MAX:
            break
        at = first + reader.line_num
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of fields above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _delimiter(path: str, lines: list[str], first: int, quoting: Dialect, format: str) -> str:
    text = "".join(lines[first : first + 4 * _ROWS_MAX])
    if format == "tsv" and "\t" in text:
        return "\t"
    parsed = {
        each: _rows(replace(quoting, delimiter=each), lines, first) for each in _DELIMITERS if each in text
    }
    # The right one divides the most rows alike, the first among them, and leaves no quote inside a field.
    scores = {}
    for each, rows in parsed.items():
        width, alike = _usual_width(rows)
        if alike and (len(rows[0].cells) > 1 or _has_table_below(rows, width)):
            stray = bool(quoting.quote) and any(quoting.quote in cell for cell in rows[0].cells)
            is_titled = len(rows[0].cells) == 1
            scores[each] = (
                alike + (len(rows) if not is_titled and len(rows[0].cells) == width else 0),
                not stray,
            )
    if not scores or (format == "tsv" and "\t" not in scores and max(scores.values())[0] <= len(lines)):
        return next((each for each in _DELIMITERS if _usual_width(parsed.get(each, []))[0] == 1), ",")
    best = [each for each in scores if scores[each] == max(scores.values())]
    if len(best) > 1 and "," in best and not re.search(r"(?<!\d),(?! )|,(?![\d ])", text):
        best.remove(",")  # Every comma is a number's or a sentence's.
    if len(best) > 1:
        raise BadInput(
            f"{path}: both {best[0]!r} and {best[1]!r} could separate its fields; name the --delimiter"
        )
    return best[0]


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+\s]*\d[-+\d\s.,:/eET]*", cell) is not None


def _has_table_below(rows: list[_Row], width: int) -> bool:
    """Whether the rows of one field at the top may be a title, and not the start of a single column."""
    below = rows[next(at for at, row in enumerate(rows) if len(row.cells) == width) :]
    alike = sum(len(row.cells) == width for row in below)
    return alike > max(1, len(below) // 2) and not all(map(is_number, below[0].cells))


def _below_title(path: str, rows: list[_Row]) -> _Row:
    """The header. Above it may be a title: lines that fill few fields."""
    width = _usual_width(rows)[0]
    few = 1 if width < 5 else 2
    at = next((at for at, row in enumerate(rows) if len(row.cells) == width and row.filled > few), 0)
    if not at or (not rows[0].cells[0].strip() and len(rows[0].cells) == width):
        return rows[0]
    above, header, below = rows[:at], rows[at], rows[at + 1 :]
    is_set_off = above[-1].end < header.first or all(row.cells[0].startswith("#") for row in above)
    has_names = not any(map(is_number, header.cells))
    heads_numbers = has_names and any(is_number(cell) for row in below for cell in row.cells)
    if all(row.filled <= few for row in above) and (is_set_off or heads_numbers):
        return header
    if has_names and is_set_off and all(len(row.cells) < width for row in above):
        return header
    is_usual = len(rows[0].cells) == width
    if len(rows[0].cells) > 1 and ((is_usual and rows[0].filled > few) or not has_names):
        return rows[0]  # The rows that do not match it are bad records.
    raise _two_headers(path, rows[0], header)


def _not_a_title(path: str, header: _Row, rows: list[_Row], lines: list[str]) -> _Row:
    """A title or a comment can happen to have as many fields as the table below it."""
    below = [row for row in rows if row.first > header.first and not row.cells[0].startswith("#")]
    if len(below) < 2 or any(map(is_number, below[0].cells)) or is_units(below[0].cells):
        return header
    first, rest = header.cells[0], header.cells[1:]
    columns = zip(*(row.cells for row in below), strict=False)
    heads_numbers = any(name.strip() and all(map(is_number, fields)) for name, *fields in columns)
    is_comment = first.startswith(("#", "//")) and (heads_numbers or " " in first)
    is_sentence = bool(rest) and _is_spaced(header) and not any(map(_is_spaced, below))
    gap = "".join(lines[header.end : below[0].first])
    is_set_off = gap.isspace() and below[0].end == below[1].first and (not rest or " " in first)
    has_gaps = any(not name.strip() for name in rest) and below[0].filled == len(header.cells)
    if is_comment or is_sentence or is_set_off or has_gaps:
        raise _two_headers(path, header, below[0])
    return header


def _is_spaced(row: _Row) -> bool:
    return any(cell.startswith(" ") for cell in row.cells[1:])


def _two_headers(path: str, upper: _Row, lower: _Row) -> BadInput:
    return BadInput(
        f"{path}: the header could be line {upper.first + 1} or, below a title, line {lower.first + 1}; "
        f"give --skip {upper.first} or --skip {lower.first}"
    )
