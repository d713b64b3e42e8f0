"""Turning the names of a job's inputs into the blocks that they have at this moment."""

import re

from ringmr.data.encoding.blocks import checksum, unpack
from ringmr.data.formats.options import FORMATS
from ringmr.errors import BadInput
from ringmr.model.manifest import Manifest
from ringmr.model.schema import Type
from ringmr.model.submission import Input
from ringmr_node.engine.service import JobService
from ringmr_node.store.store import Store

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
    counts = sum(each.size + each.records for part in (manifest.blocks, manifest.files) for each in part)
    if counts > _COUNT_MAX or any(file.checksum >> 64 for file in manifest.files):
        raise BadInput("a size, a count or a checksum in the manifest is out of range")
    for block in manifest.blocks:
        if block.placement >> 32 or block.checksum >> 64:
            raise BadInput(f"{block.name:.100} is not a block's name")
        if block.inline is not None:
            if (len(block.inline), checksum(block.inline)) != (block.size, block.checksum):
                raise BadInput(f"block {block.name} does not match its size and checksum")
            if sum(span.records for span, _ in unpack(block.inline)[1]) != block.records:
                raise BadInput(f"block {block.name} does not hold {block.records} records")
    return manifest


async def base_of(out: str | None, given: Input | list[Input], store: Store) -> int | None:
    """The generation of the dataset `out`, if it is an input too. Ask before the inputs are looked up."""
    inputs = given if isinstance(given, list) else [given]
    if out and ":" not in out and (out in inputs or f"dataset:{out}" in inputs):
        return (await store.datasets.head(out)).generation
    return None


async def manifest_of(given: Input, jobs: JobService, store: Store) -> tuple[Manifest, str]:
    """With what to call it in an error."""
    if isinstance(given, Manifest):
        first = given.files[0].path if given.files else "records"
        return check_manifest(given), f"the upload of {first}" + " and more" * (len(given.files) > 1)
    if given.startswith("job:"):
        return await jobs.result(given[4:]), f"the result of job {given[4:]}"
    name = given.removeprefix("dataset:")
    return await store.datasets.manifest(name), f"dataset {name!r}"
