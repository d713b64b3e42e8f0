"""How to read input files, where their names and contents do not say it."""

import codecs
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

from ringmr.data.filesystems.compression import compression_of
from ringmr.data.formats import registry
from ringmr.errors import BadInput

FORMATS = tuple(registry.FORMATS)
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
_BY_EXTENSION = {
    **{
        f".{name}": name
        for name in ("jsonl", "json", "csv", "tsv", "parquet", "arrow", "orc", "avro", "warc")
    },
    ".ndjson": "jsonl",
    ".pq": "parquet",
    ".wet": "warc",
    ".wat": "warc",
    **dict.fromkeys([".arrows", ".feather", ".ipc"], "arrow"),
}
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
    columns: str | Sequence[str] | None  # "user,cents" or ["user", "cents"].
    with_path: str | None  # The name of a column that gets the file's path.
    version: int | None  # A Delta table's version, or an Iceberg table's snapshot id.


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
    _check_selection(options, paths)
    unused = [name for name in _CSV_ONLY if given.get(name) is not None]
    if unused and paths and not any(format_of(path, options["format"]) in ("csv", "tsv") for path in paths):
        raise BadInput(f"`{unused[0]}` is for CSV, and no input is read as that; add --format csv")
    return options


def _check_selection(options: ReadOptions, paths: list[str]) -> None:
    """It leaves `columns` as a list."""
    columns, path_column, version = options.get("columns"), options.get("with_path"), options.get("version")
    if columns is not None:
        names = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
        options["columns"] = names = list(names) if isinstance(names, Iterable) else []
        if not names or not all(isinstance(name, str) and name for name in names):
            raise BadInput("`columns` is a list of one or more names")
        if len(set(names)) < len(names):
            raise BadInput(f"`columns` names {max(names, key=names.count)!r} twice")
    if path_column is not None and not (isinstance(path_column, str) and path_column):
        raise BadInput("`with_path` is the name of a new column, such as 'file'")
    if version is not None and not (type(version) is int and 0 <= version < 1 << 63):
        raise BadInput("`version` is a Delta table's version, or an Iceberg table's snapshot id")
    for path in paths if columns or path_column else ():
        if not registry.has_rows(format := format_of(path, options["format"])):
            raise BadInput(
                f"`{'columns' if columns else 'with_path'}` is for rows, and {path} is read as {format}, "
                "which has no columns; a mapper gets the file's path as its key"
            )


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
