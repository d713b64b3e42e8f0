"""Queries, for the asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Iterable, Mapping, Sequence
from contextlib import aclosing, nullcontext
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from ringmr.client.actions import action, started
from ringmr.client.connection import Connection
from ringmr.client.dataset import scan_of_items
from ringmr.client.folders import FolderLike, requested
from ringmr.client.in_place import Caller, with_inputs
from ringmr.client.inputs import BucketHandle, FileOptions, Files, JobHandle, JobInput, is_files
from ringmr.client.items import Items, is_table
from ringmr.client.job import Job, preferences
from ringmr.client.loop_runner import in_caller, off_loop
from ringmr.client.rendering import CELL_LENGTH, SHOWN_ROWS, Grid
from ringmr.client.submitting import Submitter
from ringmr.data.encoding.text import from_numpy
from ringmr.data.formats.query_rows import rows_in
from ringmr.errors import BadInput
from ringmr.model.reports import JobStatus
from ringmr.model.sql import Accepted, Query
from ringmr.model.submission import Input
from ringmr.operators.flow.pipeline import Pipeline, natural

Params = Sequence[Any] | Mapping[str, Any]
Tables = Mapping[str, JobInput | Iterable[Any]]
Row = tuple[Any, ...]


class Result(Job):
    """A query's job. It can be the input of another job, or a table of another query."""

    def __init__(self, connection: Connection, accepted: Accepted, asking: dict[str, str]) -> None:
        super().__init__(connection, accepted.id, finished=accepted.finished or None)
        self.columns = accepted.columns  # None if the query had to wait, until `wait` has returned.
        self.out = accepted.out
        self._asking = asking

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

    def _facts(self) -> dict[str, Any]:
        """Without its name, which is the query's text and may hold a secret."""
        return super()._facts() | {"name": None, "columns": self.columns}

    @property
    def is_done(self) -> bool:
        """As last heard."""
        return self._latest is not None and self._latest.state == "done"

    @property
    def schema(self) -> Coroutine[Any, Any, Any]:
        """To be awaited: the columns and their types, as a pyarrow Schema."""
        return self._schema()

    async def _schema(self) -> Any:
        return await (await self._contents()).schema()

    async def head(self, count: int) -> Grid:
        """Wait, then give the first rows, without fetching the rest."""
        await self.wait()
        found: list[Row] = []
        async with aclosing(self.rows()) as rows:
            while len(found) < natural("show", count) and (row := await anext(rows, None)) is not None:
                found.append(row)
        return Grid(self.columns or [], found)

    async def show(self, count: int = SHOWN_ROWS, *, width: int | None = CELL_LENGTH) -> None:
        """Print the first rows as a table, with up to `width` characters in a cell."""
        await in_caller(partial(print, (await self.head(count)).text(width)))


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
    reuse: bool = False,
    cancel_if_gone: bool | None = None,
) -> Result:
    """Run a query. `tables` gives further names to files, Datasets, jobs, buckets, lists or DataFrames.

    With `will_wait`, a caller that does not `wait` here leaves local files alone until the query ends.
    With `reuse`, it takes the output of earlier queries' tasks that are the same, and keeps its own.
    With `cancel_if_gone`, which is the default if the call waits, the query ends when this process does.
    """
    values = sent_params(params)
    asking = {"cancel_if_gone": "true"} if (wait if cancel_if_gone is None else cancel_if_gone) else {}
    async with action() if wait else nullcontext():
        reading = FileOptions(in_place=in_place, storage_options=storage_options)
        given = {name: await _table(self, name, table, reading) for name, table in (tables or {}).items()}
        async with requested(write) as folder:

            async def send(named: list[Input]) -> Result:
                request = Query(query, values, dict(zip(given, named, strict=True)), folder, reuse)
                accepted = await self.connection.call(
                    "POST",
                    "/sql",
                    Accepted,
                    send=request,
                    query={"detach": "true", **asking},
                    headers=preferences(wait),
                    once=True,
                )
                return self.accepted(Result(self.connection, accepted, asking), named)

            result = await with_inputs(
                self.connection,
                list(given.values()),
                Caller(wait or will_wait),
                lambda named: started(send(named)),
            )
        if wait:
            await result.wait()
    return result


async def _table(ring: Submitter, name: str, table: Any, reading: FileOptions) -> Input | Files | Items:
    if is_table(table):
        return await off_loop(partial(Items, table))
    if _are_values(table):
        table = Pipeline(scan_of_items(await off_loop(partial(Items, table))))
    source = table.vertex.source if isinstance(table, Pipeline) else None
    is_direct = isinstance(source, Files) or (isinstance(source, Items) and source.schema)
    inputs = await ring.inputs([source] if source and is_direct else table, **reading)
    if len(inputs) != 1:
        raise BadInput(f"the table {name!r} must be files, or one dataset, bucket or job")
    return inputs[0]


def _are_values(table: Any) -> bool:
    """A list may also name files. A str in one is a value, unless it is a URL."""
    if isinstance(table, list | tuple):
        return not table or not (is_files(table[0]) or isinstance(table[0], Pipeline | JobHandle))
    return isinstance(table, Iterable) and not isinstance(table, str | Pipeline | JobHandle | BucketHandle)


def sent_params(params: Params) -> list[Any] | dict[str, Any]:
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise BadInput(f"`params` is a list or a dict, not {params!r:.80}")
    return (
        {k: _sent(v) for k, v in params.items()} if isinstance(params, Mapping) else list(map(_sent, params))
    )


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
