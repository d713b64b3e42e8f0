"""A query's result, for the sync client."""

from collections.abc import Iterator
from itertools import chain

from ringmr.client import sql
from ringmr.client.loop_runner import LoopRunner
from ringmr.client.sync.job import Job
from ringmr.data.formats.query_rows import rows_in


class Result(Job):
    """A query's job. It can be the input of another job, or a table of another query."""

    _inner: sql.Result

    def __init__(self, runner: LoopRunner, inner: sql.Result) -> None:
        super().__init__(runner, inner)
        self.out = inner.out

    @property
    def columns(self) -> list[str]:
        """If they were not known at submission, this waits for the query."""
        if self._inner.columns is None:
            self.wait()
        return self._inner.columns or []

    def rows(self) -> Iterator[sql.Row]:
        """Wait, then stream the rows as tuples."""
        return chain.from_iterable(map(rows_in, self.blocks()))

    __iter__ = rows

    def fetchall(self) -> list[sql.Row]:
        return list(self.rows())
