"""How to read input files, where their names and contents do not say it."""

import codecs
import os
from collections.abc import Mapping
from typing import TypedDict

from ringmr.data.filesystems.compression import compression_of
from ringmr.errors import BadInput

FORMATS = ("text", "jsonl", "json", "csv", "tsv", "parquet", "file")
TYPES = {
    "text": "string",
    "int": "int64",
    "float": "double",
    "bool": "bool",
    "date": "date32[day]",
    "timestamp": "timestamp[us]",
    "timestamptz": "timestamp[us, tz=UTC]",
}
EVERY_COLUMN = "*"
_TYPE_ALIASES = {
    "str": "text",
    "string": "text",
    "integer": "int",
    "double": "float",
    "datetime": "timestamp",
}
_BY_EXTENSION = {f".{name}": name for name in FORMATS[1:-1]} | {".ndjson": "jsonl", ".pq": "parquet"}
_CSV_ONLY = ("delimiter", "quote", "escape", "header", "skip", "types", "decimal", "dates")


class ReadOptions(TypedDict, total=False):
    """None stands for an option that is not given."""

    format: str | None
    encoding: str | None
    delimiter: str | None
    quote: str | None  # Empty if nothing is quoted.
    escape: str | None
    header: bool | None
    skip: int | None  # Lines above the header.
    types: str | Mapping[str, str | type] | None  # "text", "zip=text,n=int" or {"zip": str}.
    decimal: str | None  # "." or ","
    dates: str | None  # "dmy", "mdy" or "ymd"


def extension_of(path: str) -> str:
    """Under any compression's."""
    return os.path.splitext(path.lower().removesuffix(compression_of(path) or ""))[1]


def format_of(path: str, chosen: str | None = None) -> str:
    return chosen or _BY_EXTENSION.get(extension_of(path), "text")


def checked(given: ReadOptions, paths: list[str]) -> ReadOptions:
    """The options in their one spelling, for reading these files."""
    if unknown := given.keys() - ReadOptions.__optional_keys__:
        raise BadInput(f"there is no option {min(unknown)!r:.40}")
    options = given.copy()
    options["format"] = _one_of("format", given.get("format"), FORMATS)
    options["decimal"] = _one_of("decimal mark", given.get("decimal"), (".", ","))
    options["dates"] = _one_of("order of dates", given.get("dates"), ("dmy", "mdy", "ymd"))
    if (encoding := given.get("encoding")) is not None:
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            raise BadInput(f"there is no text encoding {encoding!r:.40}") from None
        options["encoding"] = codecs.lookup(encoding).name.removesuffix("-sig")
    if (delimiter := given.get("delimiter")) is not None:
        options["delimiter"] = _character("delimiter", "\t" if delimiter in ("\\t", "tab") else delimiter)
    if quote := given.get("quote"):
        options["quote"] = "" if quote == "none" else _character("quote", quote)
    if escape := given.get("escape"):
        _character("escape", escape)
    if options.get("delimiter") == (options.get("quote") or '"'):
        raise BadInput("the delimiter and the quote must differ")
    if (given.get("skip") or 0) < 0:
        raise BadInput("`skip` is a number of lines")
    named_types(given)
    unused = [name for name in _CSV_ONLY if given.get(name) is not None]
    if unused and paths and not any(format_of(path, options["format"]) in ("csv", "tsv") for path in paths):
        raise BadInput(f"`{unused[0]}` is for CSV, and no input is read as that; add --format csv")
    return options


def named_types(options: ReadOptions) -> dict[str, str]:
    """The type that the user chose for each column, or for EVERY_COLUMN."""
    types = options.get("types") or {}
    if isinstance(types, str):
        parts = (each.rpartition("=" if "=" in each else ":") for each in types.split(","))
        types = {name.strip() or EVERY_COLUMN: kind.strip() for name, _, kind in parts}
    names = {column: str(getattr(kind, "__name__", kind)).lower() for column, kind in types.items()}
    return {
        column: TYPES[_one_of("type", _TYPE_ALIASES.get(kind, kind), tuple(TYPES)) or ""]
        for column, kind in names.items()
    }


def _one_of(what: str, given: str | None, choices: tuple[str, ...]) -> str | None:
    if given is not None and given.lower() not in choices:
        raise BadInput(f"there is no {what} {given!r:.40}; choose from {' '.join(choices)}")
    return given and given.lower()


def _character(what: str, given: str) -> str:
    if len(given) != 1 or not given.isascii() or given in "\0\r\n":
        raise BadInput(f"the {what} is one ASCII character, not {given!r:.40}")
    return given
