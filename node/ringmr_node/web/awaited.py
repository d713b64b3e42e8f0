"""Jobs whose request waits for their end. The job does not depend on the node at which it waits."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from ringmr.data.encoding.blocks import checksum, unpack
from ringmr.data.formats.transfer import read_ahead
from ringmr.errors import JobCancelled, naming
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobSpec
from ringmr_node.engine.job_store import check_kept
from ringmr_node.node import Node
from ringmr_node.web.description import IDEMPOTENCY_KEY
from ringmr_node.web.requests import NODE

JOB_HEADER = "Ringmr-Job"
_LOOK_SECONDS = 1.0


async def run_to_end(request: web.Request, body: bytes, spec: JobSpec, name: str) -> Manifest:
    """Raises TimeoutError past the job's time limit. A job whose result nobody can still get is cancelled."""
    jobs = request.app[NODE].jobs
    await jobs.submit(spec, name, checksum(request.path.encode(errors="replace") + body))
    is_wanted_anyway = spec.options.target.out or IDEMPOTENCY_KEY in request.headers
    while True:
        outcome = await jobs.outcome(spec.id, _LOOK_SECONDS)
        check_kept(outcome.status)
        if outcome.result is not None:
            return await request.app[NODE].store.indirect.expanded(outcome.result)
        if outcome.status.state == "failed":
            raise outcome.status.failure()
        if outcome.status.state == "cancelled":
            raise TimeoutError if outcome.status.error else JobCancelled(f"job {spec.id} was cancelled")
        if request.transport is None and not is_wanted_anyway:
            await jobs.cancel(spec.id)


async def spans_of(node: Node, result: Manifest) -> AsyncGenerator[tuple[str, bytes], None]:
    """A result of JSON Lines: each span's label, and its lines joined by commas."""
    with node.store.leases.holding(result.segments), naming("the job's result"):
        async with aclosing(read_ahead(result.blocks, node.store.blocks.load, 2)) as blocks:
            async for block in blocks:
                for span, lines in unpack(block)[1]:
                    yield span.path, bytes(lines[:-1]).replace(b"\n", b",")


async def array_of(node: Node, result: Manifest, label: str = "") -> AsyncGenerator[bytes, None]:
    """The lines of the spans with that label, as a JSON array."""
    opening = b"["
    async with aclosing(spans_of(node, result)) as spans:
        async for found, values in spans:
            if found == label:
                yield (opening or b",") + values
                opening = b""
    yield opening + b"]"
