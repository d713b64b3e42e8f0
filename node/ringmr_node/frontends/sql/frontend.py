"""SQL. The node finds the tables; a worker parses the query and compiles it."""

from contextlib import suppress

import msgspec

from ringmr.errors import BadInput, Conflict, RingError
from ringmr.model.manifest import Manifest
from ringmr.model.plan import Environment, Plan, Stage
from ringmr.model.sql import Accepted, Query
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of
from ringmr_node.engine.decisions.progress import digest_of
from ringmr_node.engine.job_store import JobStore
from ringmr_node.engine.service import JobService
from ringmr_node.frontends.sql.calls import Compile, Operator, Parse, Statement, Table, columns_of_all
from ringmr_node.frontends.sql.tables import Schemas, Tables, ended
from ringmr_node.frontends.sql.units import units_of
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

_NAME_LENGTH = 120  # Of the query, as the job's name.
_SHARED = Environment(shared=True)
_NOTHING_TO_DO = Statement("select", "SELECT 0 AS Count WHERE false", "", [])


class Sql:
    """One request's."""

    def __init__(
        self,
        ring: Ring,
        store: Store,
        jobs: JobService,
        job_store: JobStore,
        workers: Workers,
        schemas: Schemas,
    ) -> None:
        self._ring = ring
        self._store = store
        self._jobs = jobs
        self._job_store = job_store
        self._workers = workers
        self._tables = Tables(store, jobs, schemas, self._survey)

    async def submit(self, job: str, query: Query) -> Accepted:
        statement = await self._workers.call(Parse(query))
        if statement.if_absent and statement.out:
            head = await self._store.datasets.head(statement.out)
            statement = _NOTHING_TO_DO if head.info and head.writer != job else statement
        if statement.out and await self._tables.is_bucket(statement.out):
            if not statement.if_absent:
                raise Conflict(
                    f"{statement.out!r} is a bucket, which a table would hide; choose another name"
                )
            statement = _NOTHING_TO_DO
        before = await self._store.datasets.head(statement.out) if statement.out else None
        given = {name.lower(): each for name, each in query.tables.items()}
        found = await all_of(self._tables.open(given.get(name.lower(), name)) for name in statement.tables)
        tables = dict(zip(statement.tables, found, strict=True))
        if statement.kind == "tables":
            tables = dict.fromkeys(sorted({*await self._tables.names(), *query.tables}), Table({}))
        share = self._jobs.memory // self._workers.count
        compiled = await self._workers.call(Compile(statement, tables, self._jobs.capacity, share))
        plan = Plan(job, compiled.stages, b"", self._tables.sources, format="arrow", environment=_SHARED)
        name = " ".join(query.query[: 4 * _NAME_LENGTH].split())[:_NAME_LENGTH]
        request = digest_of(msgspec.json.encode(query))  # A parameter may not fit msgpack's integers.
        base = before.generation if before and statement.out in self._tables.datasets else None
        async with self._jobs.unless_resent(job, request):
            await self._jobs.submit(plan, name, request, statement.out, statement.overwrite, base)
        return Accepted(job, compiled.columns, statement.out)

    async def finished(self, job: str) -> Manifest:
        """Waits for the result. A query that fails is the request's fault."""
        if (status := await ended(job, self._jobs)).state == "failed":
            raise BadInput(str(status.failure()))
        return await self._jobs.result(job)

    async def _survey(self, table: Table) -> Table:
        """Records with no schema are all read, by a job of their own: a sample would miss rare fields."""
        if not (units := units_of(table, self._jobs.capacity)):
            return Table({})
        stage = Stage("find columns", "sql.runtime", msgspec.msgpack.encode(Operator("survey")), units)
        plan = Plan(
            self._ring.new_id(),
            [stage],
            b"",
            dict(self._tables.sources),
            format="schema",
            environment=_SHARED,
        )
        await self._jobs.submit(plan, "the columns of a table", 0)
        try:
            found = await all_of(map(self._store.blocks.load, (await self.finished(plan.id)).blocks))
        finally:
            with suppress(RingError):
                await self._job_store.delete(plan.id)
        return columns_of_all([msgspec.msgpack.decode(each, type=Table) for each in found])
