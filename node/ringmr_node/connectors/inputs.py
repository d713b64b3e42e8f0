"""Turning the names of a job's inputs into what they hold at this moment."""

import re
from collections.abc import Sequence

from ringmr.data.encoding.blocks import checksum, unpack
from ringmr.data.formats.options import FORMATS
from ringmr.errors import BadInput, NotFound
from ringmr.model.buckets import PREFIX, check_bucket, parse_reference
from ringmr.model.manifest import Manifest
from ringmr.model.ranges import RANGE_PREFIX, range_blocks
from ringmr.model.schema import Type
from ringmr.model.sources import JobInput
from ringmr.model.submission import Input, InputObject
from ringmr.urls import is_url
from ringmr_node.connectors.buckets.references import parts_of, version_of
from ringmr_node.connectors.files.inputs import FileInputs
from ringmr_node.engine.job_store import Outcome, check_kept
from ringmr_node.engine.service import JobService
from ringmr_node.store.store import Store

JOB_PREFIX = "job:"
_FORMATS = {*FORMATS, "pairs", "arrow"}
_COUNT_MAX = 1 << 53
_SCALAR = re.compile(r"(?!timestamp\[(?![mun]?s\b)).{1,200}")


def _is_type(kind: Type) -> bool:
    if isinstance(kind, dict):
        return all(isinstance(name, str) and _is_type(each) for name, each in kind.items())
    if isinstance(kind, list):
        return len(kind) in (1, 2) and all(map(_is_type, kind))
    return isinstance(kind, str) and bool(_SCALAR.fullmatch(kind))


def check_manifest(manifest: Manifest) -> Manifest:
    """One that a client has made. What stored blocks hold is checked by whoever reads them."""
    if not manifest.formats <= _FORMATS:
        raise BadInput(f"the manifest has an unknown format {manifest.format!r:.40}")
    if not _is_type(manifest.schema):
        raise BadInput("the manifest's `schema` does not give each column a type")
    if not all(map(_is_type, manifest.schemas.values())) or any(
        file.schema not in ("", *manifest.schemas) or not {*file.format.split("+")} <= {"", *_FORMATS}
        for file in manifest.files
    ):
        raise BadInput("a file of the manifest has an unknown format or schema")
    counts = sum(each.size + each.records for part in (manifest.blocks, manifest.files) for each in part)
    if counts > _COUNT_MAX or any(file.checksum >> 64 for file in manifest.files):
        raise BadInput("a size, a count or a checksum in the manifest is out of range")
    for block in manifest.blocks:
        if block.placement >> 32 or block.checksum >> 64 or block.listed:
            raise BadInput(f"{block.name:.100} is not a block's name")
        if block.inline is not None:
            if (len(block.inline), checksum(block.inline)) != (block.size, block.checksum):
                raise BadInput(f"block {block.name} does not match its size and checksum")
            if sum(span.records for span, _ in unpack(block.inline)[1]) != block.records:
                raise BadInput(f"block {block.name} does not hold {block.records} records")
    return manifest


class Inputs:
    def __init__(self, jobs: JobService, store: Store, files: FileInputs) -> None:
        self._files = files
        self._jobs = jobs
        self._store = store

    async def resolve_all(self, inputs: Sequence[Input]) -> list[JobInput]:
        if not inputs:
            raise BadInput("the job has no input")
        return [await self.resolve(given) for given in inputs]

    async def resolve(self, given: Input | Manifest) -> JobInput:
        """A job that has not ended is only named. One that wrote a bucket stands for that bucket."""
        if isinstance(given, str) and is_url(given):
            given = InputObject(paths=[given])
        if isinstance(given, InputObject):
            if given.paths:
                return await self._files.resolve(given)
            if not given.format:
                raise BadInput("an input that is an object needs `paths`")
            given = given.manifest
        if isinstance(given, Manifest):
            first = given.files[0].path if given.files else "records"
            more = " and more" if len(given.files) > 1 else ""
            return JobInput(f"the upload of {first}{more}", check_manifest(given))
        if given.startswith(RANGE_PREFIX):
            return JobInput(given, Manifest("range", range_blocks(given)))
        if given.startswith(PREFIX):
            return JobInput(given, parts=await parts_of(*parse_reference(given), self._store))
        if not given.startswith(JOB_PREFIX):
            name = given.removeprefix("dataset:")
            return JobInput(f"dataset {name!r}", await self._store.datasets.manifest(name, compact=True))
        job = given.removeprefix(JOB_PREFIX)
        status, label = (await self._jobs.outcome(job)).status, f"the result of job {job}"
        if status.state != "done":
            return JobInput(label, job=job)
        if status.out and status.out.startswith(PREFIX):
            return await self._written_bucket(job, status.out)
        return JobInput(label, await self._jobs.result(job, compact=True))

    async def output_of(self, outcome: Outcome) -> JobInput:
        """For a job that waited for this one, and so has kept its blocks even if their name is gone."""
        check_kept(outcome.status)
        assert outcome.status.stored and outcome.result is not None
        if (out := outcome.status.out) and out.startswith(PREFIX):
            return await self._written_bucket(outcome.status.id, out)
        return JobInput(f"the result of job {outcome.status.id}", outcome.result)

    async def _written_bucket(self, job: str, out: str) -> JobInput:
        found, written = await self.resolve(out), await self._jobs.version(job)
        present = await self._store.buckets.catalog.segment(out.removeprefix(PREFIX))
        if written not in (0, version_of(present)):
            raise NotFound(f"the result of job {job}, {out}, was dropped or replaced")
        return found

    async def resolve_bucket(self, given: str) -> tuple[str, JobInput]:
        """For front ends that read only buckets: a name, or `job:ID` for the bucket which that job writes."""
        if not given.startswith(JOB_PREFIX):
            return given, await self.resolve(PREFIX + check_bucket(given))
        out = (await self._jobs.outcome(given.removeprefix(JOB_PREFIX))).status.out or ""
        if not out.startswith(PREFIX):
            raise BadInput(f"{given} writes no bucket, so it cannot stand for one")
        return out.removeprefix(PREFIX), await self.resolve(given)
