"""Hadoop Streaming: a map stage and a reduce stage of outside programs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise

import msgspec

from ringmr.encoding.blocks import checksum
from ringmr.errors import BadInput
from ringmr.plan import Plan, Stage, Unit
from ringmr.protocol.manifest import Manifest, check_name
from ringmr.sizing import UNIT_BYTES_MAX, UNIT_BYTES_MIN, Capacity
from ringmr.streaming.request import Operator, StreamingJob
from ringmr.streaming.settings import MAPS_MAX, Settings
from ringmr_node.dialects.inputs import manifest_of
from ringmr_node.jobs.desk import Desk
from ringmr_node.store.store import Store

_FILES_PER_UNIT = 200  # Each file starts the mapper anew, however small it is.


def _cuts(manifest: Manifest, share: int, split_bytes: int) -> Iterator[int]:
    """Small files share a task. Only one larger than `split_bytes` is divided."""
    counts = [file.records for file in manifest.files]
    counts = counts if sum(counts) == manifest.records else [manifest.records]
    ends = list(accumulate(block.records for block in manifest.blocks))
    sizes = [0, *accumulate(block.size for block in manifest.blocks)]

    def offset(position: int) -> int:
        at = bisect_left(ends, position)
        block = manifest.blocks[at]
        return sizes[at + 1] - block.size * (ends[at] - position) // max(1, block.records)

    held = files = 0
    for start, stop in pairwise(accumulate(filter(None, counts), initial=0)):
        size = offset(stop) - offset(start)
        if not files or held + size > min(share, split_bytes) or files == _FILES_PER_UNIT:
            parts = min(stop - start, MAPS_MAX, max(1, -(-size // split_bytes)))
            yield from (start + (stop - start) * part // parts for part in range(parts))
            held = files = 0
        held, files = held + size, files + 1
    yield manifest.records


def _units(manifest: Manifest, share: int, split_bytes: int) -> Iterator[Unit]:
    starts = [0, *accumulate(block.records for block in manifest.blocks)]
    for start, stop in pairwise(_cuts(manifest, share, split_bytes)):
        first, end = bisect_right(starts, start) - 1, bisect_left(starts, stop)
        yield Unit(manifest.blocks[first:end], start - starts[first], stop - starts[first])


def compile_stages(request: StreamingJob, inputs: list[Manifest], capacity: Capacity) -> list[Stage]:
    settings = Settings(request.programs)
    size = sum(block.size for manifest in inputs for block in manifest.blocks)
    share = min(UNIT_BYTES_MAX, max(UNIT_BYTES_MIN, size // (2 * capacity.workers)))
    split_bytes = min(settings.split_bytes, -(-size // max(1, settings.maps)) or 1)
    units, folders = list[Unit](), dict[int, str]()
    for index, manifest in enumerate(inputs):
        folders[len(units)] = request.folders[index] if index < len(request.folders) else ""
        units += _units(manifest, share, split_bytes)
    mapping, reducing = (msgspec.msgpack.encode(o) for o in (Operator("map", folders), Operator("reduce")))
    stages = [Stage("map", "streaming", mapping, scan=units, slots=settings.reduces)]
    if settings.reduces:
        stages.append(Stage("reduce", "streaming", reducing, shuffles=[0], runs_empty=True))
    return stages


async def submit(job: str, request: StreamingJob, desk: Desk, store: Store) -> None:
    if not request.input:
        raise BadInput("the job has no input")
    digest = checksum(msgspec.json.encode(request))
    async with desk.unless_resent(job, digest):
        inputs, sources = [], dict[str, str]()
        for given in request.input:
            manifest, what = await manifest_of(given, desk, store)
            if "file" in manifest.formats:
                raise BadInput(f"{what} holds whole files, and a streaming job reads lines")
            inputs.append(manifest)
            sources |= dict.fromkeys(manifest.segments, what)
        stages = compile_stages(request, inputs, desk.capacity)
        plan = Plan(job, stages, msgspec.msgpack.encode(request.programs), sources, format="text")
        name = Settings(request.programs).given.get("mapreduce.job.name", "stream")[:200]
        await desk.submit(plan, name, digest, None if request.out is None else check_name(request.out))
