"""Fingerprinting a query's stages, and submitting a query again."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from ringmr.model.reuse import Fingerprint, Resubmission, Resumable
from ringmr.model.sql import Query
from ringmr.model.submission import InputObject
from ringmr.shipping.versions import Inventory, inventory, versions_behind
from ringmr.trust.sealing import Secrets
from ringmr_node.connectors.resubmitting import (
    Granted,
    amended,
    check_named,
    kept_input,
    kept_write,
    places_of,
    resubmission_of,
    with_secrets,
)
from ringmr_node.engine.reuse.identity import Fingerprints, Subject, digest_of_reading, hashed, with_parts
from ringmr_node.frontends.sql.model import Input, Operator
from ringmr_node.worker.protocol import WorkerCall, Workers

FRONTEND = "sql"
_CLOCKS = r"now|today|age|ago|\w*current_\w+|local_?time\w*|transaction_timestamp|pg_\w+_time"
_CLOCK_WORDS = "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"


class Volatile(WorkerCall[tuple[list[str], dict[str, str]]], frozen=True):
    """The functions whose result varies, and the versions of the packages that run a query."""

    def run(self) -> tuple[list[str], dict[str, str]]:
        from ringmr_node.frontends.sql.compiler.catalog import functions

        versions = {
            f"package {name}": hashed(versions_behind(name)) for name in ("ringmr", "duckdb", "pyarrow")
        }
        return sorted(functions().volatile), versions


class SqlFingerprinter:
    def __init__(self, workers: Workers, secrets: Secrets) -> None:
        self._workers = workers
        self._secrets = secrets
        self._known: tuple[Inventory, re.Pattern[str], dict[str, str]] | None = None

    async def __call__(self, subject: Subject) -> Fingerprints:
        installed = inventory()
        if self._known is None or self._known[0] != installed:
            names, versions = await self._workers.call(Volatile())
            called = "|".join([*map(re.escape, names), _CLOCKS])
            # A comment may follow the name. A string that looks like a call costs only a miss.
            pattern = (
                rf'\b({called})"?\s*(?:\(|/\*|--)|\b({"|".join(_CLOCK_WORDS)}|tablesample|using\s+sample)\b'
            )
            self._known = installed, re.compile(pattern, re.IGNORECASE), versions
        _, varying, versions = self._known
        prints = []
        for stage in subject.stages:
            payloads = filter(None, [*(each.payload for each in stage.operators), stage.output.payload])
            operators = [msgspec.msgpack.decode(each, type=Operator) for each in payloads]
            prints.append(with_parts(self._of(operators, varying), versions))
        return Fingerprints(prints)

    def _of(self, operators: list[Operator], varying: re.Pattern[str]) -> Fingerprint:
        inputs = [given for each in operators for given in each.inputs]
        if found := next(filter(None, (varying.search(each.sql) for each in operators)), None):
            return Fingerprint(
                "", obstacle=f"`{(found[1] or found[2]).lower()}` gives another result each time"
            )
        if not all(each.file.version for given in inputs if given.files for each in given.files.ranges):
            return Fingerprint("", obstacle="it reads a file whose server gives it no version")
        parts = {
            "its SQL": hashed([replace(each, inputs=[]) for each in operators]),
            "the columns that it reads": hashed(
                [replace(each, node=0, files=None, blocks=[]) for each in inputs]
            ),
        }
        if whole := [self._content(each) for each in inputs if each.files or each.blocks]:
            parts["a table that each task reads"] = hashed(whole)
        return with_parts(Fingerprint(""), parts)

    def _content(self, given: Input) -> object:
        blocks = [(each.checksum, each.size, each.records, each.is_mixed) for each in given.blocks]
        files = given.files and (digest_of_reading(given.files.reading, self._secrets), given.files.ranges)
        return given.name, blocks, files


def resubmission(query: Query) -> Resubmission:
    tables = {name: kept_input(given) for name, given in query.tables.items()}
    kept = replace(query, tables=tables, write=kept_write(query.write), resumes=None)
    try:
        request = msgspec.msgpack.encode(kept)
    except OverflowError:  # Only JSON can have brought such a number.
        request = msgspec.json.encode(kept)
    return resubmission_of(FRONTEND, request, tables.values())


def _query_in(request: bytes) -> Query:
    if request.startswith(b"{"):
        return msgspec.json.decode(request, type=Query)
    return msgspec.msgpack.decode(request, type=Query)


class SqlResumer:
    def __init__(self, submit: Callable[[str, Query], Awaitable[object]]) -> None:
        self._submit = submit

    def describe(self, request: bytes) -> Resumable:
        tables = (kept := _query_in(request)).tables.values()
        in_place = any(isinstance(each, InputObject) and each.paths for each in tables)
        return Resumable(FRONTEND, [], places_of(tables, kept.write), in_place)

    async def resume(
        self, job: str, old: str, request: bytes, code: bytes, fields: Mapping[str, Any], granted: Granted
    ) -> None:
        kept = _query_in(request)
        inputs, write = with_secrets(list(kept.tables.values()), kept.write, granted)
        query = amended(replace(kept, tables={}, write=write), fields)
        query = replace(query, tables=dict(zip(kept.tables, inputs, strict=True)) | query.tables, resumes=old)
        check_named(query.tables.values())
        await self._submit(job, query)
