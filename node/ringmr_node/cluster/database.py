"""The node's SQLite database.

Statements run on the event loop, so no `await` separates a check from its change. They reach the disk
in groups: nothing that was read or written may be told to another node before `sync` returns.
"""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated, Any, TypeVar

import msgspec

from ringmr.errors import Unavailable
from ringmr_node.cluster.tasks import Alarm

T = TypeVar("T")
Natural = Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]  # SQLite stores no larger number.

NEW_NODE_ADVICE = (
    "move the files node.sqlite* out of the directory, and start it with --join and another member, "
    "so that it enters as a new node and gets names and keys from the others"
)
_CHECKPOINT_BYTES = 16 << 20  # Of write-ahead log.
_UNSYNCED_SECONDS = 0.02  # Rows that need no sync wait so long, and share a commit.
_NOT_DAMAGE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_BUSY,
)


def blob(value: object) -> bytearray:
    """As msgpack. The driver binds a bytearray several times faster than bytes."""
    return bytearray(msgspec.msgpack.encode(value))


class DatabaseFailed(Unavailable):
    """The node's state is in doubt, so it stops. To a client or a peer it is out of reach."""


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.on_failure: Callable[[DatabaseFailed], None] = lambda failure: None
        self.writes = 0  # Of those that are synced, since the node started.
        self._connection = connection
        self._alarm = Alarm()
        self._pending: asyncio.Event | None = None  # Set when the changes not yet committed are on disk.
        self._flushing: asyncio.Event | None = None
        self._is_commit_due = False
        self._has_failed = False  # Then a change may be half made, and must not be committed.
        self.define("CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value BLOB)")

    def fail(self, error: Exception) -> DatabaseFailed:
        self._has_failed = True
        self.on_failure(failure := self._failure(error))
        return failure

    def _failure(self, error: Exception) -> DatabaseFailed:
        return DatabaseFailed(f"the database has failed: {error}")

    def define(self, statement: str) -> None:
        self.read(statement)

    def read(self, statement: str, *arguments: Any) -> list[Any]:
        try:
            return self._connection.execute(statement, arguments).fetchall()
        except sqlite3.Error as error:
            raise self.fail(error) from None

    def walk(self, statement: str, *arguments: Any) -> Generator[Any, None, None]:
        """Rows one by one. Finish with them before the next `await`."""
        try:
            yield from self._connection.execute(statement, arguments)
        except sqlite3.Error as error:
            raise self.fail(error) from None

    def write(self, statement: str, *arguments: Any) -> None:
        self.write_many(statement, [arguments])

    def write_many(self, statement: str, rows: list[Any], *, synced: bool = True) -> None:
        """Without `synced`, the rows outlive the process in a moment, and a power cut only later."""
        try:
            self._connection.executemany(statement, rows)
        except sqlite3.Error as error:
            raise self.fail(error) from None
        if synced:
            self.writes += 1
            self._pending = self._pending or asyncio.Event()
            self._alarm.ring()
        elif not self._is_commit_due:
            self._is_commit_due = True
            asyncio.get_running_loop().call_later(_UNSYNCED_SECONDS, self._alarm.ring)

    def load(self, name: str, kind: type[T]) -> T | None:
        rows = self.read("SELECT value FROM state WHERE name = ?", name)
        try:
            return msgspec.msgpack.decode(rows[0][0], type=kind) if rows else None
        except (msgspec.DecodeError, ValueError, TypeError) as error:
            raise self.fail(error) from None

    def save(self, name: str, value: object) -> None:
        self.write("REPLACE INTO state VALUES (?, ?)", name, blob(value))

    async def sync(self) -> None:
        if flushed := self._pending or self._flushing:
            await flushed.wait()

    async def run(self) -> None:
        """A failed sync raises here, and so stops the node."""
        while True:
            await self._alarm.wait()
            if self._has_failed:
                return
            self._flushing, self._pending, self._is_commit_due = self._pending, None, False
            try:
                await self.flush(self._flushing is not None)
            except (sqlite3.Error, OSError) as error:
                raise self.fail(error) from None
            if self._flushing:
                self._flushing.set()
            self._flushing = None

    async def flush(self, synced: bool) -> None:
        raise NotImplementedError

    async def verify(self) -> None:
        """Fail if it is damaged. This reads all of it, so call it only when a worker has met an error."""


class _Syncer:
    """A thread that syncs one file. Every write waits for it, and a pool's handover costs as much again."""

    def __init__(self, descriptor: int) -> None:
        self._asked = SimpleQueue[asyncio.Future[None] | None]()
        self._thread = threading.Thread(target=self._serve, args=[descriptor], daemon=True)
        self._thread.start()

    def sync(self) -> asyncio.Future[None]:
        self._asked.put(done := asyncio.get_running_loop().create_future())
        return done

    def _serve(self, descriptor: int) -> None:
        while done := self._asked.get():
            failure = None
            try:
                os.fdatasync(descriptor)
            except OSError as error:
                failure = error
            done.get_loop().call_soon_threadsafe(self._finish, done, failure)

    @staticmethod
    def _finish(done: asyncio.Future[None], failure: OSError | None) -> None:
        if done.cancelled():
            return
        if failure:
            done.set_exception(failure)
        else:
            done.set_result(None)

    def close(self) -> None:
        self._asked.put(None)
        self._thread.join()


class DatabaseFile(Database):
    """Commits append to the log without waiting. Syncing the log, which may be slow, is done in a thread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._checkpointer = sqlite3.connect(path, check_same_thread=False)
            self._checkpointer.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")
            connection = sqlite3.connect(path)
            connection.executescript(
                "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;"
                # The log keeps its size and is written over, since syncing a file that has grown is slower.
                f"PRAGMA journal_size_limit = {_CHECKPOINT_BYTES}"
            )
        except (sqlite3.Error, UnicodeError) as error:  # SQLite's message may quote the damaged bytes.
            raise self._failure(error) from None
        super().__init__(connection)
        self._log = os.open(f"{path}-wal", os.O_RDONLY)
        os.fsync(self._log)  # What an earlier process left unsynced is about to be read.
        sync_folder(path.parent)
        self._syncer = _Syncer(self._log)

    def _failure(self, error: Exception) -> DatabaseFailed:
        if isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
            return DatabaseFailed(
                f"cannot use the database {self._path} ({error}); check the disk's free space and health "
                "and the file's permissions, and start the node again"
            )
        return DatabaseFailed(
            f"the database {self._path} is damaged ({error!s:.200}); {NEW_NODE_ADVICE}; "
            "if the ring has no other node, restore the directory from a backup"
        )

    async def flush(self, synced: bool) -> None:
        self._connection.commit()
        if synced:
            await self._syncer.sync()
        if os.fstat(self._log).st_size > _CHECKPOINT_BYTES:
            # Each must run to its end: a cursor that is left open locks the next checkpoint out.
            await asyncio.to_thread(self._checkpointer.executescript, "PRAGMA wal_checkpoint(PASSIVE)")
            if self._connection.in_transaction:
                # The log restarts only if a write finds all of it copied, so copy the last bit here.
                self._connection.commit()
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    async def verify(self) -> None:
        def check() -> None:
            with closing(sqlite3.connect(self._path)) as connection:
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])

        try:
            await asyncio.to_thread(check)
        except sqlite3.Error as error:
            raise self.fail(error) from None

    def close(self) -> None:
        if not self._has_failed:
            self._connection.commit()
        self._connection.close()
        self._checkpointer.close()
        self._syncer.close()
        os.close(self._log)


def sync_folder(folder: str | Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
