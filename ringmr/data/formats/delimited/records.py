"""Dividing CSV text into records, and those into fields."""

import codecs
import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from ringmr.data.formats.batches import not_utf8
from ringmr.data.formats.delimited.dialect import Dialect
from ringmr.data.formats.delimited.spellings import array_of_one
from ringmr.data.formats.lines import count_lines

NotData = dict[bytes, str]  # Lines that look like rows, and why each is a bad record.


class Record(NamedTuple):
    line: int  # Counted from 0.
    text: bytes
    problem: str | None = None


def parse(
    text: bytes | memoryview, dialect: Dialect, width: int, types: Mapping[int, pa.DataType]
) -> pa.Table:
    """The columns with these indices, in which an empty field is null."""
    names = list(map(str, range(width)))
    if bytes(text[:3]) == codecs.BOM_UTF8:  # pyarrow would drop it, though this is not the start of a file.
        text = b"\n" + text
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(text or b"\n")),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 2, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=dialect.quote or False, newlines_in_values=True
        ),
        pyarrow.csv.ConvertOptions(
            column_types={names[at]: kind for at, kind in types.items()},
            include_columns=[names[at] for at in types],
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def parse_regular(text: bytes, dialect: Dialect, width: int, not_data: NotData) -> pa.Table | None:
    """Every field as text, if every line is one good record."""
    if (dialect.padded and dialect.quote and dialect.quote.encode() in text) or any(
        line in text for line in not_data
    ):
        return None
    if dialect.escapes_in(text) or _has_lone_cr(text):
        return None
    try:
        table = parse(text, dialect, width, dict.fromkeys(range(width), pa.string()))
    except pa.ArrowInvalid:
        return None
    if len(table) != count_lines(text):
        return None
    if not _quotes_end_fields(dialect, text):
        return None
    last = text[text.rfind(b"\n", 0, -1) + 1 :].decode().rstrip("\r\n")
    if _leaves_quote_open(dialect, last):  # pyarrow lets that pass at the end.
        return None
    first = table.column(0)
    may_be_blank = first.null_count or any(beginning_with(each, b" \t").any() for each in first.chunks)
    blank = rb"(?m)^[ \t%s]*\r?$(?!\Z)|^[ \t%s]+\Z" % ((re.escape(dialect.delimiter).encode(),) * 2)
    return None if may_be_blank and re.search(blank, text) else table


def _has_lone_cr(text: bytes) -> bool:
    if b"\r" not in text:
        return False
    codes = np.frombuffer(text, np.uint8)
    return text.endswith(b"\r") or bool(np.any((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))))


def beginning_with(fields: pa.Array, first_bytes: bytes) -> NDArray[np.bool_]:
    """For each field of text, whether it begins with one of these. Ten times as fast as a pattern."""
    _, offsets, data = fields.buffers()
    if not data:
        return np.zeros(len(fields), bool)
    starts = np.frombuffer(offsets, np.int32, len(fields) + 1, 4 * fields.offset)
    is_wanted = np.zeros(256, bool)
    is_wanted[list(first_bytes)] = True
    found: NDArray[np.bool_] = is_wanted.take(np.frombuffer(data, np.uint8).take(starts[:-1], mode="clip"))
    return found & (starts[:-1] < starts[1:])


def _quotes_end_fields(dialect: Dialect, text: bytes) -> bool:
    """Given `"a" b` or `"a \\"b\\""`, both pyarrow and the `csv` module would drop some of the quotes."""
    if not dialect.quote or dialect.quote.encode() not in text:
        return True
    quote, ends = rf"\x{ord(dialect.quote):02x}", rf"\x{ord(dialect.delimiter):02x}\r\n"
    quoted = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote} *"
    padding, space = (" *", " ") if dialect.padded else ("", "")
    field = f"{padding}(?:{quoted}|[^{quote}{ends}{space}][^{ends}]*)?"
    return bool(pc.match_substring_regex(array_of_one(text), rf"\A(?:{field}[{ends}])*{field}\z")[0].as_py())


def _leaves_quote_open(dialect: Dialect, line: str) -> bool:
    return "".join(next(dialect.reader([line.rstrip("\r\n") + "\n"]))[-1:]).endswith("\n")


def divide(
    text: bytes, dialect: Dialect, width: int, not_data: NotData, is_final: bool, limit: int | None = None
) -> tuple[list[Record], int]:
    """The records, without empty rows, and the bytes that they take. Unless `is_final`, more may follow.

    Records that begin at the byte `limit` or later are left.
    """
    raw = text.splitlines(keepends=True)
    lines = [line.decode(errors="surrogateescape") for line in raw]
    blank = f" \t\r\n{dialect.delimiter}".encode()
    records, at = [], 0
    stop = len(lines) if limit is None or limit >= len(text) else len(text[:limit].splitlines())
    while at < stop:
        base, reader = at, dialect.reader(map(lines.__getitem__, range(at, len(lines))), strict=True)
        try:
            for cells in reader:
                whole = b"".join(raw[at : base + reader.line_num])
                if whole.strip(blank):
                    records.append(_checked(at, whole, cells, dialect, width, not_data))
                if (at := base + reader.line_num) >= stop:
                    break
        except csv.Error as error:
            if "end of data" in str(error) and not is_final:
                break
            # Reading goes on at the next line, so that one stray quote costs one record.
            if _leaves_quote_open(dialect, lines[at]):
                problem = "a quote is not closed; if quotes are ordinary characters here, give --quote none"
                records.append(Record(at, raw[at], problem))
            elif not _quotes_end_fields(dialect, raw[at]):
                problem = (
                    "a field goes on after its closing quote; give --quote none if quotes are ordinary "
                    "characters here, or --escape '\\' if a backslash escapes them"
                )
                records.append(Record(at, raw[at], problem))
            else:
                records.append(
                    _checked(at, raw[at], next(dialect.reader([lines[at]])), dialect, width, not_data)
                )
            at += 1
    return records, sum(map(len, raw[:at]))


def _checked(
    line: int, text: bytes, cells: Sequence[str], dialect: Dialect, width: int, not_data: NotData
) -> Record:
    try:
        text.decode()
    except UnicodeDecodeError as error:
        return Record(line, text, not_utf8(error))
    if len(cells) < width or (len(cells) > width and any(cells[width:])):
        found = "1 field" if len(cells) == 1 else f"{len(cells)} fields"
        return Record(line, text, f"the row has {found}, not {width}")
    if problem := not_data.get(text.rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)):
        return Record(line, text, problem)
    if dialect.quote and (dialect.padded or len(cells) > width or dialect.escapes_in(text)):
        # pyarrow takes a quote only right after a delimiter, and no delimiters after the last field.
        # It is not told of the escape character, which is left only where it stands for itself.
        row = io.StringIO()
        csv.writer(row, delimiter=dialect.delimiter, quotechar=dialect.quote).writerow(cells[:width])
        return Record(line, row.getvalue().encode())
    if len(cells) > width:
        return Record(line, f"{dialect.delimiter.join(cells[:width])}\n".encode())
    return Record(line, text)


def ending_in_total(records: list[Record]) -> list[Record]:
    problem = records[-1].problem or "the last row is a total, not a record; remove it"
    return [*records[:-1], records[-1]._replace(problem=problem)]


def joined(records: list[Record]) -> bytes:
    """The good ones, for `parse`."""
    return b"".join(record.text for record in records if not record.problem)
