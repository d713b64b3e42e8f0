"""What a client sends. Whatever the bytes are, the Decoder gives a message, waits for more, or raises."""

import struct
from dataclasses import dataclass

from ringmr_node.frontends.sql.postgres.errors import Fatal, PostgresError, State

# A longer message ends the connection as soon as its length has arrived.
LOGIN_BYTES_MAX = 10_000
MESSAGE_BYTES_MAX = 16 << 20
OPENING_BYTES = 8  # No first message is shorter, and a request for encryption is no longer.
TLS_REQUEST, GSSAPI_REQUEST = (struct.pack("!iHH", OPENING_BYTES, 1234, code) for code in (5679, 5680))

_CANCEL = 1234 << 16 | 5678
_HEADER = struct.Struct("!ci")


@dataclass(frozen=True, slots=True)
class Cancel:
    key: bytes  # The process id and the secret that the session was given.


@dataclass(frozen=True, slots=True)
class Startup:
    minor_version: int
    options: dict[str, str]


@dataclass(frozen=True, slots=True)
class Password:
    body: bytes

    def first(self) -> tuple[str, bytes]:
        """The mechanism and its data, if this begins a SASL exchange."""
        fields = _Fields(self.body)
        return fields.text(), fields.value() or b""


@dataclass(frozen=True, slots=True)
class Query:
    text: str


@dataclass(frozen=True, slots=True)
class Parse:
    statement: str
    text: str
    types: list[int]


@dataclass(frozen=True, slots=True)
class Bind:
    portal: str
    statement: str
    are_binary: list[bool]  # None of them means all are text, and one holds for all.
    values: list[bytes | None]
    results_are_binary: list[bool]


@dataclass(frozen=True, slots=True)
class Describe:
    is_portal: bool
    name: str


@dataclass(frozen=True, slots=True)
class Close:
    is_portal: bool
    name: str


@dataclass(frozen=True, slots=True)
class Execute:
    portal: str
    rows_max: int | None


@dataclass(frozen=True, slots=True)
class Sync:
    pass


@dataclass(frozen=True, slots=True)
class Flush:
    pass


@dataclass(frozen=True, slots=True)
class Terminate:
    pass


@dataclass(frozen=True, slots=True)
class Malformed:
    """Its length was sound, so the next message can still be read."""

    error: PostgresError
    is_extended: bool  # Whether the client will send a Sync.


Opening = Cancel | Startup
Message = Query | Parse | Bind | Describe | Close | Execute | Sync | Flush | Terminate | Malformed


def utf8(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeError as error:
        raise PostgresError(State.NOT_UTF8, f"the text is not UTF-8: {error}") from None


def _malformed(why: str) -> PostgresError:
    return PostgresError(State.PROTOCOL_VIOLATION, f"the message is malformed: {why}")


class _Fields:
    def __init__(self, body: bytes) -> None:
        self._body = body
        self._at = 0

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._body) - self._at:
            raise _malformed("a field does not fit in it")
        self._at += count
        return self._body[self._at - count : self._at]

    def integer(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), signed=signed)

    def text(self) -> str:
        if (end := self._body.find(0, self._at)) < 0:
            raise _malformed("a string has no end")
        return utf8(self.take(end + 1 - self._at)[:-1])

    def value(self) -> bytes | None:
        size = self.integer(4, signed=True)
        return None if size == -1 else self.take(size)

    def formats(self) -> list[bool]:
        codes = [self.integer(2) for _ in range(self.integer(2))]
        if max(codes, default=0) > 1:
            raise _malformed("a format is neither text nor binary")
        return list(map(bool, codes))

    def is_portal(self) -> bool:
        if (kind := self.take(1)) not in b"SP":
            raise _malformed("it names neither a statement nor a portal")
        return kind == b"P"

    def end(self) -> None:
        if self._at < len(self._body):
            raise _malformed("it goes on after its last field")


def _opening(body: bytes) -> Opening:
    fields = _Fields(body)
    code = fields.integer(4)
    if code == _CANCEL:
        return Cancel(body[4:])
    major, minor = divmod(code, 1 << 16)
    if major != 3:
        raise Fatal(State.NOT_SUPPORTED, f"the protocol {major}.{minor} is not supported; use 3.0")
    options = {name: fields.text() for name in iter(fields.text, "")}
    fields.end()
    return Startup(minor, options)


def _message(kind: bytes, fields: _Fields) -> Message:
    match kind:
        case b"Q":
            return Query(fields.text())
        case b"P":
            return Parse(fields.text(), fields.text(), [fields.integer(4) for _ in range(fields.integer(2))])
        case b"B":
            portal, statement, formats = fields.text(), fields.text(), fields.formats()
            values = [fields.value() for _ in range(fields.integer(2))]
            return Bind(portal, statement, formats, values, fields.formats())
        case b"D":
            return Describe(fields.is_portal(), fields.text())
        case b"C":
            return Close(fields.is_portal(), fields.text())
        case b"E":
            return Execute(fields.text(), max(0, fields.integer(4, signed=True)) or None)
        case b"S":
            return Sync()
        case b"H":
            return Flush()
        case b"X":
            return Terminate()
    raise PostgresError(State.NOT_SUPPORTED, "calling a function by its OID is not supported")


class Decoder:
    """Each method gives the next message of its phase, or None until more bytes have been fed."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def opening(self) -> Opening | None:
        if len(self._buffer) < 4:
            return None
        body = self._body(4, int.from_bytes(self._buffer[:4]), LOGIN_BYTES_MAX)
        return None if body is None else _opening(body)

    def password(self) -> Password | None:
        framed = self._frame(b"p", LOGIN_BYTES_MAX)
        return Password(framed[1]) if framed else None

    def message(self) -> Message | None:
        while framed := self._frame(b"QPBDCESHXFdcf", MESSAGE_BYTES_MAX):
            kind, fields = framed[0], _Fields(framed[1])
            if kind in b"dcf":  # A client may send the data of a COPY before it hears of the refusal.
                continue
            try:
                message = _message(kind, fields)
                fields.end()
            except PostgresError as error:
                return Sync() if kind == b"S" else Malformed(error, kind not in b"QF")
            return message
        return None

    def _frame(self, kinds: bytes, size_max: int) -> tuple[bytes, bytes] | None:
        if len(self._buffer) < _HEADER.size:
            return None
        kind, size = _HEADER.unpack_from(self._buffer)
        if kind not in kinds:
            raise Fatal(State.PROTOCOL_VIOLATION, f"a message of the type {kind[0]} cannot come here")
        body = self._body(_HEADER.size, size, size_max)
        return None if body is None else (kind, body)

    def _body(self, start: int, size: int, size_max: int) -> bytes | None:
        """A message's size counts the four bytes that give it."""
        if size < 4:
            raise Fatal(State.PROTOCOL_VIOLATION, f"a message cannot have the length {size}")
        if size > size_max:
            raise Fatal(
                State.LIMIT_EXCEEDED, f"a message of {size:,} bytes exceeds the limit of {size_max:,}"
            )
        if len(self._buffer) < (end := start + size - 4):
            return None
        body = bytes(self._buffer[start:end])
        del self._buffer[:end]
        return body
