"""WARC files, and the WET and WAT files that have their format. They do not split. warcio parses them."""

import io
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from warcio.archiveiterator import WARCIterator
from warcio.digestverifyingreader import DigestChecker, DigestVerifyingReader

from ringmr.data.formats.containers.reading import refusing_damage
from ringmr.data.formats.lines import LINE_BYTES_MAX
from ringmr.data.formats.opening import Content
from ringmr.data.formats.parts import Choose
from ringmr.data.formats.tables import TABLE_BYTES, table_from
from ringmr.errors import TooLarge

_HEADERS = ["string", "string"]
_COLUMNS = {
    "type": "string",
    "uri": "string",
    "date": "timestamp[us, tz=UTC]",
    "headers": _HEADERS,
    "http_status": "int32",
    "http_headers": _HEADERS,
    "payload": "binary",
}
_ROWS_MAX = 4096  # In one table.


def cut(content: Content, choose: Choose) -> Iterator[pa.Table]:
    with refusing_damage(content.path, "WARC"):
        yield from _read(content.path, content, choose)


def _read(path: str, stream: Content, choose: Choose) -> Iterator[pa.Table]:
    """The stream is decompressed already, since warcio ends quietly where gzip is truncated."""
    schema = {name: _COLUMNS[name] for name in choose(list(_COLUMNS))}
    records = WARCIterator(stream, no_record_parse=True)
    rows, size, number = list[dict[str, Any]](), 0, 0

    def table() -> pa.Table:
        return table_from({name: [row[name] for row in rows] for name in schema}, len(rows), schema)

    for number, record in enumerate(records, 1):
        rows.append(_row(record, records, f"{path}, record {number}", number, "payload" in schema))
        size += len(rows[-1]["payload"])
        if size >= TABLE_BYTES // 2 or len(rows) == _ROWS_MAX:
            yield table()
            rows, size = [], 0
    if rows or not number:
        yield table()


def _row(record: Any, records: Any, place: str, number: int, with_payload: bool) -> dict[str, Any]:
    field = record.rec_headers.get_header
    if not field("Content-Length", "").isdigit():
        raise ValueError(f"record {number} has no length; the file is truncated or damaged")
    if with_payload and record.length > LINE_BYTES_MAX:
        raise TooLarge(f"{place}: exceeds {LINE_BYTES_MAX >> 20} MiB")
    checker = DigestChecker("raise")
    block = record.raw_stream = DigestVerifyingReader(
        record.raw_stream, record.length, checker, record.rec_type, block_digest=field("WARC-Block-Digest")
    )
    uri, date = field("WARC-Target-URI"), field("WARC-Date")
    http = records.loader.load_http_headers(record.rec_type, uri or "", block, record.length)
    record.http_headers = http
    payload = record.content_stream().read(LINE_BYTES_MAX + 1) if with_payload else b""
    if len(payload) > LINE_BYTES_MAX:
        raise TooLarge(f"{place}: exceeds {LINE_BYTES_MAX >> 20} MiB")
    while block.read(io.DEFAULT_BUFFER_SIZE):
        pass
    if block.limit:
        raise ValueError(f"it is truncated in record {number}")
    records.read_to_end()
    if records.err_count:
        raise ValueError(f"record {number} is longer than its Content-Length")
    status = http.get_statuscode() if http and record.rec_type != "request" else ""
    moment = date and datetime.fromisoformat(date)
    return {
        "type": record.rec_type,
        "uri": uri,
        "date": moment.replace(tzinfo=moment.tzinfo or UTC) if moment else None,
        "headers": _by_name(record.rec_headers),
        "http_status": int(status) if len(status) == 3 and status.isdecimal() else None,
        "http_headers": _by_name(http) if http else None,
        "payload": payload,
    }


def _by_name(headers: Any) -> dict[str, str]:
    """The values of a repeated name are joined with commas, as in HTTP."""
    found: dict[str, str] = {}
    for name, value in headers.headers:
        found[name] = f"{found[name]}, {value}" if name in found else value
    return found
