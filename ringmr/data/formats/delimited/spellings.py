"""The ways in which a column of text can spell values of a type: testing for each, and converting."""

import re
import struct
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.arrow import arrow_type
from ringmr.data.formats.options import TYPES

# In a column of numbers, dates or truth values, these stand for no value. In one of text, they are text.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_TRUE = ("true", "wahr", "vrai", "verdadero")  # Excel writes them in its own language.
_FALSE = ("false", "falsch", "faux", "falso")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_SAMPLE_BYTES = 1024  # Tested with Python's `re`, which rules out most spellings at no cost for compiling.

_WHOLE = r"(?:0|[1-9]\d{0,14})"  # No leading zero, and exact as a float.
_DIGITS = r"(?:0|[1-9]\d*)"
_SIGN = r"(?:-|\xe2\x88\x92)?"
_SPACE = r" |'|\xc2\xa0|\xe2\x80\xaf|\xe2\x80\x99"  # What groups digits, whichever the decimal mark.
_POWER = r"[eE][-+]?\d{1,3}"
_MONTH = "(?i:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + "|sept)"
_TIME = r"(?:[T ]|, )\d\d?:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?"
_ORDERS = {
    "iso": r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    "dmy": r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d",
    "mdy": r"\d\d?[-/]\d\d?[-/]\d{4}|\d\d?/\d\d?/\d\d",
    "ymd": r"\d\d/\d\d/\d\d",
    "d-month": rf"\d\d?[- ]{_MONTH}[- ](?:\d\d)?\d\d",
    "month-d": rf"{_MONTH} \d\d?,? \d{{4}}",
}


class Spelling(NamedTuple):
    type: str
    pattern: str  # Of one field, over its bytes.
    convert: Callable[[pa.Array], pa.Array] | None = None  # To what Arrow casts. None if it needs no help.
    side: str = ""  # The decimal mark or the order of dates, where another would give other values.
    implies: tuple[str, ...] = ()  # Spellings that need no test if this one fits.


def _replaced(column: pa.Array, *changes: tuple[str, str]) -> pa.Array:
    for pattern, replacement in changes:
        column = pc.replace_substring_regex(column, pattern, replacement)
    return column


def _number(mark: str, column: pa.Array) -> pa.Array:
    if pc.any(pc.invert(pc.string_is_ascii(column))).as_py():
        column = _replaced(column, ("\N{MINUS SIGN}", "-"), (r"[^[:ascii:]]", ""))
    if pc.any(pc.or_(pc.ends_with(column, ")"), pc.ends_with(column, "-"))).as_py():
        column = _replaced(column, (r"^\(?(.*)[-)]$", r"-\1"))
    for group in " '" + ",.".replace(mark, ""):
        column = pc.replace_substring(column, group, "")
    return pc.ascii_ltrim(pc.replace_substring(column, mark, "."), "+")


def _truth(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_valid(column), pc.is_in(pc.ascii_lower(column), pa.array(_TRUE)), None)


def _moment(order: str, kind: str, column: pa.Array) -> pa.Array:
    encoded = column.dictionary_encode()  # Dates repeat, and rewriting them is slow.
    text = encoded.dictionary
    if "month" in order:
        text = _replaced(text, *((f"(?i){name[:3]}[a-z]*", str(at)) for at, name in enumerate(_MONTHS, 1)))
    places = {"d": r"\3-\2-\1", "m": r"\3-\1-\2"}.get(order[0], r"\1-\2-\3")
    text = _replaced(
        text,
        (r"^(\d+)\D+(\d+)\D+(\d+),?", places),
        (r"^(69|[7-9]\d)-", r"19\1-"),  # As POSIX reads a year of two digits.
        (r"^(\d\d)-", r"20\1-"),
        (r"-(\d)-", r"-0\1-"),
        (r"-(\d)($|[T ])", r"-0\1\2"),
        (r"([T ])(\d):", r"\10\2:"),
        (r"(\.\d{6})0+", r"\1"),
    )
    if kind != TYPES["timestamp"]:
        return (
            _replaced(text, (" ?(?:UTC|Z)$", "Z"), (" ([-+])", r"\1"))
            .cast(arrow_type(kind))
            .take(encoded.indices)
        )
    is_late = pc.match_substring_regex(text, r"(?i)[T ](0\d|1[0-2]):.*pm$")
    text = _replaced(text, (r"(?i)([T ])12(:.*m)$", r"\100\2"), (r"(?i) ?[ap]m$", ""))
    shift = pc.multiply(is_late.cast(pa.int64()), 12 * 3600).cast(pa.duration("s"))
    return pc.add(text.cast(arrow_type(kind)), shift).take(encoded.indices)


def _spellings() -> dict[str, Spelling]:
    """Of each type, the quickest to convert comes first."""
    integer, real = TYPES["int"], TYPES["float"]
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{_SPACE}%s)\d{{3}}){{1,4}}"
    spaced, by_comma, by_point = (grouped % each for each in ("", "|,", r"|\."))
    point = rf"(?:{_DIGITS}\.\d*|\.\d+)(?:{_POWER})?|{_DIGITS}{_POWER}"
    signed = r"\+(?:0|[1-9]\d{0,5})"  # A longer one is a telephone number.
    long = rf"{_SIGN}(?:0|[1-9]\d{{0,18}}|%s)|{signed}"
    owed = r"|\((?:{0})\)|(?:{0})-".format  # As accountants write an amount below zero.
    owed_point, owed_comma = owed(rf"(?:{_DIGITS}|{by_comma})\.\d+"), owed(rf"(?:{_DIGITS}|{by_point}),\d+")
    numbers = ("int.", "int,", "float.", "float,")
    found = {
        "empty": Spelling("null", ""),
        "missing": Spelling("missing", "(?i:nan|inf|infinity)", pc.utf8_lower),
        "bool": Spelling("bool", f"(?i:{'|'.join(_TRUE + _FALSE)})", _truth),
        "int": Spelling(integer, f"-?{_WHOLE}", implies=("integer", "float", *numbers)),
        "integer": Spelling(integer, long % spaced, partial(_number, "."), implies=("int.", "int,")),
        "int.": Spelling(integer, long % by_comma, partial(_number, "."), "."),
        "int,": Spelling(integer, long % by_point, partial(_number, ","), ","),
        "float": Spelling(real, f"-?(?:{_WHOLE}|{point})", side=".", implies=("float.",)),
        "float.": Spelling(
            real,
            rf"{signed}|{_SIGN}{_WHOLE}|(?:\+|{_SIGN})(?:{point}|{by_comma}(?:\.\d+)?|(?i:nan|inf|infinity))"
            + owed_point,
            partial(_number, "."),
            ".",
        ),
        "float,": Spelling(
            real,
            rf"{signed}|{_SIGN}{_WHOLE}|(?:\+|{_SIGN})(?:{_DIGITS},\d+(?:{_POWER})?|{by_point}(?:,\d+)?)"
            + owed_comma,
            partial(_number, ","),
            ",",
        ),
        "date": Spelling(
            TYPES["date"], r"\d{4}-\d\d-\d\d", implies=("date iso", "timestamp", "timestamp iso")
        ),
        "timestamp": Spelling(
            TYPES["timestamp"],
            r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?",
            implies=("timestamp iso",),
        ),
    }
    for order, day in _ORDERS.items():
        side = order if order in ("dmy", "mdy", "ymd") else ""
        for name, pattern in ("date", day), ("timestamp", f"(?:{day})(?:{_TIME}(?: ?(?i:[ap]m))?)?"):
            found[f"{name} {order}"] = Spelling(
                TYPES[name], pattern, partial(_moment, order, TYPES[name]), side
            )
    zoned = rf"\d{{4}}-\d\d-\d\d{_TIME}(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))"
    found["timestamptz"] = Spelling(
        TYPES["timestamptz"], zoned, partial(_moment, "iso", TYPES["timestamptz"])
    )
    for name, usual, zeros in ("int0", "integer", r"[-+]?\d+"), ("float0", "float.", r"[-+]?\d+(?:\.\d*)?"):
        found[name] = Spelling(found[usual].type, f"{found[usual].pattern}|{zeros}", partial(_number, "."))
    return found


SPELLINGS = _spellings()
ON_DEMAND = ("int0", "float0")  # With leading zeros: only where the user asks for a number.


@cache
def _patterns(name: str) -> tuple[re.Pattern[bytes], str]:
    """For fields that each end with 0xFF, which UTF-8 never has."""
    spelling = SPELLINGS[name]
    field = spelling.pattern
    if spelling.convert:
        field = rf"[ \t]*(?:(?:{field}|{'|'.join(map(re.escape, MISSING))})[ \t]*)?"
    return re.compile(rf"(?:(?:{field})\xff)*+".encode()), rf"\A(?:(?:{field})\xff)*\z"


def _offsets_to(end: int) -> pa.Array:
    """Those of one item. `pa.array` would import pandas, which takes longer than a scan of 10 MB."""
    return pa.Array.from_buffers(pa.int32(), 2, [None, pa.py_buffer(struct.pack("=ii", 0, end))])


def array_of_one(data: bytes) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(), 1, [*_offsets_to(len(data)).buffers(), pa.py_buffer(data)])


def fitting(column: pa.Array, candidates: Collection[str]) -> set[str]:
    """Those of the candidates that spell every field."""
    column = column.drop_null()
    if not len(column):
        return set(candidates)
    fields = pa.concat_arrays([column.view(pa.binary()), array_of_one(b"")])
    # One match over all fields is several times as fast as one for each.
    text = pc.binary_join(
        pa.ListArray.from_arrays(_offsets_to(len(fields)), fields), array_of_one(b"\xff")[0]
    )
    buffer = text[0].as_buffer()
    sample = buffer[: min(len(buffer), _SAMPLE_BYTES)].to_pybytes()
    sample = sample[: sample.rfind(b"\xff") + 1]
    found: set[str] = set()
    for name, spelling in SPELLINGS.items():
        if name in found or name not in candidates:
            continue
        quick, thorough = _patterns(name)
        if not quick.fullmatch(sample):
            continue
        if len(sample) < len(buffer) and not pc.match_substring_regex(text, thorough)[0].as_py():
            continue
        if name.startswith(
            ("date", "time", "int.", "int,", "int0", "integer")
        ):  # February 30th, or too many digits.
            try:
                convert(column, name)
            except pa.ArrowInvalid:
                continue
        found |= {name, *spelling.implies}
    return found & set(candidates)


def standard(column: pa.Array, name: str) -> pa.Array:
    """A column that fits, in the form that Arrow casts."""
    if not (rewrite := SPELLINGS[name].convert):
        return column
    column = pc.ascii_trim(column, " \t")
    return rewrite(pc.if_else(pc.is_in(column, pa.array(["", *MISSING])), None, column))


def convert(column: pa.Array, name: str) -> pa.Array:
    """For a column that fits."""
    spelling = SPELLINGS[name]
    if spelling.type == "null":
        return pa.nulls(len(column))
    column = standard(column, name).cast(arrow_type(spelling.type))
    if pa.types.is_temporal(column.type) and pc.min(pc.year(column)).as_py() == 0:
        raise pa.ArrowInvalid("Python has no year 0")
    return column
