"""From the names in a query to its inputs, and from those to tables with columns."""

import difflib
from contextlib import suppress
from itertools import groupby

import msgspec
from msgspec.structs import replace

from ringmr.data.formats.options import extension_of
from ringmr.data.formats.rows import check_width
from ringmr.errors import BadInput, NotFound
from ringmr.model.buckets import PREFIX
from ringmr.model.graph import Sink, Source, Transform
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobSpec
from ringmr.model.schema import Schema, Type
from ringmr.model.sources import JobInput
from ringmr.model.sql import no_table
from ringmr.model.submission import Input
from ringmr.urls import is_url
from ringmr_node.cluster.tasks import all_of
from ringmr_node.engine.decisions.stage import digest_of
from ringmr_node.engine.planning import Subjob
from ringmr_node.frontends.sql.model import Files, Operator, Table, columns_of_all, new_graph, splitting_for
from ringmr_node.node import Node

_SCHEMAS_KEPT = 256
_FOR_FILES = "give files a name with `tables` or --table"
_NO_COLUMNS: Schema = {"key": "string", "value": "null"}  # A table of no records still needs some.


class Tables:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._store = node.store
        self._schemas: dict[int, Table] = {}  # By a digest of blocks, which never change. The latest is last.

    async def names(self) -> list[str]:
        datasets = [each.name for each in await self._store.datasets.all()]
        buckets = await self._store.buckets.catalog.segments()
        return datasets + [PREFIX + name if name in datasets else name for name in buckets]

    async def is_bucket(self, name: str) -> bool:
        """Whether a query that has this name reads a bucket."""
        is_listed = name in await self._store.buckets.catalog.segments()
        return is_listed and not (await self._store.datasets.head(name)).info

    async def named(self, name: str) -> tuple[Input, JobInput]:
        """For a name in the query's text, which must not reach any file."""
        if is_url(name):
            raise no_table(name, _FOR_FILES)
        return await self.resolve(name)

    async def resolve(self, given: Input) -> tuple[Input, JobInput]:
        """A bare name is a dataset or else a bucket, in the same case if there is one. Says which it was."""
        if not isinstance(given, str) or ":" in given:
            return given, await self._node.inputs.resolve(given)
        for name in (given, PREFIX + given):
            with suppress(NotFound, BadInput):
                return name, await self._node.inputs.resolve(name)
        names = await self.names()
        same = [each for each in names if each.lower() == given.lower() and each != given]
        if len(same) == 1:
            return await self.resolve(same[0])
        if near := same or difflib.get_close_matches(given[:200], names):
            raise no_table(given, f"did you mean {' or '.join(map(repr, near))}?")
        is_like_a_path = extension_of(given) or "/" in given
        raise no_table(given, _FOR_FILES if is_like_a_path else "a table is a dataset or a bucket")

    def known(self, given: JobInput) -> Table | None:
        """The table, if its columns are known without reading it."""
        if given.job or given.parts or given.files:
            return None
        if given.manifest.has_schema or not given.manifest.blocks:
            return _table(given, Table(given.manifest.schema))
        if columns := self._schemas.pop(key := _key(given), None):
            self._schemas[key] = columns
        return columns and _table(given, columns)

    async def with_schemas(self, spec: JobSpec) -> list[Table | None]:
        """Records with no schema are all read, by a subjob: a sample would miss rare fields."""
        tables = list(map(self.known, spec.inputs))  # Files in place stay None.
        subjobs = {
            at: await self._schema_inference(given)
            for at, given in enumerate(spec.inputs)
            if not (tables[at] or given.files)
        }
        for at, result in (await self._node.planning.results_of(spec, subjobs)).items():
            found = await all_of(map(self._store.blocks.load, result.blocks))
            columns = columns_of_all([msgspec.msgpack.decode(each, type=Table) for each in found])
            tables[at] = _table(spec.inputs[at], columns)
            if not spec.inputs[at].parts:
                self._schemas[_key(spec.inputs[at])] = columns
        while len(self._schemas) > _SCHEMAS_KEPT:
            del self._schemas[next(iter(self._schemas))]
        return tables

    async def _schema_inference(self, given: JobInput) -> Subjob:
        manifest = given.manifest
        is_empty_table = manifest.format == "pairs" and manifest.blocks and not manifest.records
        if is_empty_table or (manifest.format == "arrow" and not manifest.files):
            # All blocks of one query have the same columns, even one with no rows, which a task would skip.
            runs = groupby(manifest.blocks, lambda block: block.segment)
            firsts = [replace(await self._store.indirect.first(next(run)), records=1) for _, run in runs]
            given = replace(given, manifest=Manifest("arrow", firsts))
        graph = new_graph()
        source = graph.add(Source((0,), splitting_for(Table({}, parts=given.parts))))
        inference = graph.add(Transform((source,), msgspec.msgpack.encode(Operator()), "find columns"))
        graph.add(Sink((inference,), "schema"))
        return Subjob("the columns of a table", graph, given)


def table_in(files: Files) -> Table:
    check_width(files.survey.schema)
    return Table(_readable(files.survey.schema) or _NO_COLUMNS, files=files)


def _readable(kind: Type) -> Type:
    """DuckDB has no floats of 16 bits."""
    if isinstance(kind, dict):
        return {name: _readable(each) for name, each in kind.items()}
    if isinstance(kind, list):
        return list(map(_readable, kind))
    return "float" if kind == "halffloat" else kind


def _key(given: JobInput) -> int:
    return digest_of([block.name for block in given.manifest.blocks])


def _table(given: JobInput, columns: Table) -> Table:
    check_width(columns.schema)
    schema = _readable(columns.schema) or _NO_COLUMNS
    return Table(schema, given.manifest.blocks, given.manifest.bounds, given.parts, columns.declared)
