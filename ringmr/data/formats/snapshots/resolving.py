"""Listing an input, which may be a table. The libraries of tables are imported only for one."""

import os
import re
from importlib import import_module

import msgspec
from msgspec.structs import replace

from ringmr.data.filesystems.access import Paths, StorageOptions, access_for, kind_of
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.finding import sources_of
from ringmr.data.filesystems.pinning import list_files
from ringmr.data.formats.options import ReadOptions, checked
from ringmr.data.formats.snapshots.snapshot import DataFile, Snapshot, Table, location_beside
from ringmr.errors import AccessDenied, BadInput, NoSuchFile, RingError, Unreachable
from ringmr.extras import require
from ringmr.model.files import Access, FileInfo, Listing

_LIBRARIES = {"delta": "deltalake", "iceberg": "pyiceberg"}
_LOGS = {"delta": "_delta_log/*.json", "iceberg": "metadata/*.metadata.json*"}
_ICEBERG_METADATA = re.compile(r"metadata/v?\d+(-[^/]*)?(\.gz)?\.metadata\.json(\.gz)?$")


def list_input(paths: list[str], access: Access, options: ReadOptions, pin_http: bool = True) -> Listing:
    """As `list_files`. A table's folder, or an Iceberg metadata file, gives the files of one snapshot."""
    options = checked(options, [])
    format, version = options["format"], options.get("version")
    is_alone = len(paths) == 1 and kind_of(paths[0]) in ("local", "s3")
    may_be_table = is_alone and format in (None, "parquet")
    if format and format in _LIBRARIES:
        if not is_alone:
            raise BadInput(f"the format {format} takes one table, in a folder or on S3")
        return _list_table(format, paths[0], access, version)
    try:
        listing = list_files(paths, access, pin_http=pin_http)
    except (AccessDenied, Unreachable):
        raise
    except BadInput:  # A table's files are refused as loose ones, and an empty table has none.
        if may_be_table and (kind := _kind_of_log(paths[0], access)):
            return _list_table(kind, paths[0], access, version)
        raise
    if may_be_table and (
        _ICEBERG_METADATA.search(paths[0])
        or any(_ICEBERG_METADATA.match(each.path) for each in listing.files)
    ):
        return _list_table("iceberg", paths[0], access, version)
    return listing


def find_input(paths: Paths, options: ReadOptions, storage: StorageOptions | None = None) -> list[SourceFile]:
    """The same, as sources for an upload."""
    public, access = access_for(paths, storage)
    return sources_of(list_input(public, access, options, pin_http=False), access)


def _kind_of_log(folder: str, access: Access) -> str | None:
    if kind_of(folder) == "local" and not os.path.isdir(os.path.expanduser(folder)):
        return None
    for kind, log in _LOGS.items():
        try:
            list_files([f"{folder.rstrip('/')}/{log}"], access)
        except BadInput:
            continue
        return kind
    return None


def _list_table(kind: str, path: str, access: Access, version: int | None) -> Listing:
    require("pyarrow", f"a table of {kind.title()}")
    require(_LIBRARIES[kind], f"a table of {kind.title()}")
    path = os.path.abspath(os.path.expanduser(path)) if kind_of(path) == "local" else path.rstrip("/")
    try:
        module = import_module(f"{__package__}.{kind}")
        snapshot: Snapshot = module.snapshot(location_beside(path, path), access, version)
        root = location_beside(path, snapshot.folder)
        files = sorted((_pinned(root, each, access) for each in snapshot.files), key=lambda info: info.path)
    except Exception as error:  # Given a damaged log, the libraries raise errors of nearly every class.
        blame = type(error) if isinstance(error, RingError) else BadInput
        raise blame(f"cannot read the {kind.title()} table {path}: {error!s:.500}") from None
    return Listing(root, files, msgspec.msgpack.encode(Table(kind, snapshot.fields)))


def _pinned(root: str, file: DataFile, access: Access) -> FileInfo:
    """A table never writes a file twice, so one in a bucket is pinned by its size, at no request's cost."""
    location = location_beside(root, file.location)
    path = location.removeprefix(f"{root}/")
    info = FileInfo(path, file.size, "", notes=msgspec.msgpack.encode(file.notes))
    if path == location:
        info = replace(info, path=location.rpartition("://")[2].lstrip("/"), location=location)
    if kind_of(location) != "local":
        return info
    if not os.path.isfile(location):
        raise NoSuchFile(f"its file {location} is missing")
    found = list_files([location], access).files[0]
    if found.size != file.size:
        raise BadInput(f"its file {location} has {found.size:,} bytes, and its log says {file.size:,}")
    return replace(info, version=found.version)
