"""Bringing an index up to date from the shelves' change sequences, a slice of time at a time."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import msgspec

from ringmr.disk import check_free_space
from ringmr.errors import Conflict, DiskFull, RingError
from ringmr_node.frontends.couchdb.calls import Progress, Refresh
from ringmr_node.frontends.couchdb.index.collation import view_keys
from ringmr_node.frontends.couchdb.index.file import id_part, opened
from ringmr_node.frontends.couchdb.index.reducers import reducer_for
from ringmr_node.frontends.couchdb.index.spans import Spans
from ringmr_node.frontends.scripts.script import Emitted, Stopped, load
from ringmr_node.frontends.scripts.texts import document

_SLICE_SECONDS = 1.5  # Then other calls get their turn, and a death loses no more than this.
_BATCH_DOCUMENTS = 8192
_BATCH_BYTES = 2 << 20
_CHANGES = "SELECT seq, key, head, body FROM records WHERE seq > ? AND seq < ? ORDER BY seq"
_NOTE = "REPLACE INTO shelves VALUES (?, ?, ?)"
_decode_places = msgspec.msgpack.Decoder(list[bytes]).decode


class _Change(NamedTuple):
    shard: int
    id: str
    text: bytes | None  # None for a delete.


def refresh(order: Refresh) -> Progress:
    deadline = monotonic() + _SLICE_SECONDS
    source = f"{Path(order.database).absolute().as_uri()}?mode=ro"
    with opened(order.index) as index, closing(sqlite3.connect(source, uri=True)) as database:
        try:
            check_free_space(os.path.dirname(order.index), 8 * _BATCH_BYTES)
        except OSError:
            raise DiskFull("there is no room on the disk for a view's index") from None
        refresher = _Refresher(order, index, database)
        done = refresher.work(deadline)
        # After a power cut the node would give the seqs of unsynced changes to other ones.
        with open(f"{order.database}-wal", "rb") as log:
            os.fsync(log.fileno())
        return Progress(
            done, dict(index.execute("SELECT number, reached FROM shelves")), refresher.take_log()
        )


class _Refresher:
    def __init__(self, order: Refresh, index: sqlite3.Connection, database: sqlite3.Connection) -> None:
        self._order = order
        self._index = index
        self._database = database
        self._map = load(order.definition.function("map", order.definition.map))
        self._spans = Spans(index, None if order.definition.reduce is None else reducer_for(order.definition))
        self.take_log = self._map.take_log

    def work(self, deadline: float) -> bool:
        index, order = self._index, self._order
        known = {number: (seq, reached) for number, seq, reached in index.execute("SELECT * FROM shelves")}
        gone = sorted(known.keys() - order.shelves.keys())
        index.execute("UPDATE state SET share = NULL WHERE share != ? OR ?", (order.share, bool(gone)))
        for batches in (*map(self._removals, gone), self._changes(known)):
            for changes in batches:
                self._apply(changes)
                if monotonic() > deadline:
                    return False
        if done := self._spans.mend(deadline):
            index.execute("UPDATE state SET share = ?", [order.share])
        return done

    def _removals(self, shard: int) -> Iterator[list[_Change]]:
        self._index.execute("UPDATE shelves SET seq = 0, reached = 0 WHERE number = ?", [shard])
        query = "SELECT id FROM documents WHERE shard = ? LIMIT ?"
        while ids := self._index.execute(query, (shard, _BATCH_DOCUMENTS)).fetchall():
            yield [_Change(shard, id, None) for (id,) in ids]
        self._index.execute("DELETE FROM shelves WHERE number = ?", [shard])

    def _changes(self, known: dict[int, tuple[int, int]]) -> Iterator[list[_Change]]:
        """A write moves its row to the end, so a shard has reached a seq only once it is read to its end."""
        batch: list[_Change] = []
        size = 0
        for shard, (first, end, wanted) in self._order.shelves.items():
            after, reached = known.get(shard, (0, 0))
            while reached < wanted:
                # The node cannot reuse its log while a reader is in it, so this ends before the map runs.
                with self._database as database:
                    database.execute("BEGIN")
                    last = database.execute("SELECT last FROM shelves WHERE number = ?", [shard]).fetchone()
                    if last is None:
                        raise Conflict("a partition has moved")
                    with closing(database.execute(_CHANGES, (max(after, first), end))) as rows:
                        for seq, key, head, body in rows:
                            text = None if head is None else document(key, head, body)
                            batch.append(_Change(shard, key, text))
                            after, size = seq, size + len(body or key)
                            if size > _BATCH_BYTES or len(batch) >= _BATCH_DOCUMENTS:
                                break
                        else:
                            self._index.execute(_NOTE, (shard, last[0], last[0]))
                            break
                self._index.execute(_NOTE, (shard, after, reached))
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _apply(self, changes: list[_Change]) -> None:
        touched = self._remove(changes)
        live = [change for change in changes if change.text is not None]
        try:
            for emitted in self._map.emitted([change.text or b"" for change in live]):
                touched += self._add(live, emitted)
        except Stopped as error:
            raise RingError(
                f"the map function failed on the document {live[error.index].id!r}: {error}"
            ) from None
        self._spans.mark(sorted(touched))

    def _remove(self, changes: list[_Change]) -> list[bytes]:
        by_shard: dict[int, list[str]] = {}
        for shard, id, _ in changes:
            by_shard.setdefault(shard, []).append(id)
        places, skipped = list[bytes](), 0
        for shard, ids in by_shard.items():
            if not self._index.execute("SELECT 1 FROM documents WHERE shard = ?", [shard]).fetchone():
                continue
            for at in range(0, len(ids), 500):
                some = ids[at : at + 500]
                chosen = f"FROM documents WHERE shard = ? AND id IN ({'?,' * (len(some) - 1)}?)"
                for old, error in self._index.execute(f"SELECT places, error {chosen}", (shard, *some)):
                    places += _decode_places(old) if error is None else ()
                    skipped += error is not None
                self._index.execute(f"DELETE {chosen}", (shard, *some))
        self._index.executemany("DELETE FROM rows WHERE place = ?", zip(places))
        self._index.execute("UPDATE state SET skipped = skipped - ?", [skipped])
        return places

    def _add(self, changes: list[_Change], emitted: Emitted) -> list[bytes]:
        errors = emitted.errors
        try:
            keys = view_keys(emitted.keys)
        except RecursionError:
            deepest = max(zip(emitted.keys, emitted.documents, strict=True), key=lambda row: len(row[0]))
            raise Stopped("a key is nested too deeply", deepest[1]) from None
        rows, places, current = [], dict[int, list[bytes]](), -1
        for at, collated, key, value in zip(emitted.documents, keys, *emitted[1:3], strict=True):
            if at != current:
                current, own = at, places.setdefault(at, [])
                id, suffix = bytearray(msgspec.json.encode(changes[at].id)), id_part(changes[at].id)
            own.append(place := collated + suffix + len(own).to_bytes(4))
            # The driver binds a bytearray several times faster than bytes.
            rows.append((bytearray(place), id, bytearray(key), bytearray(value)))
        self._index.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", rows)
        self._index.executemany(
            "INSERT INTO documents VALUES (?, ?, ?, NULL)",
            [(*changes[at][:2], bytearray(msgspec.msgpack.encode(own))) for at, own in places.items()],
        )
        self._index.executemany(
            "INSERT INTO documents VALUES (?, ?, NULL, ?)", [(*changes[at][:2], errors[at]) for at in errors]
        )
        self._index.execute("UPDATE state SET skipped = skipped + ?", [len(errors)])
        for at, message in errors.items():
            self._map.log(f"skipped the document {changes[at].id!r}: {message}")
        return [place for own in places.values() for place in own]
