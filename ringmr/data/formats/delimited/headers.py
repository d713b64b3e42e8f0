"""Telling rows of names from records, by what they have above the columns of numbers and dates."""

import re
from itertools import takewhile

from ringmr.data.formats.delimited.spellings import MISSING
from ringmr.data.formats.delimited.units import is_bracketed, is_units
from ringmr.data.formats.options import EVERY_COLUMN, TYPES

_SUBHEADERS_MAX = 3  # More rows without a number below the header are records.
_NO_VALUE = frozenset(["", *MISSING])
_is_figure = re.compile(  # A number or a date.
    r"(?i)\s*+(?:[-+(\N{MINUS SIGN}]?\.?\d[-+\d\s.,:/'eT)]*(?:Z|UTC|[ap]m)?"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})\s*"
).fullmatch
_is_date = re.compile(r"\d[-/:]\d|\d\.\d\d?\.\d|[A-Za-z]{3}").search  # Of a figure.
_is_year = re.compile(r"(?:19|20)\d\d").fullmatch
_is_word = re.compile(r"[^\W\d]{2}|^[^\W\d]$").search

TextRows = list[list[str]]


def is_like_records(names: list[str], rows: TextRows) -> bool:
    """Whether the file seems to have no header. Years, dates and positions from 0 do name columns."""
    if not any(map(_is_figure, names)):
        return False
    columns = {at: field for at, field in _numeric(rows, len(names)).items() if names[at] not in _NO_VALUE}
    above = [names[at] for at in columns]
    if all(map(_is_year, above)) or (len(above) > 1 and above == list(map(str, range(len(above))))):
        return False
    return all(
        _is_figure(names[at]) and bool(_is_date(names[at])) == bool(_is_date(field))
        for at, field in columns.items()
    )


def subheaders(names: list[str], rows: TextRows, types: dict[str, str]) -> list[int]:
    """Those of the first rows that have words in the columns where all later ones have figures."""
    top = list(takewhile(lambda row: not any(map(_is_figure, row)), rows[: _SUBHEADERS_MAX + 1]))
    if not 0 < len(top) <= _SUBHEADERS_MAX:
        return []
    records = rows[len(top) :]
    chosen = [types.get(name, types.get(EVERY_COLUMN)) for name in names]
    numeric = {at for at in _numeric(records, len(names)) if chosen[at] != TYPES["text"]}
    return [
        at for at, row in enumerate(top) if len(row) >= len(names) and _labels(row, numeric, len(records))
    ]


def _labels(row: list[str], numeric: set[int], records: int) -> bool:
    """One word among numbers, such as `absent`, is a record's own."""
    fields = {row[at].strip() for at in numeric} - _NO_VALUE
    if is_units(fields):
        return True
    words = [field for field in fields if _is_word(field) or is_bracketed(field)]
    return (len(words) > 1 or any(map(is_bracketed, words))) and records > 1


def _numeric(rows: TextRows, width: int) -> dict[int, str]:
    """The columns that have figures and nothing else, each with its first."""
    whole = [row for row in rows if len(row) >= width]
    columns = ([row[at] for row in whole if row[at].strip() not in _NO_VALUE] for at in range(width))
    return {at: fields[0] for at, fields in enumerate(columns) if fields and all(map(_is_figure, fields))}
