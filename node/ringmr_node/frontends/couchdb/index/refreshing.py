"""Bringing an index up to date from the shards' change sequences, a slice of time at a time."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from time import monotonic
from typing import NamedTuple

import msgspec

from ringmr.disk import check_free_space
from ringmr.errors import DiskFull, RingError
from ringmr_node.frontends.couchdb.index.collation import view_keys
from ringmr_node.frontends.couchdb.index.file import id_part, opened
from ringmr_node.frontends.couchdb.index.reducers import reducer_for
from ringmr_node.frontends.couchdb.index.spans import Spans
from ringmr_node.frontends.couchdb.model import Definition, Progress, Shards
from ringmr_node.frontends.couchdb.revisions import document_for_views
from ringmr_node.frontends.scripts.script import Emitted, Stopped, load
from ringmr_node.store.reader import Reader, sync_log

_SLICE_SECONDS = 1.5  # Then other calls get their turn, and a death loses no more than this.
_BATCH_DOCUMENTS = 8192
_BATCH_BYTES = 2 << 20
_NOTE = "REPLACE INTO shards VALUES (?, ?, ?)"
_decode_places = msgspec.msgpack.Decoder(list[bytes]).decode


class _Change(NamedTuple):
    shard: int
    id: str
    text: bytes | None  # None for a delete.


def refresh(definition: Definition, path: str, database: str, share: str, shards: Shards) -> Progress:
    deadline = monotonic() + _SLICE_SECONDS
    with opened(path) as index, closing(Reader.of_node(database)) as reader:
        try:
            check_free_space(os.path.dirname(path), 8 * _BATCH_BYTES)
        except OSError:
            raise DiskFull("there is no room on the disk for a view's index") from None
        refresher = _Refresher(definition, index, reader, shards)
        done = refresher.work(share, deadline)
        sync_log(database)
        return Progress(done, dict(index.execute("SELECT number, reached FROM shards")), refresher.take_log())


class _Refresher:
    def __init__(self, view: Definition, index: sqlite3.Connection, reader: Reader, shards: Shards) -> None:
        self._index = index
        self._reader = reader
        self._shards = shards
        self._map = load(view.function("map", view.map))
        self._spans = Spans(index, None if view.reduce is None else reducer_for(view))
        self.take_log = self._map.take_log

    def work(self, share: str, deadline: float) -> bool:
        index = self._index
        known = {number: (seq, reached) for number, seq, reached in index.execute("SELECT * FROM shards")}
        gone = sorted(known.keys() - self._shards.keys())
        index.execute("UPDATE state SET share = NULL WHERE share != ? OR ?", (share, bool(gone)))
        for batches in (*map(self._removals, gone), self._changes(known)):
            for changes in batches:
                self._apply(changes)
                if monotonic() > deadline:
                    return False
        if done := self._spans.mend(deadline):
            index.execute("UPDATE state SET share = ?", [share])
        return done

    def _removals(self, shard: int) -> Iterator[list[_Change]]:
        self._index.execute("UPDATE shards SET seq = 0, reached = 0 WHERE number = ?", [shard])
        query = "SELECT id FROM documents WHERE shard = ? LIMIT ?"
        while ids := self._index.execute(query, (shard, _BATCH_DOCUMENTS)).fetchall():
            yield [_Change(shard, id, None) for (id,) in ids]
        self._index.execute("DELETE FROM shards WHERE number = ?", [shard])

    def _changes(self, known: dict[int, tuple[int, int]]) -> Iterator[list[_Change]]:
        """A write moves its row to the end, so a shard has reached a seq only once it is read to its end."""
        batch: list[_Change] = []
        size = 0
        for shard, (first, end, wanted) in self._shards.items():
            after, reached = known.get(shard, (0, 0))
            while reached < wanted:
                with self._reader.changes(shard, max(after, first), end) as (last, rows):
                    for seq, key, head, body in rows:
                        text = None if head is None else document_for_views(key, head, body)
                        batch.append(_Change(shard, key, text))
                        after, size = seq, size + len(body or key)
                        if size > _BATCH_BYTES or len(batch) >= _BATCH_DOCUMENTS:
                            break
                    else:
                        self._index.execute(_NOTE, (shard, last, last))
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
                    if error is None:
                        places += _decode_places(old)
                    else:
                        skipped += 1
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
