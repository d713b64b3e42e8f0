"""How the rows of buckets reach the table `records`, so that a small write does not cost whole pages.

A write is only appended to the table `recent`, and memory says which keys are there. Once that is full, or
someone needs more than single keys, a flush moves all of it to `records` and the `key_index`, in order.

The row that a write replaces lies anywhere. So it is only listed in the table `superseded`, which readers
of a range of seqs must consult, until its shard has enough such rows to delete them together.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from operator import itemgetter
from typing import Any

import msgspec

from ringmr_node.cluster.database import Database
from ringmr_node.store.reader import IN_BOUNDS
from ringmr_node.store.registers.key_index import KeyIndex
from ringmr_node.store.registers.schema import CHANGE_BITS, ROW, VALUES, Row, replace_rows

# Either brings on a flush. Raising them saves writes, but takes memory and makes a flush a longer pause.
_RECENT_BYTES_MAX = 8 << 20
_RECENT_ROWS_MAX = 48_000
_LISTED = "FROM (SELECT value FROM json_each(?)) CROSS JOIN"
_ARRIVED = f"{_LISTED} recent ON arrival = value"


class BucketRows:
    def __init__(self, database: Database) -> None:
        self.index = KeyIndex(database)
        query = f"SELECT seq >> {CHANGE_BITS}, count(*) FROM superseded GROUP BY 1"
        self.superseded = Counter(dict(database.read(query)))  # By shard.
        self._database = database
        # By space and key: the row's seq, its number in `recent`, and the seq in `records` that it replaces.
        self._recent: dict[int, dict[str, tuple[int, int, int]]] = {}
        self._arrivals = 0
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes > _RECENT_BYTES_MAX or self._arrivals > _RECENT_ROWS_MAX

    def has_recent(self, space: int) -> bool:
        return space in self._recent

    def take_unflushed(self, columns: str) -> list[Any]:
        """What an earlier process left in `recent`, oldest first. Write it again before any `await`."""
        if rows := self._database.read(f"SELECT {columns} FROM recent ORDER BY arrival"):
            self._database.write("DELETE FROM recent")
        return rows

    def select(self, columns: str, space: int, keys: Sequence[str]) -> Iterator[Any]:
        recent = self._recent.get(space, {})
        if arrivals := [recent[key][1] for key in keys if key in recent]:
            yield from self._database.walk(f"SELECT {columns} {_ARRIVED}", _listed(arrivals))
            keys = [key for key in keys if key not in recent]
        if seqs := self.index.find(space, keys):
            yield from self._database.walk(
                f"SELECT {columns} {_LISTED} records ON seq = value", _listed(seqs)
            )

    def in_order(self, columns: str, space: int, start: str, stop: str | None, limit: int) -> list[Any]:
        """The key, seq and `columns` of the first rows of a range. Flush first."""
        if not (runs := self.index.runs_of(space)):
            return []
        of_run = (
            f"SELECT * FROM (SELECT key, seq FROM keys WHERE run = ? AND {IN_BOUNDS})"
            f" CROSS JOIN (SELECT seq, {columns} FROM records) USING (seq)"
        )
        query = " UNION ALL ".join([of_run] * len(runs)) + " ORDER BY key"  # SQLite merges them as it goes.
        found: list[Any] = []
        arguments = [each for run in runs for each in (run, start, stop)]
        with closing(self._database.walk(query, *arguments)) as rows:
            for row in rows:
                if found and found[-1][0] == row[0]:
                    found[-1] = max(found[-1], row)
                elif len(found) == limit:
                    break
                else:
                    found.append(row)
        return found

    def append(self, space: int, rows: list[Row], replaced: list[int]) -> None:
        """With the seq that each row replaces, or 0."""
        recent, arrival, size = self._recent.setdefault(space, {}), self._arrivals, 0
        for (seq, _, key, _, _, _, _, writes, _, head, _, body), old in zip(rows, replaced, strict=True):
            arrival += 1  # As SQLite numbers them.
            recent[key] = seq, arrival, recent[key][2] if key in recent else old
            size += len(key) + len(writes) + (0 if body is None else len(head) + len(body))
        self._database.write_many(f"INSERT INTO recent VALUES (NULL, {VALUES})", rows)
        self._arrivals, self._bytes = arrival, self._bytes + size

    def write_through(self, space: int, rows: list[Row], replaced: list[int]) -> None:
        """For rows that fill pages of their own, or replace such. Flush first."""
        assert space not in self._recent, "rows reach `records` in the order of their seqs"
        gone = [(seq,) for seq in replaced if seq]
        self._database.write_many("DELETE FROM records WHERE seq = ?", gone)
        replace_rows(self._database, rows)
        self.index.add(space, [(row[2], row[0]) for row in rows], len(gone))

    def flush(self) -> None:
        database = self._database
        places = sorted((each for keys in self._recent.values() for each in keys.values()), key=itemgetter(0))
        database.write(f"INSERT INTO records SELECT {ROW} {_ARRIVED}", _listed([each[1] for each in places]))
        database.write("DELETE FROM recent")
        superseded = [(seq, replaced) for seq, _, replaced in places if replaced]
        database.write_many("INSERT INTO superseded VALUES (?, ?)", superseded)
        self.superseded.update(seq >> CHANGE_BITS for seq, _ in superseded)
        for space, keys in self._recent.items():
            repeats = sum([1 for each in keys.values() if each[2]])
            self.index.add(space, [(key, each[0]) for key, each in keys.items()], repeats)
        self._recent, self._arrivals, self._bytes = {}, 0, 0

    def sweep(self, shard: int) -> None:
        """Delete the shard's superseded rows."""
        if self.superseded.pop(shard, 0):
            listed = "FROM superseded WHERE seq > ? AND seq < ?"
            bounds = shard << CHANGE_BITS, shard + 1 << CHANGE_BITS
            self._database.write(f"DELETE FROM records WHERE seq IN (SELECT replaced {listed})", *bounds)
            self._database.write(f"DELETE {listed}", *bounds)


def _listed(numbers: list[int]) -> str:
    return msgspec.json.encode(numbers).decode()
