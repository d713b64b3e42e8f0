"""The index from a bucket's keys to the seqs of their rows, as sorted runs that are merged by size.

In one B-tree, each scattered key would dirty a page of its own. Here keys go to a small run, and several runs
of like size are merged into one, so a key is written once for each level. A full run gets a Bloom filter,
which spares most lookups from reading it. Keys that come in order need none of this, and extend one run.

A key may be in several runs, and its highest seq counts. That row is gone only if its shard is. A merge moves
entries a range at a time, so every commit leaves a whole index, and a restart goes on where it was.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter, itemgetter

from msgspec import Struct

from ringmr_node.cluster.database import Database
from ringmr_node.store.reader import IN_BOUNDS
from ringmr_node.store.registers import bloom
from ringmr_node.store.registers.schema import CHANGE_BITS, rows_among

_OPEN_KEYS_MAX = 24_000  # A smaller run takes new keys. Raising it makes each of those dirty more pages.
_FANOUT = 8  # Runs that are merged. Raising it saves writes, and slows lookups.
_STEP_KEYS = 32_000  # Merged at a time. Raising it saves writes, and makes a step a longer pause.
_RUNS_MAX = 64  # Of one bucket. Past this, a write merges first.
_FILTERS_BYTES_MAX = 32 << 20  # A run whose filter would take over half of what is left goes without.
_SEQS = "SELECT key, seq FROM keys WHERE run = ? AND key IN ({})"


class _Run(Struct):
    space: int
    number: int
    size: int = 0  # At least its number of keys.
    target: int = 0  # The run that it is being merged into.
    is_stale: bool = False  # Whether it may have keys of a shard that has been removed.
    filter: bloom.Bloom | None = None
    unfiltered: str | None = ""  # The first key that the filter still lacks.
    is_growing: bool = False  # Whether it takes keys although it is full. It then has no filter.

    @property
    def level(self) -> int:
        """0 while it takes new keys."""
        level, size = 0, self.size // _OPEN_KEYS_MAX
        while size:
            level, size = level + 1, size // _FANOUT
        return level


class KeyIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._runs: dict[int, dict[int, _Run]] = {}  # By space and number.
        for row in database.read("SELECT * FROM runs"):
            run = _Run(*row)
            self._runs.setdefault(run.space, {})[run.number] = run
        self._made = max((number for runs in self._runs.values() for number in runs), default=0)
        self._changed = dict.fromkeys(self._runs)  # The spaces that may have work for `tidy`.
        self._filter_bytes = 0
        self._repeats = Counter[int]()  # By space, since all its runs were last merged.

    def runs_of(self, space: int) -> list[int]:
        return list(self._runs.get(space, ()))

    def find(self, space: int, keys: Sequence[str]) -> list[int]:
        """The highest seq of each key that is there."""
        newest, runs = dict[str, int](), self._runs.get(space, {}).values()
        probes = bloom.probes(keys) if any(run.filter for run in runs) else []
        for run in runs:
            likely = run.filter.passing(probes) if run.filter and run.unfiltered is None else keys
            for key, seq in rows_among(self._database, _SEQS, run.number, sorted(likely)):
                if seq > newest.get(key, 0):
                    newest[key] = seq
        return sorted(newest.values())

    def add(self, space: int, entries: list[tuple[str, int]], repeats: int) -> None:
        """Each is a key and its newest seq. `repeats` of the keys are in the index already."""
        while len(self._runs.get(space, ())) > _RUNS_MAX and self._merge_some(space):
            pass
        entries.sort(key=itemgetter(0))
        run = self._run_for(space, entries)
        self._database.write_many(f"REPLACE INTO keys VALUES ({run.number}, ?, ?)", entries)
        run.size += len(entries)
        self._repeats[space] += repeats
        self._save(run)

    def _run_for(self, space: int, entries: list[tuple[str, int]]) -> _Run:
        settled = self._settled(space)
        if settled and len(entries) >= _OPEN_KEYS_MAX // 2:
            newest = max(settled, key=attrgetter("number"))
            query = "SELECT 1 FROM keys WHERE run = ? AND key BETWEEN ? AND ? LIMIT 1 OFFSET ?"
            # With few of the run's keys between them, they dirty few pages.
            if not self._database.read(
                query, newest.number, entries[0][0], entries[-1][0], len(entries) // 2
            ):
                self._drop_filter(newest)
                newest.is_growing = True
                return newest
        for run in settled:
            run.is_growing = False
        return next((run for run in settled if not run.level), None) or self._make(space)

    def note_removal(self, space: int) -> None:
        """A shard of the space is gone. Its keys leave the index as the runs are written anew."""
        for run in self._runs.get(space, {}).values():
            if not run.is_stale:
                run.is_stale = True
                self._save(run)

    def tidy(self) -> bool:
        """Take one short step. False if there is nothing to do."""
        while self._changed:
            space = next(iter(self._changed))
            if self._filter_some(space) or self._merge_some(space):
                return True
            del self._changed[space]
        return False

    def _make(self, space: int) -> _Run:
        self._made += 1
        run = self._runs.setdefault(space, {})[self._made] = _Run(space, self._made)
        return run

    def _save(self, run: _Run) -> None:
        row = run.space, run.number, run.size, run.target, run.is_stale
        self._database.write("REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", *row)
        self._changed[run.space] = None

    def _drop_filter(self, run: _Run) -> None:
        if run.filter:
            self._filter_bytes -= bloom.bytes_for(run.size)
        run.filter, run.unfiltered = None, ""

    def _delete(self, run: _Run) -> None:
        self._database.write("DELETE FROM runs WHERE space = ? AND number = ?", run.space, run.number)
        self._drop_filter(run)
        del self._runs[run.space][run.number]
        if not self._runs[run.space]:
            del self._runs[run.space], self._repeats[run.space]

    def _settled(self, space: int) -> list[_Run]:
        """The runs that have no part in a merge."""
        runs = self._runs.get(space, {}).values()
        targets = {run.target for run in runs}
        return [run for run in runs if not run.target and run.number not in targets]

    def _filter_some(self, space: int) -> bool:
        for run in self._settled(space):
            if not run.level or run.is_stale or run.is_growing or run.unfiltered is None:
                continue
            if run.filter is None:
                if 2 * bloom.bytes_for(run.size) > _FILTERS_BYTES_MAX - self._filter_bytes:
                    continue
                run.filter = bloom.Bloom(run.size)
                self._filter_bytes += bloom.bytes_for(run.size)
            query = "SELECT key FROM keys WHERE run = ? AND key >= ? ORDER BY key LIMIT ?"
            keys = [key for (key,) in self._database.read(query, run.number, run.unfiltered, _STEP_KEYS + 1)]
            run.filter.add(bloom.probes(keys))
            run.unfiltered = keys[-1] if len(keys) > _STEP_KEYS else None
            return True
        return False

    def _due(self, space: int) -> list[list[_Run]]:
        """Sets of runs that are ready to be merged."""
        settled, levels = self._settled(space), defaultdict(list)
        # A key that is written again and again would be in every run, and no filter spares those.
        is_repetitive = 2 * self._repeats[space] > sum(run.size for run in settled)
        if is_repetitive and 1 < len(settled) == len(self._runs[space]):
            return [settled]
        for run in settled:
            levels[run.level].append(run)
        return [runs for runs in levels.values() if len(runs) >= _FANOUT or any(run.is_stale for run in runs)]

    def _merge_some(self, space: int) -> bool:
        merges = defaultdict(list)
        for run in self._runs.get(space, {}).values():
            if run.target:
                merges[run.target].append(run)
        if not (choices := [*merges.values(), *self._due(space)]):
            return False
        # The smallest first, or new runs would pile up behind a long merge.
        sources = min(choices, key=lambda runs: max(run.level for run in runs))
        if not sources[0].target:
            if len(sources) == len(self._runs[space]):
                del self._repeats[space]
            target = self._make(space)
            for run in sources:
                run.target = target.number
                self._save(run)
        self._move(sources, self._runs[space][sources[0].target])
        return True

    def _move(self, sources: list[_Run], target: _Run) -> None:
        """The first keys of the sources. The pages that they free are used again in the same commit."""
        database, query = self._database, "SELECT key FROM keys WHERE run = ? ORDER BY key LIMIT 1 OFFSET ?"
        share = _STEP_KEYS // len(sources) + 1
        stop = min(
            (key for run in sources for (key,) in database.read(query, run.number, share)), default=None
        )
        chosen = f"FROM keys WHERE run IN ({','.join(str(run.number) for run in sources)}) AND {IN_BOUNDS}"
        if any(run.is_stale for run in sources):
            kept = f"{chosen} AND EXISTS (SELECT 1 FROM shelves WHERE number = seq >> {CHANGE_BITS})"
        else:
            kept = chosen
        database.write(
            f"INSERT INTO keys SELECT {target.number}, key, max(seq) {kept} GROUP BY key", "", stop
        )
        target.size += database.read("SELECT changes()")[0][0]
        database.write(f"DELETE {chosen}", "", stop)
        self._save(target)
        if stop is None:
            for run in sources if target.size else [*sources, target]:
                self._delete(run)
