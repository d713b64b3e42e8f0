"""The statements that a client can send."""

from typing import Literal

from msgspec import Struct


class _Command(Struct, frozen=True, tag=True):
    pass


class Select(_Command, frozen=True):
    """Any statement that is for the SQL front end or the catalog, and not about the session."""

    text: str
    parameters: list[int] = []  # The numbers of those that it has.
    is_catalog: bool = False
    writes: str = ""  # Its first word, if it does.
    casts: dict[int, int] = {}  # For each parameter that it casts, the OID of that type.
    # Its calls of set_config. Each argument is a value, or the number of a parameter.
    assignments: list[tuple[str | int, str | int, str | int]] = []


class Modes(Struct, frozen=True):
    isolation: str | None = None
    read_only: bool | None = None


class Begin(_Command, frozen=True):
    modes: Modes
    tag: str = "BEGIN"


class End(_Command, frozen=True):
    commits: bool
    chains: bool = False


class Savepoint(_Command, frozen=True):
    action: Literal["SAVEPOINT", "RELEASE", "ROLLBACK"]
    name: str


class SetModes(_Command, frozen=True):
    modes: Modes
    for_session: bool


class Set(_Command, frozen=True):
    name: str | None  # None for all of them.
    value: str | None  # None for the default.
    is_local: bool = False
    tag: str = "SET"


class Show(_Command, frozen=True):
    name: str | None


class DiscardAll(_Command, frozen=True):
    pass


class Deallocate(_Command, frozen=True):
    name: str | None


class Declare(_Command, frozen=True):
    name: str
    query: Select
    is_binary: bool
    is_held: bool


class Fetch(_Command, frozen=True):
    name: str
    way: Literal["forward", "backward", "absolute", "relative"]
    count: int | None  # None for all rows.
    only_moves: bool


class CloseCursor(_Command, frozen=True):
    name: str | None


class CopyFormat(Struct, frozen=True):
    name: Literal["text", "csv", "binary"] = "text"
    delimiter: str = "\t"
    null: str = "\\N"
    quote: str = '"'
    escape: str = '"'
    has_header: bool = False
    always_quoted: list[str] | None = []  # None for all columns.


class Copy(_Command, frozen=True):
    query: Select
    format: CopyFormat


class Ignored(_Command, frozen=True):
    """It undoes what a session here cannot have done."""

    tag: str


Command = (
    Select
    | Begin
    | End
    | Savepoint
    | SetModes
    | Set
    | Show
    | DiscardAll
    | Deallocate
    | Declare
    | Fetch
    | CloseCursor
    | Copy
    | Ignored
)


class Login(Struct, frozen=True):
    """What a query can ask about its session. The names are whatever the client gave."""

    user: str
    database: str
    process: int
