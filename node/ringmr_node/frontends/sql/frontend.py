"""From a query to a job. The node finds the tables, and a worker parses the query and compiles it."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict
from ringmr.model.buckets import PREFIX as BUCKET_PREFIX
from ringmr.model.dataset_files import reads
from ringmr.model.graph import Graph
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.reports import JobStatus
from ringmr.model.sinks import DatasetTarget, ResultTarget, Target
from ringmr.model.sql import Accepted, Query
from ringmr_node.cluster.tasks import all_of
from ringmr_node.connectors.appendable import Appendable
from ringmr_node.connectors.files.inspections import NeedsSubjob
from ringmr_node.connectors.folders.requests import folder_target
from ringmr_node.engine.decisions.stage import digest_of
from ringmr_node.frontends.sql.calls import Compile
from ringmr_node.frontends.sql.chains import Chains
from ringmr_node.frontends.sql.model import Compiled, Found, Statement, Table, inputs_of, new_graph
from ringmr_node.frontends.sql.recent import RecentCalls
from ringmr_node.frontends.sql.reusing import FRONTEND, SqlFingerprinter, resubmission
from ringmr_node.frontends.sql.surveys import surveyed, surveyed_for
from ringmr_node.frontends.sql.tables import Tables, table_in
from ringmr_node.node import Node

_NAME_LENGTH = 120  # Of the query, as the job's name.
_WAIT_SECONDS = 60.0


class Sql:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.calls = RecentCalls(node.workers)
        self.tables = Tables(node)
        self._chains = Chains(node)
        node.planning.compilers[FRONTEND] = self._compile_stored
        node.jobs.fingerprinters[new_graph().runtime] = SqlFingerprinter(node.workers, node.secrets)

    async def submit(self, job: str, query: Query) -> Accepted:
        """If a table's columns are not known yet, the query is stored as it is and compiled when they are."""
        node, statement = self._node, await self.calls.parsed(query)
        request = digest_of(msgspec.json.encode(query))  # A parameter may not fit msgpack's integers.
        if query.write and statement.out:
            raise BadInput(f"the query writes the dataset {statement.out!r}, so it cannot write a folder too")
        accepted = Accepted(job, None, query.write.path if query.write else statement.out)
        async with node.jobs.unless_resent(job, request):
            creates = None if statement.insert else statement.out
            if creates and not await self._creates(job, creates, statement.if_absent):
                statement = await self.calls.parsed(Query("SELECT 0 AS Count WHERE false"))
            spec = await self._spec(job, statement, query)
            with node.store.leases.holding(spec.segments):
                spec = replace(spec, graph=await self._compile_at_once(statement, spec, query))
                name = " ".join(query.query[: 4 * _NAME_LENGTH].split())[:_NAME_LENGTH]
                await node.jobs.submit(spec, name, request)
            accepted = Accepted(job, spec.graph.columns if spec.graph else None, spec.options.target.out)
        return accepted

    async def _creates(self, job: str, name: str, if_absent: bool) -> bool:
        if await self.tables.is_bucket(name):
            if not if_absent:
                raise Conflict(f"{name!r} is a bucket, which a table would hide; choose another name")
            return False
        head = await self._node.store.datasets.head(name)
        return not (if_absent and head.info and head.writer != job)

    async def _spec(self, job: str, statement: Statement, query: Query) -> JobSpec:
        out = statement.out
        before = await self._node.store.datasets.head(out) if out else None
        given = {name.lower(): each for name, each in query.tables.items()}
        found = await all_of(
            self.tables.resolve(given[name.lower()]) if name.lower() in given else self.tables.named(name)
            for name in statement.tables
        )
        target: Target = folder_target(query.write, self._node.secrets) if query.write else ResultTarget()
        if out and statement.insert:
            name, _ = found[statement.tables.index(statement.insert.table)]
            target = await self._insert_target(name, out.lower() in given)
        elif out and before:
            is_read = reads((name for name, _ in found), out)
            target = DatasetTarget(out, statement.overwrite, before.generation if is_read else None)
        inputs = [each for _, each in found]
        options = JobOptions(
            target, reuse=query.reuse, resumes=query.resumes, resubmission=resubmission(query)
        )
        request = msgspec.msgpack.encode(replace(statement, now=self._node.ring.wall()))
        return JobSpec(job, inputs, None, options, FRONTEND, request)

    async def _insert_target(self, name: object, is_given: bool) -> Target:
        if is_given or not isinstance(name, str) or name.startswith(BUCKET_PREFIX):
            raise BadInput(
                "INSERT adds to a dataset, and not to a bucket or to a table that comes with the query"
            )
        name = name.removeprefix("dataset:")
        if (root := await self._node.store.datasets.root(name)) and root.is_empty and not root.schema:
            raise BadInput(f"the table {name!r} has no files, and so no columns; use CREATE OR REPLACE TABLE")
        await Appendable(self._node.store, self._node.workers).check(name, Manifest("arrow"))
        return DatasetTarget(name, append=True)

    async def _compile_stored(self, spec: JobSpec) -> JobSpec:
        statement = msgspec.msgpack.decode(spec.request, type=Statement)
        chain = await self._chains.found_for(spec)
        known = await self.tables.with_schemas(spec)
        compiled = await self._compile_with_files(statement, spec, known, True, chain)
        inputs = spec.inputs + inputs_of(chain)
        if compiled.subjob:
            await self._node.planning.extend_chain(spec, len(chain), compiled.subjob, inputs, compiled.graph)
        self._chains.forget(spec)
        return replace(spec, inputs=inputs, graph=compiled.graph)

    async def _compile_at_once(self, statement: Statement, spec: JobSpec, query: Query) -> Graph | None:
        if statement.kind == "tables":
            names = sorted({*await self.tables.names(), *query.tables})
            return (await self._compile(statement, dict.fromkeys(names, Table({})))).graph
        known = list(map(self.tables.known, spec.inputs))
        if spec.is_ready and all(
            table or given.files for table, given in zip(known, spec.inputs, strict=True)
        ):
            with suppress(NeedsSubjob):
                compiled = await self._compile_with_files(statement, spec, known, False)
                return None if compiled.subjob else compiled.graph
        return None

    async def _compile_with_files(
        self,
        statement: Statement,
        spec: JobSpec,
        known: list[Table | None],
        is_stored: bool,
        chain: Sequence[Found] = (),
    ) -> Compiled:
        """`known` has the tables that are not files."""
        names, job = statement.tables, spec if is_stored else None
        tables = {name: table or Table({}) for name, table in zip(names, known, strict=True)}
        inputs = {
            names[at]: (given.files, self._node.files.inspector(job, at))
            for at, given in enumerate(spec.inputs)
            if given.files
        }
        found = await all_of(surveyed_for(statement, name, *each) for name, each in inputs.items())
        surveys = dict(zip(inputs, found, strict=True))
        tables |= {name: table_in(files) for name, files in surveys.items()}
        if parts := {name: files for name, files in surveys.items() if files.is_part}:
            if all(files.trusts_folders for files in parts.values()):
                with suppress(BadInput):  # The query may name a column that only the other folders have.
                    return await self._compile(statement, tables, chain)
            found = await all_of(surveyed(*inputs[name]) for name in parts)
            tables |= zip(parts, map(table_in, found), strict=True)
        return await self._compile(statement, tables, chain)

    async def _compile(
        self, statement: Statement, tables: dict[str, Table], chain: Sequence[Found] = ()
    ) -> Compiled:
        jobs, workers = self._node.jobs, self._node.workers
        return await self.calls.compiled(
            Compile(statement, tables, jobs.capacity, jobs.memory // workers.count, tuple(chain))
        )

    async def ended(self, job: str) -> JobStatus:
        """A query that fails is the request's fault."""
        while (status := (await self._node.jobs.outcome(job, _WAIT_SECONDS)).status).state == "running":
            pass
        if status.state == "failed":
            raise BadInput(str(status.failure()))
        return status

    async def finished(self, job: str) -> tuple[Manifest, list[str]]:
        """Waits for the result and its columns."""
        status = await self.ended(job)
        return await self._node.jobs.result(job), status.columns or []
