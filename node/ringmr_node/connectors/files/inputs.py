"""From the files that a request names to an input on which a job can be planned."""

import asyncio
import os
from contextlib import suppress
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from ringmr.data.filesystems.access import access_for, kind_of
from ringmr.data.formats.options import ReadOptions, checked
from ringmr.errors import BadInput, Unreachable
from ringmr.model.file_inputs import FileSet, Reading
from ringmr.model.files import Access, FileInfo
from ringmr.model.plan import JobSpec
from ringmr.model.sources import JobInput
from ringmr.model.submission import InputObject
from ringmr.trust.sealing import Secrets
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import outcomes
from ringmr_node.connectors.files.calls import ListFiles, Probe
from ringmr_node.connectors.files.findings import FindingCache
from ringmr_node.connectors.files.inspections import Inspector, NeedsSubjob
from ringmr_node.connectors.files.steps import COUNT, LIST, STEPS, with_listing
from ringmr_node.engine.planning import Planning
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

LISTING_SECONDS = 3.0  # A listing that takes longer goes on once the job is stored.
_PROBED_MAX = 8  # A node that sees these files and not some other leaves the scan to the rest, later.
_FRONT_END_ROUNDS = 5  # The subjobs of an input from this one on are its front end's.


class SeesFiles(Request[None], frozen=True):
    root: str
    files: list[FileInfo]


class FileInputs:
    planning: Planning

    def __init__(self, ring: Ring, store: Store, workers: Workers, secrets: Secrets) -> None:
        self._ring = ring
        self._store = store
        self._workers = workers
        self._secrets = secrets
        self._findings = FindingCache(ring)
        ring.network.serve(SeesFiles, self._on_sees)

    async def resolve(self, given: InputObject) -> JobInput:
        """Raises Unreachable if the client should upload the files. Slow steps stay pending."""
        paths, access = access_for(given.paths, given.storage_options, resolve=False)
        given, access = replace(given, paths=paths), given.access or access
        if given.upload_reason and given.listed:
            return JobInput(given.label, files=given.listed)
        try:
            files = given.listed or await self._listed(given, access)
            await self._prove(files)
        except BadInput as error:
            # A client that resolved the access itself may have a library, a route or a file that nodes lack.
            if not (given.access or isinstance(error, Unreachable)):
                raise
            raise Unreachable(f"{given.refusal}{error}") from None
        if not STEPS.keys() >= set(files.pending):
            raise BadInput("the listed files ask for an unknown step")
        sealed = b"" if access == Access() else self._secrets.seal(access)
        files = replace(files, reading=replace(files.reading, access=sealed))
        return await self.prepared(JobInput(given.label, files=files))

    async def _listed(self, given: InputObject, access: Access) -> FileSet:
        for path in given.paths:
            if kind_of(path) == "local" and not os.path.isabs(path):
                raise BadInput(f"a node needs the whole path of a file, not {path!r:.200}")
        options = {"format": given.format, **given.options} if given.format else given.options
        _check_options(options)
        files = FileSet(Reading(options=options), unlisted=given.paths, pending=[LIST])
        with suppress(TimeoutError):
            async with asyncio.timeout(LISTING_SECONDS):
                return _after_step(with_listing(files, await self._workers.call(ListFiles(files, access))))
        return files

    async def _prove(self, files: FileSet) -> None:
        root, ranges = files.reading.root, files.ranges
        spread = {at * (len(ranges) - 1) // (_PROBED_MAX - 1) for at in range(_PROBED_MAX) if ranges}
        probed = [ranges[at].file for at in sorted(spread)]
        if not (local := [info for info in probed if kind_of(info.location_in(root)) == "local"]):
            return
        view = self._ring.view
        replies = await outcomes(
            self._ring.network.call(node, SeesFiles(root, local)) for node in view.working
        )
        for node, reply in zip(view.working, replies, strict=True):
            if isinstance(reply, BadInput):  # One that does not answer is probably dead.
                raise Unreachable(f"node {node} at {view.members[node].url} does not see them: {reply}")

    async def _on_sees(self, request: SeesFiles) -> None:
        await self._workers.call(Probe(request.root, request.files))

    async def counted(self, given: JobInput) -> JobInput:
        """With the number of records in each range, now or once the job is stored."""
        if given.files is None:
            return given
        files = replace(given.files, pending=[*given.files.pending, COUNT])
        return await self.prepared(replace(given, files=files))

    async def prepared(self, given: JobInput, job: JobSpec | None = None, at: int = 0) -> JobInput:
        """With its pending steps taken. Unless it is the input `at` of a stored job, only the quick ones."""
        inspector, files = self._inspector(job, at, 0), given.files
        with suppress(NeedsSubjob):
            while files and files.pending:
                files = _after_step(await STEPS[files.pending[0]](files, inspector))
        return replace(given, files=files)

    def inspector(self, job: JobSpec | None, at: int) -> Inspector:
        """For up to two inspections by a front end, of the input `at` of a job that may not be stored yet."""
        return self._inspector(job, at, _FRONT_END_ROUNDS)

    def _inspector(self, job: JobSpec | None, at: int, round: int) -> Inspector:
        shared = self._workers, self._secrets, self._store, self.planning, self._findings
        return Inspector(*shared, job, at, round)


def _check_options(options: dict[str, Any]) -> None:
    kinds = ReadOptions.__annotations__ | {"types": str | dict[str, str] | None}  # No class can be sent.
    for name in options.keys() & kinds.keys():
        try:
            msgspec.convert(options[name], kinds[name])
        except msgspec.ValidationError as error:
            raise BadInput(f"the option `{name}` is not valid: {error}") from None
    checked(cast(ReadOptions, options), [])


def _after_step(files: FileSet) -> FileSet:
    return replace(files, pending=files.pending[1:])
