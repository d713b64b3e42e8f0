"""Transactions, as far as a ring has them. A write takes effect at once, so none can be undone.

Whatever would undo a write in PostgreSQL therefore ends in an error that says which writes stay.
"""

from typing import NamedTuple

from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.statements.settings import Settings, Values

SAVEPOINTS_MAX = 10_000


class _Point(NamedTuple):
    name: str
    writes: int
    session: Values
    local: Values


class Transaction:
    """Outside BEGIN and its end, there is one for each query string and for the messages up to each Sync."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.finish()

    def finish(self) -> None:
        self.is_open = self.has_failed = False
        self._settings.local = {}
        self._writes = 0
        self._last_writes: dict[str, int] = {}  # By table, the count of writes after its latest.
        self._points = [self._point("")]

    def _point(self, name: str) -> _Point:
        return _Point(name, self._writes, self._settings.session, self._settings.local)

    @property
    def status(self) -> bytes:
        return b"E" if self.has_failed else b"T" if self.is_open else b"I"

    def check_usable(self) -> None:
        if self.has_failed:
            raise PostgresError(
                State.FAILED_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
            )

    def check_open(self, what: str) -> None:
        if not self.is_open:
            raise PostgresError(State.NO_TRANSACTION, f"{what} can only be used in transaction blocks")

    def wrote(self, table: str) -> None:
        self._writes += 1
        self._last_writes[table] = self._writes

    def _restore(self, point: _Point) -> str:
        """Says what it could not undo, if anything."""
        self._settings.session, self._settings.local = point.session, point.local
        tables = ", ".join(repr(name) for name, count in self._last_writes.items() if count > point.writes)
        return tables and f"what was written to {tables:.1000} stays, since a write takes effect at once"

    def fail(self) -> str:
        """After any error. Says what stays, if the error has ended the transaction."""
        if self.is_open:
            self.has_failed = True
            return ""
        staying = self._restore(self._points[0])
        self.finish()
        return staying

    def roll_back(self) -> None:
        staying = self._restore(self._points[0])
        self.finish()
        if staying:
            raise PostgresError(
                State.NOT_SUPPORTED, f"the transaction has ended, but is not undone: {staying}"
            )

    def save(self, name: str) -> None:
        if len(self._points) > SAVEPOINTS_MAX:
            raise PostgresError(State.LIMIT_EXCEEDED, f"the transaction has {SAVEPOINTS_MAX:,} savepoints")
        self._points.append(self._point(name))

    def _place_of(self, name: str) -> int:
        for at in range(len(self._points) - 1, 0, -1):
            if self._points[at].name == name:
                return at
        raise PostgresError(State.NO_SAVEPOINT, f'savepoint "{name:.200}" does not exist')

    def release(self, name: str) -> None:
        del self._points[self._place_of(name) :]

    def roll_back_to(self, name: str) -> None:
        del self._points[self._place_of(name) + 1 :]
        if staying := self._restore(self._points[-1]):
            raise PostgresError(State.NOT_SUPPORTED, f"cannot roll back to the savepoint: {staying}")
        self.has_failed = False
