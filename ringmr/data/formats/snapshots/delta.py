"""A Delta table's snapshot, as deltalake finds it."""

import json
import os
import tempfile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable

from ringmr.data.filesystems.access import kind_of
from ringmr.data.filesystems.aws_settings import resolved
from ringmr.data.formats.arrow import plain_schema
from ringmr.data.formats.snapshots.projection import packed_bits
from ringmr.data.formats.snapshots.snapshot import DataFile, FileNotes, Snapshot, TableField, location_beside
from ringmr.model.files import Access
from ringmr.model.schema import Type
from ringmr.urls import is_url

_READER_VERSION_MAX = 3
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"),
}


def snapshot(folder: str, access: Access, version: int | None) -> Snapshot:
    with tempfile.NamedTemporaryFile("w", suffix=".pem") as authorities:
        authorities.write(access.ca_pem)
        authorities.flush()
        options = _s3_options(resolved(access), authorities.name) if kind_of(folder) == "s3" else None
        return _snapshot(folder, DeltaTable(folder, version=version, storage_options=options))


def _s3_options(access: Access, ca_file: str) -> dict[str, str]:
    """They leave deltalake nothing to look for by itself."""
    options = {
        "aws_region": access.region or "us-east-1",
        "aws_virtual_hosted_style_request": str(access.addressing_style == "virtual" and not access.endpoint),
        "aws_request_payer": str(access.requester_pays),
        "aws_skip_signature": str(access.credentials is None),
        "allow_http": str(access.endpoint.startswith("http:")),
        "allow_invalid_certificates": str(not access.verify),
        "max_retries": "4",
    }
    keys = access.credentials
    given = {
        "aws_endpoint_url": access.endpoint,
        "certificate_path": ca_file if access.ca_pem else access.ca_file,
        "aws_access_key_id": keys and keys.key,
        "aws_secret_access_key": keys and keys.secret,
        "aws_session_token": keys and keys.token,
    }
    return {name: value.lower() for name, value in options.items()} | {
        name: value for name, value in given.items() if value
    }


def _snapshot(folder: str, table: DeltaTable) -> Snapshot:
    protocol = table.protocol()
    if protocol.min_reader_version > _READER_VERSION_MAX:
        raise ValueError(f"it needs a reader of version {protocol.min_reader_version}")
    if unknown := set(protocol.reader_features or ()) - _READER_FEATURES:
        raise ValueError(f"it needs the reader feature {min(unknown)}")
    mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    declared, types = json.loads(table.schema().to_json()), plain_schema(pa.schema(table.schema().to_arrow()))
    fields = _parts(declared, types, mode)
    actions = pa.table(table.get_add_actions())
    if not len(actions):
        return Snapshot(folder, fields, [])
    partitions = {
        name: actions["partition"].combine_chunks().field(name).cast(pa.string()).to_pylist()
        for name in table.metadata().partition_columns
    }
    deleted, files = _deleted_rows(folder, table), []
    vectors = (
        actions["deletion_vector"].is_valid().to_pylist()
        if "deletion_vector" in actions.column_names
        else None
    )
    rows = zip(actions["path"].to_pylist(), actions["size_bytes"].to_pylist(), strict=True)
    for at, (path, size) in enumerate(rows):
        is_absolute = is_url(path) or path.startswith(("/", "file:"))
        location = unquote(path) if is_absolute else f"{folder}/{unquote(path)}"
        bits = deleted[_real(location_beside(folder, location))] if vectors and vectors[at] else b""
        files.append(
            DataFile(location, size, FileNotes({n: each[at] for n, each in partitions.items()}, bits))
        )
    return Snapshot(folder, fields, files)


def _real(location: str) -> str:
    """deltalake follows links."""
    return location if is_url(location) else os.path.realpath(location)


def _deleted_rows(folder: str, table: DeltaTable) -> dict[str, bytes]:
    found = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            found[_real(location_beside(folder, unquote(uri)))] = packed_bits(
                ~kept.values.to_numpy(zero_copy_only=False)
            )
    return found


def _parts(declared: Any, kind: Type, mode: str) -> list[TableField]:
    """`declared` is a type as the log spells it, and `kind` the same as a plain type."""
    if declared == "variant":
        raise ValueError("it has a column of the type variant")
    if isinstance(declared, str):
        return []
    if declared["type"] == "struct":
        return [_field(each, kind[each["name"]], mode) for each in declared["fields"]]
    inner = [declared[name] for name in ("elementType", "keyType", "valueType") if name in declared]
    return [
        TableField("", part, None, [], _parts(each, part, mode))
        for each, part in zip(inner, kind, strict=True)
    ]


def _field(declared: dict[str, Any], kind: Type, mode: str) -> TableField:
    name, metadata = declared["name"], declared["metadata"]
    parts = _parts(declared["type"], kind, mode)
    if mode == "id":
        return TableField(name, kind, metadata["delta.columnMapping.id"], [], parts)
    stored = name if mode == "none" else metadata["delta.columnMapping.physicalName"]
    return TableField(name, kind, None, [stored], parts)
