"""From the request for a folder to a job's target, and the job that only writes another's result."""

import msgspec

from ringmr.data.encoding.blocks import checksum
from ringmr.data.folders.options import checked_write, compression_for
from ringmr.model.folders import Write
from ringmr.model.graph import Environment, Graph, Sink, Source, Splitting, Transform
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.sinks import FolderTarget
from ringmr.model.sources import JobInput
from ringmr.trust.sealing import Secrets
from ringmr_node.engine.service import JobService
from ringmr_node.store.store import Store

_COPYING_RUNTIME = "ringmr_node.connectors.folders.copying"


def folder_target(write: Write, secrets: Secrets, *, is_hadoop: bool = False) -> FolderTarget:
    write = checked_write(write)
    assert write.format
    return FolderTarget(
        write.path,
        write.format,
        write.partition_by,
        write.mode,
        compression_for(write.format, write.compression),
        secrets.seal(write.access) if write.access else b"",
        is_hadoop,
        write.proof,
    )


async def submit_copy(
    job: str, source: str, write: Write, jobs: JobService, store: Store, secrets: Secrets
) -> None:
    """`source` is a job that is done."""
    request, target = checksum(msgspec.msgpack.encode((source, write))), folder_target(write, secrets)
    async with jobs.unless_resent(job, request):
        result = await jobs.result(source, compact=True)
        # Loading pairs can run a user's code.
        graph = Graph(runtime=_COPYING_RUNTIME, environment=Environment(shared="pairs" not in result.formats))
        if result.blocks and not result.records:
            graph.code = bytes(await store.blocks.load(result.blocks[0]))
        scan = graph.add(Source((0,) if result.records else (), Splitting("blocks")))
        graph.add(Sink((graph.add(Transform((scan,), b"copy", "copy")),)))
        spec = JobSpec(job, [JobInput(f"the result of job {source}", result)], graph, JobOptions(target))
        await jobs.submit(spec, f"write {source}", request)
