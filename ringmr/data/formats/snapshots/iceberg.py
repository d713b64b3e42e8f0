"""An Iceberg table's snapshot, as pyiceberg finds it. It reads the metadata through ringmr's own storage."""

import gzip
import io
import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.transforms import IdentityTransform

from ringmr.data.filesystems.opening import open_file
from ringmr.data.filesystems.pinning import list_files
from ringmr.data.formats.arrow import arrow_type, plain_type
from ringmr.data.formats.snapshots.projection import packed_bits
from ringmr.data.formats.snapshots.snapshot import DataFile, FileNotes, Snapshot, TableField, location_beside
from ringmr.model.files import Access

METADATA_FILE = re.compile(r"(?:.*/)?v?(\d*)[^/]*\.metadata\.json(?:\.gz)?")
_AS_TEXT = re.compile(r"bool|int|float|double|string|date|timestamp|decimal")  # Types that text casts to.


class _Storage(FileIO):
    """Unlike pyiceberg's own, it takes no settings from the table's properties."""

    def __init__(self, table: str, access: Access) -> None:
        super().__init__()
        self._table = table
        self._access = access

    def read(self, location: str) -> bytes:
        listing = list_files([location_beside(self._table, location)], self._access)
        with open_file(listing.root, listing.files[0], self._access) as file:
            return file.read_at(0, file.size)

    def new_input(self, location: str) -> InputFile:
        return _Input(location, self.read(location))

    def new_output(self, location: str) -> Any:
        raise NotImplementedError

    def delete(self, location: Any) -> None:
        raise NotImplementedError


class _Input(InputFile):
    def __init__(self, location: str, data: bytes) -> None:
        super().__init__(location)
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(self._data)


def snapshot(path: str, access: Access, version: int | None) -> Snapshot:
    """`path` is the table's folder, or one of its metadata files."""
    storage = _Storage(path, access)
    location = path if METADATA_FILE.fullmatch(path) else _current_metadata(path, access, storage)
    metadata = _metadata(storage, location)
    if version is not None and not metadata.snapshot_by_id(version):
        ids = ", ".join(str(each.snapshot_id) for each in metadata.snapshots[-10:])
        raise ValueError(f"it has no snapshot {version}; the latest are {ids or 'none'}")
    table = Table(("table",), metadata, location, storage, NoopCatalog("none"))
    scan = table.scan(snapshot_id=version)
    mapping = metadata.name_mapping()
    fields = [_field(each, mapping.root if mapping else []) for each in scan.projection().fields]
    try:
        tasks = list(scan.plan_files())
    except ValueError as error:
        if "equality deletes" not in str(error):
            raise
        raise ValueError("it has equality deletes; compact the table with Spark or Trino first") from None
    deleted = _deleted_rows(storage, tasks)
    files = []
    for task in tasks:
        if (format := task.file.file_format.name) != "PARQUET":
            raise ValueError(f"it has {format} data files, and ringmr reads only tables of Parquet")
        notes = FileNotes(_partition(metadata, task.file, fields), deleted.get(task.file.file_path, b""))
        files.append(DataFile(task.file.file_path, task.file.file_size_in_bytes, notes))
    return Snapshot(metadata.location.rstrip("/"), fields, files)


def _metadata(storage: _Storage, location: str) -> Any:
    data = storage.read(location)
    return TableMetadataUtil.parse_raw((gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode())


def _current_metadata(folder: str, access: Access, storage: _Storage) -> str:
    """Only the table's catalog knows it for sure. Without one, it is the file that succeeds all others."""
    listing = list_files([f"{folder}/metadata/*.metadata.json*"], access)
    numbers = {
        info.location_in(listing.root): int(match[1] or -1)
        for info in listing.files
        if (match := METADATA_FILE.fullmatch(info.path))
    }
    latest = max(numbers, key=numbers.__getitem__)
    rivals = [each for each in numbers if each != latest and numbers[each] in (-1, numbers[latest])]
    # A table that was dropped and made again counts from 0 again, so its files have the numbers of others.
    counts, uuid = Counter(numbers.values()), _metadata(storage, latest).table_uuid
    shared = [each for each in numbers if counts[numbers[each]] > 1]
    rivals = rivals or [each for each in shared if _metadata(storage, each).table_uuid != uuid]
    if rivals:
        raise ValueError(
            f"either {latest} or {rivals[0]} could be its current metadata file; "
            "give the path of the one that its catalog names"
        )
    return latest


def _field(field: Any, mapped: list[Any]) -> TableField:
    """`mapped` has the names of this field and its siblings in files that have no ids."""
    own = [each for each in mapped if each.field_id == field.field_id]
    names, below = (list(own[0].names), own[0].fields) if own else ([], [])
    declared = field.field_type
    inner = [getattr(declared, name, None) for name in ("element_field", "key_field", "value_field")]
    parts = [_field(each, below) for each in getattr(declared, "fields", inner) if each]
    kind = plain_type(schema_to_pyarrow(declared))
    default = None if field.initial_default is None else _text(field.initial_default, kind)
    if field.initial_default is not None and default is None:
        raise ValueError(f"the column {field.name!r} has a default of the type {declared}")
    return TableField(field.name, kind, field.field_id, names, parts, default)


def _text(value: Any, kind: Any) -> str | None:
    if not (isinstance(kind, str) and _AS_TEXT.match(kind)):
        return None
    text: str | None = pa.scalar(value, arrow_type(kind)).cast(pa.string()).as_py()
    return text


def _partition(metadata: Any, file: Any, fields: list[TableField]) -> dict[str, str | None]:
    """Only columns that are partitioned by their own values. A day or a bucket is no column."""
    columns = {field.id: field for field in fields if _AS_TEXT.match(str(field.type))}
    return {
        column.name: _text(file.partition[at], column.type)
        for at, each in enumerate(metadata.specs()[file.spec_id].fields)
        if isinstance(each.transform, IdentityTransform) and (column := columns.get(each.source_id))
    }


def _deleted_rows(storage: _Storage, tasks: list[Any]) -> dict[str, bytes]:
    """By data file. pyiceberg has found which delete files apply to each."""
    applies_to = defaultdict(set)
    for task in tasks:
        for file in task.delete_files:
            if file.file_format.name != "PARQUET":
                raise ValueError(f"it has deletes in {file.file_format.name} files; compact the table first")
            applies_to[file.file_path].add(task.file.file_path)
    positions = defaultdict(list)
    for location, paths in applies_to.items():
        deletes = pq.ParquetFile(pa.BufferReader(storage.read(location))).read(["file_path", "pos"])
        grouped = deletes.group_by("file_path").aggregate([("pos", "list")])
        for path, rows in zip(grouped["file_path"].to_pylist(), grouped["pos_list"], strict=True):
            if path in paths:
                positions[path].append(rows.values.to_numpy())
    return {path: packed_bits(np.bincount(np.concatenate(rows)) > 0) for path, rows in positions.items()}
