"""A merge sort on disk, for the rows that DuckDB cannot sort.

DuckDB's own keeps thousands of rows of every run in memory, which is too much when they are wide.
"""

import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats import arrow
from ringmr.disk import check_free_space
from ringmr.operators.exchange.spill import Scratch
from ringmr_node.frontends.sql.outputs import slices, tables_of

_RUNS_MAX = 48  # Merged at once. With more, the rows are written again.
_RUN_SHARE = 8  # A run has this part of the budget, as have the pieces that are being merged.

Run = list[tuple[int, int]]  # The offsets and sizes of its pieces, in order.


class Sorted:
    """Rows in the order of their last column, which is a binary sort key. Close it to free the disk."""

    def __init__(self, scratch: Scratch) -> None:
        self._folder = scratch.folder
        self._run_bytes = scratch.budget // _RUN_SHARE
        self._file = tempfile.TemporaryFile(dir=scratch.folder)  # noqa: SIM115
        self._runs: list[Run] = []

    def close(self) -> None:
        self._file.close()

    def add(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._runs += [self._write([_in_order(table)]) for table in tables_of(batches, self._run_bytes)]
        while len(self._runs) > _RUNS_MAX:
            groups = [self._runs[at : at + _RUNS_MAX] for at in range(0, len(self._runs), _RUNS_MAX)]
            self._runs = [self._write(self._merged(group)) for group in groups]

    def tables(self) -> Iterator[pa.Table]:
        return self._merged(self._runs)

    def _write(self, tables: Iterable[pa.Table]) -> Run:
        run = []
        for table in tables:
            for piece in slices(table, self._run_bytes // _RUNS_MAX):
                data = arrow.encode(piece)
                check_free_space(self._folder, len(data))
                run.append((self._file.tell(), self._file.write(data)))
        self._file.flush()
        return run

    def _read(self, run: Run) -> Iterator[pa.Table]:
        return (arrow.decode(os.pread(self._file.fileno(), size, offset)) for offset, size in run)

    def _merged(self, runs: list[Run]) -> Iterator[pa.Table]:
        """Each turn gives the rows up to the least of the pieces' last keys, which ends a piece."""
        heads = [(next(rest), rest) for rest in map(self._read, runs)]
        while heads:
            bound = min(piece.columns[-1][-1].as_py() for piece, _ in heads)
            ready, waiting = [], []
            for piece, rest in heads:
                count = bisect_right(piece.columns[-1], bound, key=lambda key: key.as_py())
                ready.append(piece.slice(0, count))
                if (left := piece.slice(count) if count < len(piece) else next(rest, None)) is not None:
                    waiting.append((left, rest))
            heads = waiting
            yield _in_order(pa.concat_tables(ready))


def _in_order(table: pa.Table) -> pa.Table:
    return table.take(pc.sort_indices(table.columns[-1]))
