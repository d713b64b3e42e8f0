"""Running and describing a client's queries, by the SQL front end or by the catalog."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from ringmr.errors import BadInput, DataLost, JobCancelled, NotFound, TooLarge, Unavailable
from ringmr.model.buckets import PREFIX
from ringmr.model.manifest import Block, Manifest
from ringmr.model.sql import Query
from ringmr_node.cluster.tasks import all_of, now
from ringmr_node.engine.decisions.stage import digest_of
from ringmr_node.frontends.sql.frontend import Sql
from ringmr_node.frontends.sql.model import Statement, Table
from ringmr_node.frontends.sql.postgres import calls
from ringmr_node.frontends.sql.postgres.catalog.model import Facts, Relation
from ringmr_node.frontends.sql.postgres.data_types import BY_OID, TEXT, Column, column_of
from ringmr_node.frontends.sql.postgres.errors import PostgresError, State, stopping
from ringmr_node.frontends.sql.postgres.parameters import MARK, decoded
from ringmr_node.frontends.sql.postgres.results import StoredRows
from ringmr_node.frontends.sql.postgres.statements.commands import Select
from ringmr_node.frontends.sql.postgres.statements.lexer import quoted
from ringmr_node.node import Node
from ringmr_node.web.memory_budget import MemoryBudget

_TABLES_AT_A_TIME = 8  # Whose columns are looked up for the catalog. Each may take a job.
# The catalog reads a bucket for its columns again once its size has changed, or after so long.
_BUCKET_SECONDS = 30.0


class Written(NamedTuple):
    table: str | None  # None if there was nothing to do.
    records: int


def _request(select: Select, values: list[Any]) -> Query:
    return Query(select.text, {str(number): values[number - 1] for number in select.parameters})


def _sample(oid: int) -> Any:
    return decoded(BY_OID.get(oid, TEXT).sample.encode(), oid, False)


class Queries:
    """One for all the sessions of a node."""

    def __init__(self, node: Node, sql: Sql, budget: MemoryBudget) -> None:
        self._node = node
        self._sql = sql
        self._budget = budget
        self._buckets: dict[int, tuple[float, Table]] = {}  # By a digest of their parts, with an expiry.

    async def read(self, select: Select, values: list[Any]) -> StoredRows:
        job, _, result = await self._run(_request(select, values))
        return StoredRows(self._node, self._budget, result.blocks, [], job)

    async def write(self, select: Select, values: list[Any], on_doubt: Callable[[str], None]) -> Written:
        """`on_doubt` gets the table, if the write fails in such a way that it may still take effect."""
        try:
            _, table, result = await self._run(_request(select, values))
        except Unavailable:
            on_doubt("a table")
            raise
        return Written(table, result.records)

    async def _run(self, query: Query) -> tuple[str, str | None, Manifest]:
        """The job, what it wrote, and its result. To cancel this cancels the job, unless it has written."""
        jobs, job = self._node.jobs, self._node.ring.new_id()
        if not self._node.serving:
            raise stopping()
        submitting = asyncio.ensure_future(self._sql.submit(job, query))
        try:
            out = (await asyncio.shield(submitting)).out
            if finished := await jobs.finished_soon(job):
                return job, out, finished.result
            if (await self._sql.ended(job)).state == "cancelled":
                raise JobCancelled(f"job {job} was cancelled")
            return job, out, await jobs.result(job)
        except asyncio.CancelledError:
            out = (await submitting).out
            if (await jobs.cancel(job)).state == "cancelled" or not out:
                raise
        return job, out, (await self._sql.finished(job))[0]

    async def parameter_types(self, select: Select, types: list[int]) -> list[int]:
        """With an OID in place of each 0."""
        if all(types):
            return types
        marked = [_sample(oid) if oid else f"{MARK}{number}" for number, oid in enumerate(types, 1)]
        request, workers = _request(select, marked), self._node.workers
        if select.is_catalog:
            found = await workers.call(calls.InferCatalogTypes(request))
        else:
            statement = await self._sql.calls.parsed(request)
            found = await workers.call(calls.InferTypes(statement, await self._tables_of(statement)))
        return [oid or found.get(number, TEXT.oid) for number, oid in enumerate(types, 1)]

    async def columns(self, select: Select, types: list[int]) -> list[Column]:
        """With a null for each parameter, DuckDB may lose a type. But some functions refuse the sample."""
        try:
            return await self._columns(select, list(map(_sample, types)))
        except BadInput as error:
            if types:
                with suppress(BadInput):
                    return await self._columns(select, [decoded(None, oid, False) for oid in types])
            raise error

    async def _columns(self, select: Select, values: list[Any]) -> list[Column]:
        request, workers = _request(select, values), self._node.workers
        if select.is_catalog:
            return (await workers.call(calls.AskCatalog(request, None))).columns
        statement = await self._sql.calls.parsed(request)
        if found := await workers.call(calls.FindColumns(statement, await self._tables_of(statement))):
            return found
        if values:
            raise PostgresError(
                State.NOT_SUPPORTED,
                "the columns of this PIVOT depend on its parameters; give ON an IN list",
            )
        return [column_of(*each) for each in (await self._described(request)).declared.items()]

    async def _described(self, query: Query) -> Table:
        """By a job, which reads what it must to find the query's columns."""
        _, _, result = await self._run(replace(query, query=f"DESCRIBE {query.query}"))
        blocks = await all_of(map(self._node.store.blocks.load, result.blocks))
        return await self._node.workers.call(calls.ReadDescription(list(map(bytes, blocks))))

    async def _tables_of(self, statement: Statement) -> dict[str, Table]:
        return dict(zip(statement.tables, await all_of(map(self._table, statement.tables)), strict=True))

    async def _table(self, name: str, may_be_older: bool = False) -> Table:
        """Only its columns."""
        _, given = await self._sql.tables.named(name)
        if known := self._sql.tables.known(given):
            return Table(known.schema, declared=known.declared)
        self._buckets = {key: each for key, each in self._buckets.items() if each[0] > now()}
        key = digest_of(given.parts)
        if may_be_older and key in self._buckets:
            return self._buckets[key][1]
        table = await self._described(Query(quoted(name).text))
        if given.parts:
            self._buckets[key] = now() + _BUCKET_SECONDS, table
        return table

    async def ask_catalog(self, select: Select, values: list[Any], facts: Facts) -> StoredRows:
        """Some tables must be read to find their columns, so that is left until the query asks for them."""
        facts = replace(facts, relations=await self._relations(), tables={})
        call = calls.AskCatalog(_request(select, values), facts)
        while (answer := await self._node.workers.call(call)).needs:
            for at in range(0, len(answer.needs), _TABLES_AT_A_TIME):
                names = answer.needs[at : at + _TABLES_AT_A_TIME]
                facts.tables.update(zip(names, await all_of(map(self._listed, names)), strict=True))
        block = Block("0" * 8, 0, 0, len(answer.block), answer.count, answer.block)
        return StoredRows(self._node, self._budget, [block], answer.columns)

    async def _listed(self, name: str) -> Table:
        """One that has just gone, or that SQL cannot read, must not keep the others from being listed."""
        with suppress(BadInput, DataLost, NotFound, TooLarge):
            return await self._table(name, may_be_older=True)
        return Table({})

    async def _relations(self) -> list[Relation]:
        store = self._node.store
        datasets = {
            each.name: Relation(each.name, each.records, each.size) for each in await store.datasets.all()
        }
        buckets = (
            PREFIX + name if name in datasets else name for name in await store.buckets.catalog.segments()
        )
        return [*datasets.values(), *map(Relation, buckets)]
