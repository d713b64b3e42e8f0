"""From a listing to a job's input. No file is opened."""

from typing import Any, cast
from urllib.parse import quote

import msgspec

from ringmr.data.filesystems.access import kind_of
from ringmr.data.filesystems.compression import compression_of
from ringmr.data.filesystems.finding import FILES_MAX
from ringmr.data.formats.options import ReadOptions, checked, format_of, named_types
from ringmr.data.formats.partitions import Partitions
from ringmr.data.formats.registry import FORMATS, has_rows
from ringmr.data.formats.selection import selection_in
from ringmr.data.formats.snapshots.snapshot import FileNotes, for_listing, table_in
from ringmr.errors import BadInput, TooLarge
from ringmr.model.file_inputs import FileRange, FileSet, Reading
from ringmr.model.files import Listing
from ringmr.model.folders import NULL_FOLDER
from ringmr.model.schema import Schema

CHECK_COLUMNS = "columns"  # A step of planning.


def file_set_of(listing: Listing, given: ReadOptions) -> FileSet:
    if len(listing.files) > FILES_MAX:
        raise TooLarge(f"an input has at most {FILES_MAX:,} files, not {len(listing.files):,}")
    paths = [info.path for info in listing.files]
    options = checked(for_listing(given, listing.table), paths)
    formats = [format_of(path, options["format"]) for path in paths]
    is_recoded = options.get("encoding") not in (None, "utf-8")
    ranges = []
    for info, name in zip(listing.files, formats, strict=True):
        if not info.has_ranges and kind_of(info.location_in(listing.root)) == "local":
            raise BadInput(f"{info.path} is not a regular file, so it can only be uploaded")
        format = FORMATS[name]
        is_plain = not compression_of(info.path) and (format.encoding == "arrow" or not is_recoded)
        ranges.append(FileRange(info, 0, info.size, format.is_divisible and info.has_ranges and is_plain))
    names = sorted(set(formats))
    with_rows = (path for path, name in zip(paths, formats, strict=True) if has_rows(name))
    folders = dict.fromkeys(path[: path.rfind("/") + 1] for path in ([] if listing.table else with_rows))
    partitions = Partitions(folders, {}, named_types(options)).types
    reading = Reading(listing.root, b"", plain_options(options), partitions, table=listing.table)
    steps = dict.fromkeys(FORMATS[name].step for name in names if FORMATS[name].step)
    if listing.table:
        return FileSet(reading, ranges, [options["format"] or ""], _table_schema(reading))
    if options.get("columns") and any(FORMATS[name].encoding != "csv" for name in names):
        steps[CHECK_COLUMNS] = None
    return FileSet(reading, ranges, names, pending=list(steps))


def _table_schema(reading: Reading) -> Schema:
    selection = selection_in(reading)
    types = {field.name: field.type for field in table_in(reading.table).fields}
    own = {name: types[name] for name in selection.choose(types)}
    selection.check()
    selection.constants(reading.root, own)  # It refuses a clash.
    return selection.schema(own)


def partition_folders(files: FileSet) -> tuple[dict[str, str], list[str]]:
    """The types of the columns that have one value in each file, and for each range a path that spells them.

    A table's log has the values, and its folders may be named in any way.
    """
    if not files.reading.table:
        return files.reading.partitions, [given.file.path for given in files.ranges]
    values = [msgspec.msgpack.decode(given.file.notes, type=FileNotes).partition for given in files.ranges]
    types = {
        name: kind
        for name, kind in files.schema.items()
        if values and kind != "binary" and all(own.get(name, NULL_FOLDER) != NULL_FOLDER for own in values)
    }

    def folder(name: str, value: str | None) -> str:
        return f"{quote(name, '')}={NULL_FOLDER if value is None else quote(value, '')}/"

    return types, ["".join(folder(name, own[name]) for name in types) for own in values]


def plain_options(options: ReadOptions) -> dict[str, Any]:
    """As they can be sent."""
    plain = {name: value for name, value in options.items() if value is not None}
    if not isinstance(types := plain.get("types", ""), str):
        kinds = cast(dict[str, Any], types).items()
        plain["types"] = {column: getattr(kind, "__name__", kind) for column, kind in kinds}
    return plain
