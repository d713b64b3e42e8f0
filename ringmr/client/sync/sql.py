"""A query's result, for the sync client."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from ringmr.client import sql
from ringmr.client.loop_runner import LoopRunner, blocking
from ringmr.client.rendering import Grid
from ringmr.client.sync.job import Job
from ringmr.data.formats.query_rows import rows_in
from ringmr.errors import RingError

_PREVIEW_ROWS = 10
_PREVIEW_SECONDS = 2.0


class Result(Job):
    """What `ring.sql` returns. It is a Job, so it can be the input of another job or query."""

    _inner: sql.Result

    def __init__(self, runner: LoopRunner, inner: sql.Result) -> None:
        super().__init__(runner, inner)
        self.out = inner.out

    @property
    def columns(self) -> list[str]:
        """The names of the columns. If they were not known at submission, this waits for the query."""
        if self._inner.columns is None:
            self.wait()
        return self._inner.columns or []

    @property
    def schema(self) -> Any:
        """The columns and their types, as a pyarrow Schema."""
        return self._runner.run(self._inner.schema)

    show = blocking(sql.Result.show)

    def _repr_html_(self) -> str:
        """With the first rows, if the query has ended and they come at once."""
        rows = ""
        if self._inner.is_done:
            with suppress(RingError, TimeoutError):
                rows = self._runner.run(self._preview()).html()
        return self._inner._repr_html_() + rows

    async def _preview(self) -> Grid:
        return await asyncio.wait_for(self._inner.head(_PREVIEW_ROWS), _PREVIEW_SECONDS)

    def rows(self) -> Iterator[sql.Row]:
        """Wait, then stream the rows as tuples."""
        return chain.from_iterable(map(rows_in, self.blocks()))

    __iter__ = rows

    def fetchall(self) -> list[sql.Row]:
        """Wait, then give all the rows as a list of tuples."""
        return list(self.rows())
