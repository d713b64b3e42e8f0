"""Checking the checksums of Parquet's pages, which DuckDB's reader ignores.

A page begins with a header in Thrift's compact protocol. Its third field is the page's size, and its fourth,
if it is there, a CRC-32 of the page.
"""

import zlib

_SIZE, _CRC = 3, 4
_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 4, 5, 6, 8, 12


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _numbers(data: bytes, at: int, last: int = 1 << 16) -> tuple[dict[int, int], int]:
    """The integers of the struct at this place, by field, up to the field `last`, and its end."""
    found, field = {}, 0
    while data[at] and field < last:
        step, kind = divmod(data[at], 16)
        if not step or kind not in (_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT):
            raise ValueError("this is no page header")
        field, at = field + step, at + 1
        if kind == _STRUCT:
            _, at = _numbers(data, at)
        elif kind == _BINARY:
            at = sum(_varint(data, at))
        elif kind not in (_TRUE, _FALSE):
            value, at = _varint(data, at)
            found[field] = (value >> 1) ^ -(value & 1)
    return found, at + 1


def has_checksum(start: bytes) -> bool:
    """`start` is the first bytes of a column chunk. In doubt, the answer is yes."""
    try:
        return _CRC in _numbers(start, 0, _CRC)[0]
    except (ValueError, IndexError):
        return start[:1] != b"\x15" or len(start) < 8


def are_intact(chunk: bytes) -> bool:
    """Whether a column chunk is whole pages, none of which differs from its checksum."""
    at = 0
    try:
        while at < len(chunk):
            header, start = _numbers(chunk, at)
            at = start + max(0, header[_SIZE])
            if _CRC in header and zlib.crc32(memoryview(chunk)[start:at]) != header[_CRC] & 0xFFFFFFFF:
                return False
    except (ValueError, LookupError, RecursionError):
        return False
    return at == len(chunk)
