"""One operation on one register, and how it takes effect exactly once however often it is tried. Pure."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from ringmr.errors import Unavailable
from ringmr_node.store.registers.storage import Ballot, Entry, Register

ID_BYTES = 8
WRITES_KEPT = 32  # A register remembers so many ids,
BUSY_WRITES_KEPT = 2048  # or so many while its writers collide or queue.

# Returns the new entry, or the register's own to change nothing. It may refuse by raising, and may run twice.
Change = Callable[[Register], Entry | None]


class Overtaken(Unavailable):
    """The register no longer remembers the writes among which this one would be."""

    def __init__(self, version: int) -> None:
        super().__init__("too many writes at once to tell whether this one took effect")
        self.version = version


class Once(NamedTuple):
    """Names a writer that may come back at any time, as a job's task does, and must change a key only once.

    A register's marks are a floor, then the numbers of the writers that have changed it. Writers below
    the floor have ended, so what is left of them changes nothing and they need no mark.
    """

    number: int
    floor: int

    def has_marked(self, marks: tuple[int, ...]) -> bool:
        return bool(marks) and (self.number < marks[0] or self.number in marks[1:])

    def added_to(self, marks: tuple[int, ...]) -> tuple[int, ...]:
        floor = max((self.floor, *marks[:1]))
        return floor, *(number for number in marks[1:] if number >= floor), self.number


class Update(Struct):
    key: str
    id: bytes = b""  # With none, it is a read.
    entry: Entry | None = None  # What it writes whatever the register is, unless there is a `change`.
    change: Change | None = None
    once: Once | None = None
    since: int | None = None  # Another node may have tried it too, on this version or a later one.
    outcome: Register | Exception | None = None  # The register afterwards, or the refusal.
    tried_after: int | None = None  # The oldest version that a try was made on top of, here.
    counter: int = 0  # The highest that a try has met.

    def apply(self, register: Register, ballot: Ballot, kept: int) -> Register | Exception:
        """The register afterwards, which is the same object if nothing changes."""
        if not self.id or self.id in register.writes or (self.once and self.once.has_marked(register.marks)):
            return register
        forgotten = register.version - len(register.writes) // ID_BYTES
        if self.tried_after is not None and self.tried_after < forgotten and not self.once:
            return Unavailable(*Overtaken(register.version).args)
        if self.since is not None and not forgotten <= self.since <= register.version:
            return Overtaken(register.version)
        entry = self.entry
        if self.change:
            try:
                entry = self.change(register)
            except Exception as error:  # It is raised again where the update is awaited.
                return error
            if entry is register.entry and self.since is None:
                return register
        if self.tried_after is None or register.version < self.tried_after:
            self.tried_after = register.version
        writes = (register.writes + self.id)[-kept * ID_BYTES :]
        marks = self.once.added_to(register.marks) if self.once else register.marks
        return Register(ballot, register.version + 1, writes, entry, marks)

    def result(self) -> Register:
        if isinstance(self.outcome, Exception):
            raise self.outcome
        assert self.outcome is not None
        return self.outcome
