"""From the names in a query to tables: their blocks or partitions at this moment, and their columns."""

import difflib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import groupby

from msgspec.structs import replace

from ringmr.data.formats.rows import check_width
from ringmr.errors import BadInput, NotFound
from ringmr.model.buckets import PREFIX, parse_reference
from ringmr.model.manifest import Manifest
from ringmr.model.reports import JobStatus
from ringmr.model.schema import Schema
from ringmr.model.submission import Input
from ringmr_node.connectors.buckets.references import parts_of
from ringmr_node.connectors.inputs import manifest_of
from ringmr_node.engine.decisions.progress import digest_of
from ringmr_node.engine.service import JobService
from ringmr_node.frontends.sql.calls import Table
from ringmr_node.store.store import Store

Schemas = dict[int, Table]  # By a digest of blocks, which never change. The latest used is last.

_SCHEMAS_KEPT = 256
_WAIT_SECONDS = 60.0
_NO_COLUMNS: Schema = {"key": "string", "value": "null"}  # A table of no records still needs some.


async def ended(job: str, jobs: JobService) -> JobStatus:
    while (status := (await jobs.outcome(job, _WAIT_SECONDS)).status).state == "running":
        pass
    return status


class Tables:
    def __init__(
        self, store: Store, jobs: JobService, schemas: Schemas, survey: Callable[[Table], Awaitable[Table]]
    ) -> None:
        self.sources: dict[str, str] = {}  # What to call each segment.
        self.datasets: set[str] = set()  # Those that have been opened.
        self._store = store
        self._jobs = jobs
        self._schemas = schemas
        self._survey = survey

    async def names(self) -> list[str]:
        datasets = [each.name for each in await self._store.datasets.all()]
        buckets = await self._store.buckets.catalog.segments()
        return datasets + [PREFIX * (name in datasets) + name for name in buckets]

    async def is_bucket(self, name: str) -> bool:
        """Whether a query that has this name reads a bucket."""
        is_listed = name in await self._store.buckets.catalog.segments()
        return is_listed and not (await self._store.datasets.head(name)).info

    async def open(self, given: Input) -> Table:
        found = await (
            self._find(given) if isinstance(given, str) and ":" not in given else self._locate(given)
        )
        if isinstance(found, Table):
            columns = await self._survey(found)
        else:
            columns, found = await self._columns(found), Table({}, found.blocks, found.bounds)
        check_width(columns.schema)
        return replace(found, schema=columns.schema or _NO_COLUMNS, declared=columns.declared)

    async def _find(self, name: str) -> Manifest | Table:
        """A dataset or else a bucket, in the same case if there is one."""
        for given in (name, PREFIX + name):
            with suppress(NotFound, BadInput):
                return await self._locate(given)
        names = await self.names()
        same = [each for each in names if each.lower() == name.lower() and each != name]
        if len(same) == 1:
            return await self._find(same[0])
        near = same or difflib.get_close_matches(name[:200], names)
        hint = f"did you mean {' or '.join(map(repr, near))}?" if near else "a table is a dataset or a bucket"
        raise BadInput(f"there is no table {name!r:.200}; {hint}")

    async def _locate(self, given: Input) -> Manifest | Table:
        if isinstance(given, str) and given.startswith(PREFIX):
            return Table({}, parts=await parts_of(*parse_reference(given), self._store))
        if isinstance(given, str) and given.startswith("job:"):
            await ended(given.removeprefix("job:"), self._jobs)
        manifest, what = await manifest_of(given, self._jobs, self._store)
        self.sources |= dict.fromkeys(manifest.segments, what)
        if isinstance(given, str):
            self.datasets.add(given.removeprefix("dataset:"))
        return manifest

    async def _columns(self, manifest: Manifest) -> Table:
        if manifest.has_schema:
            return Table(manifest.schema)
        blocks = manifest.blocks
        if manifest.format == "arrow":
            # All blocks of one query have the same columns, even one with no rows, which a task would skip.
            blocks = [
                replace(next(run), records=1) for _, run in groupby(blocks, lambda block: block.segment)
            ]
        key = digest_of([block.name for block in blocks])
        self._schemas[key] = columns = self._schemas.pop(key, None) or await self._survey(Table({}, blocks))
        if len(self._schemas) > _SCHEMAS_KEPT:
            del self._schemas[next(iter(self._schemas))]
        return columns
