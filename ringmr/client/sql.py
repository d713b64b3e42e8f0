"""Queries, for the asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from ringmr.client.connection import Connection
from ringmr.client.folders import FolderLike, requested
from ringmr.client.in_place import Caller, with_inputs
from ringmr.client.inputs import Files, JobInput
from ringmr.client.job import Job
from ringmr.client.submitting import Submitter
from ringmr.data.encoding.text import from_numpy
from ringmr.data.formats.query_rows import rows_in
from ringmr.errors import BadInput
from ringmr.model.reports import JobStatus
from ringmr.model.sql import Accepted, Query
from ringmr.model.submission import Input
from ringmr.operators.flow.pipeline import Pipeline

Params = Sequence[Any] | Mapping[str, Any]
Tables = Mapping[str, JobInput]
Row = tuple[Any, ...]


class Result(Job):
    """A query's job. It can be the input of another job, or a table of another query."""

    def __init__(self, connection: Connection, accepted: Accepted) -> None:
        super().__init__(connection, accepted.id)
        self.columns = accepted.columns  # None if the query had to wait, until `wait` has returned.
        self.out = accepted.out

    async def wait(self, timeout: float | None = None) -> JobStatus:
        status = await super().wait(timeout)
        self.columns = status.columns
        return status

    async def rows(self) -> AsyncGenerator[Row, None]:
        """Wait, then stream the rows as tuples."""
        async with aclosing(self.blocks()) as blocks:
            async for block in blocks:
                for row in await asyncio.to_thread(rows_in, block):
                    yield row

    def __aiter__(self) -> AsyncGenerator[Row, None]:
        return self.rows()

    async def fetchall(self) -> list[Row]:
        return [row async for row in self.rows()]


async def sql(
    self: Submitter,
    query: str,
    params: Params = (),
    *,
    tables: Tables | None = None,
    write: FolderLike | None = None,
    wait: bool = True,
    in_place: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    will_wait: bool = False,
) -> Result:
    """Run a query. `tables` gives further names to files, Datasets, jobs or selections of buckets.

    With `will_wait`, a caller that does not `wait` here leaves local files alone until the query ends.
    """
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise BadInput(f"`params` is a list or a dict, not {params!r:.80}")
    values = (
        {k: _sent(v) for k, v in params.items()} if isinstance(params, Mapping) else list(map(_sent, params))
    )
    given: dict[str, Input | Files] = {}
    for name, table in (tables or {}).items():
        source = table.vertex.source if isinstance(table, Pipeline) else None
        items = [source] if isinstance(source, Files) else table
        inputs = await self.inputs(items, in_place=in_place, storage_options=storage_options)
        if len(inputs) != 1:
            raise BadInput(f"the table {name!r} must be files, or one dataset, bucket or job")
        given[name] = inputs[0]
    async with requested(write) as folder:

        async def send(named: list[Input]) -> Accepted:
            request = Query(query, values, dict(zip(given, named, strict=True)), write=folder)
            return await self.connection.call(
                "POST", "/sql", Accepted, send=request, query={"detach": "true"}, once=True
            )

        accepted = await with_inputs(self.connection, list(given.values()), Caller(wait or will_wait), send)
    self.last_job = result = Result(self.connection, accepted)
    if wait:
        await result.wait()
    return result


def _sent(value: Any) -> Any:
    """A parameter as plain data, with its SQL type where that would lose it."""
    match value := from_numpy(value) if hasattr(value, "tolist") else value:
        case int() if abs(value) >= 1 << 63:
            kind = "HUGEINT"
        case None | int() | float() | str() | bytes():
            return value
        case list() | tuple() | set() | frozenset():
            return list(map(_sent, value))
        case Decimal() if value.is_finite():
            whole, _, fraction = f"{value.copy_abs():f}".partition(".")
            kind = f"DECIMAL({len(whole + fraction)}, {len(fraction)})"
        case datetime():
            kind = "TIMESTAMPTZ" if value.tzinfo else "TIMESTAMP"
        case timedelta():
            kind, value = "INTERVAL", f"{value.days} days {value.seconds} s {value.microseconds} us"
        case date() | time() | UUID():
            kind = "DATE" if isinstance(value, date) else "TIME" if isinstance(value, time) else "UUID"
        case _:
            raise BadInput(f"{value!r:.80} cannot be a parameter")
    return {"type": kind, "value": str(value)}
