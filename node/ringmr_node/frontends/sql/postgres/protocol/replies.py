"""What the server sends, but for the rows of a stored result."""

import struct
from collections.abc import Sequence

from ringmr_node.frontends.sql.postgres.data_types import BY_OID, Column
from ringmr_node.frontends.sql.postgres.errors import Fatal, PostgresError, State


def _message(kind: bytes, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return kind + (len(body) + 4).to_bytes(4) + body


def _text(text: str) -> bytes:
    return text.replace("\0", "\ufffd").encode(errors="replace") + b"\0"


ACCEPTS_TLS, DECLINES_ENCRYPTION = b"S", b"N"
AUTHENTICATED = _message(b"R", bytes(4))
PARSED, BOUND, CLOSED = _message(b"1"), _message(b"2"), _message(b"3")
NO_DATA, SUSPENDED, EMPTY_QUERY = _message(b"n"), _message(b"s"), _message(b"I")
COPY_DONE = _message(b"c")


def sasl_offer(mechanisms: Sequence[str]) -> bytes:
    return _message(b"R", (10).to_bytes(4), *map(_text, mechanisms), b"\0")


def sasl_challenge(data: bytes) -> bytes:
    return _message(b"R", (11).to_bytes(4), data)


def sasl_outcome(data: bytes) -> bytes:
    return _message(b"R", (12).to_bytes(4), data)


def older_protocol(unknown_options: Sequence[str]) -> bytes:
    return _message(b"v", struct.pack("!ii", 3 << 16, len(unknown_options)), *map(_text, unknown_options))


def cancel_key(key: bytes) -> bytes:
    return _message(b"K", key)


def setting(name: str, value: str) -> bytes:
    return _message(b"S", _text(name), _text(value))


def ready(status: bytes) -> bytes:
    return _message(b"Z", status)


def complete(tag: str) -> bytes:
    return _message(b"C", _text(tag))


def parameter_types(oids: Sequence[int]) -> bytes:
    return _message(b"t", struct.pack(f"!H{len(oids)}I", len(oids), *oids))


def row_description(columns: Sequence[Column], are_binary: Sequence[bool]) -> bytes:
    fields = (
        _text(each.name)
        + struct.pack("!IhIhih", 0, 0, each.oid, BY_OID[each.oid].size, each.modifier, binary)
        for each, binary in zip(columns, are_binary, strict=True)
    )
    return _message(b"T", len(columns).to_bytes(2), *fields)


def text_row(values: Sequence[str]) -> bytes:
    encoded = [value.encode() for value in values]
    return _message(b"D", len(values).to_bytes(2), *(len(each).to_bytes(4) + each for each in encoded))


def copy_begins(width: int, is_binary: bool) -> bytes:
    return _message(b"H", struct.pack(f"!bH{width}h", is_binary, width, *[is_binary] * width))


def copy_data(data: bytes) -> bytes:
    return _message(b"d", data)


def _report(kind: bytes, severity: str, state: State, message: str, **more: str) -> bytes:
    fields = {"S": severity, "V": severity, "C": state, "M": message, **more}
    return _message(kind, *(_text(code + text) for code, text in fields.items() if text), b"\0")


def error(error: PostgresError) -> bytes:
    severity = "FATAL" if isinstance(error, Fatal) else "ERROR"
    return _report(b"E", severity, error.state, error.message, D=error.detail, R=error.routine)


def warning(message: str, state: State = State.WARNING) -> bytes:
    return _report(b"N", "WARNING", state, message)
