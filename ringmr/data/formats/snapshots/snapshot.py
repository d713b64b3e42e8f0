"""What a table's log says of one snapshot, as plain data."""

import re
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ringmr.data.filesystems.access import kind_of
from ringmr.data.formats.options import ReadOptions
from ringmr.errors import BadInput
from ringmr.model.schema import Type


class TableField(Struct, frozen=True, array_like=True):
    name: str
    type: Type
    id: int | None  # If files that have ids are matched by them.
    stored_names: list[str]  # What other files may call it.
    parts: list["TableField"] = []  # A struct's fields, a list's item, or a map's key and value.
    default: str | None = None  # For files that were written before it was added.


class Table(Struct, frozen=True, array_like=True):
    format: str  # "delta" or "iceberg"
    fields: list[TableField]


def table_in(encoded: bytes) -> Table:
    return msgspec.msgpack.decode(encoded, type=Table)


def for_listing(options: ReadOptions, table: bytes) -> ReadOptions:
    """With the format of the table that was listed, if it was one."""
    if table:
        return options | {"format": table_in(table).format}
    if options.get("version") is not None or (options.get("format") or "").lower() in ("delta", "iceberg"):
        raise BadInput(
            "`version` and the formats delta and iceberg are for a table's folder; the input is none"
        )
    return options


class FileNotes(Struct, frozen=True, array_like=True, omit_defaults=True):
    partition: dict[str, str | None] = {}  # The columns that have one value in the whole file, as text.
    deleted: bytes = b""  # Compressed bits, one for each row up to the last that is deleted.


class DataFile(NamedTuple):
    location: str
    size: int
    notes: FileNotes


class Snapshot(NamedTuple):
    folder: str  # That which files are named from.
    fields: list[TableField]
    files: list[DataFile]


def location_beside(table: str, location: str) -> str:
    """As ringmr spells it. A table in a bucket cannot make a node read its own disk, or a web server."""
    location = re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:(//[^/]*)?", "", location))
    if kind_of(location) != kind_of(table) or (kind_of(location) == "local" and not location.startswith("/")):
        raise ValueError(f"it names a file in another kind of storage, or by a relative path: {location}")
    return location
