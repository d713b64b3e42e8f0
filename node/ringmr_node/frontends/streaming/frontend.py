"""Hadoop Streaming: a map stage and a reduce stage of outside programs."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise

import msgspec

from ringmr.data.encoding.blocks import Packer, checksum
from ringmr.data.formats.options import compression_of
from ringmr.errors import BadInput
from ringmr.model.manifest import Block, Manifest, StoredFile, check_name
from ringmr.model.plan import InputSplit, Plan, Stage
from ringmr.streaming.request import Operator, StreamingJob
from ringmr.streaming.settings import MAPS_MAX, Settings
from ringmr_node.connectors.inputs import manifest_of
from ringmr_node.engine.service import JobService
from ringmr_node.planner.sizing import UNIT_BYTES_MAX, UNIT_BYTES_MIN, Capacity
from ringmr_node.store.store import Store

_FILES_PER_UNIT = 200  # Each file starts the mapper anew, however small it is.
_SLACK = 0.1  # Of a split: so much more does not make another one.


def _cuts(manifest: Manifest, share: int, split_bytes: int) -> Iterator[int]:
    """Small files share a task. As in Hadoop, a file is divided only if it is large and not compressed."""
    ends = list(accumulate(block.records for block in manifest.blocks))
    sizes = [0, *accumulate(block.size for block in manifest.blocks)]

    def offset(position: int) -> int:
        at = bisect_left(ends, position)
        block = manifest.blocks[at]
        return sizes[at + 1] - block.size * (ends[at] - position) // max(1, block.records)

    listed = manifest.files
    if sum(file.records for file in listed) != manifest.records:
        listed = [StoredFile("", 0, 0, records=manifest.records)]
    held = files = start = 0
    for file in (file for file in listed if file.records):
        size = file.size or offset(start + file.records) - offset(start)
        parts = 1 if compression_of(file.path) else math.ceil(size / split_bytes - _SLACK)
        if not files or parts > 1 or held + size > min(share, split_bytes) or files == _FILES_PER_UNIT:
            parts = max(1, min(file.records, MAPS_MAX, parts))
            yield from (start + file.records * part // parts for part in range(parts))
            held = files = 0
        held, files, start = held + size, files + 1, start + file.records
    yield manifest.records


def _units(manifest: Manifest, share: int, split_bytes: int) -> Iterator[InputSplit]:
    starts = [0, *accumulate(block.records for block in manifest.blocks)]
    for start, stop in pairwise(_cuts(manifest, share, split_bytes)):
        first, end = bisect_right(starts, start) - 1, bisect_left(starts, stop)
        yield InputSplit(manifest.blocks[first:end], start - starts[first], stop - starts[first])


def _empty_units(manifest: Manifest) -> Iterator[InputSplit]:
    """An empty file has no span, but a mapper runs on it. It gets one with a record of no bytes."""
    paths = [file.path for file in manifest.files if not (file.size or file.records)]
    if not (manifest.files or manifest.records):
        paths = [""]
    for at in range(0, len(paths), _FILES_PER_UNIT):
        packer = Packer("text")
        blocks = [block for path in paths[at : at + _FILES_PER_UNIT] for block in packer.add(b"", 1, path)]
        for data, records, *_ in [*blocks, *packer.flush()]:
            yield InputSplit([Block("0" * 8, 0, checksum(data), len(data), records, data)], 0, records)


def compile_stages(request: StreamingJob, inputs: list[Manifest], capacity: Capacity) -> list[Stage]:
    settings = Settings(request.programs)
    size = sum(block.size for manifest in inputs for block in manifest.blocks)
    share = min(UNIT_BYTES_MAX, max(UNIT_BYTES_MIN, size // (2 * capacity.workers)))
    text_bytes = max(size, sum(manifest.size for manifest in inputs))
    goal = -(-text_bytes // max(1, settings.maps))
    split_bytes = max(1, settings.split_bytes_min, min(settings.split_bytes, goal))
    if not settings.input_ends_at_cr:  # Stored records end at a CR too, so a cut might fall inside a line.
        split_bytes = max(1, text_bytes)
    units, folders = list[InputSplit](), dict[int, str]()
    for index, manifest in enumerate(inputs):
        folders[len(units)] = request.folders[index] if index < len(request.folders) else ""
        units += [*_units(manifest, share, split_bytes), *_empty_units(manifest)]
    mapping, reducing = (msgspec.msgpack.encode(o) for o in (Operator("map", folders), Operator("reduce")))
    stages = [Stage("map", "streaming", mapping, scan=units, slots=settings.reduces)]
    if settings.reduces:
        stages.append(Stage("reduce", "streaming", reducing, shuffles=[0], runs_empty=True))
    return stages


async def submit(job: str, request: StreamingJob, jobs: JobService, store: Store) -> None:
    if not request.input:
        raise BadInput("the job has no input")
    digest = checksum(msgspec.json.encode(request))
    async with jobs.unless_resent(job, digest):
        inputs, sources = [], dict[str, str]()
        for given in request.input:
            manifest, what = await manifest_of(given, jobs, store)
            if "file" in manifest.formats:
                raise BadInput(f"{what} holds whole files, and a streaming job reads lines")
            inputs.append(manifest)
            sources |= dict.fromkeys(manifest.segments, what)
        stages = compile_stages(request, inputs, jobs.capacity)
        plan = Plan(job, stages, msgspec.msgpack.encode(request.programs), sources, format="text")
        name = Settings(request.programs).given.get("mapreduce.job.name", "stream")[:200]
        await jobs.submit(plan, name, digest, None if request.out is None else check_name(request.out))
