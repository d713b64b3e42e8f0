import asyncio

import pytest
from msgspec import msgpack

from ringmr.errors import BadInput
from ringmr.model.plan import Plan
from ringmr.model.reports import JobSummary
from ringmr_node.engine import job_store
from ringmr_node.frontends.couchdb import designs
from ringmr_node.store.registers.replica import Accept
from ringmr_node.store.registers.storage import Entry, Register
from simulator.scripted import on_a_ring, run_job

_HEAD = msgpack.encode(job_store.JobHead(JobSummary("0" * 16, "senseless", "running", 0.0), 0))
_NO_NODES = msgpack.encode(job_store.Body(Plan(id="0" * 16, runtime="", stages=[], members=[], zones=[])))


@pytest.mark.parametrize(
    ("space", "record"),
    [
        *(
            (space, Register((1, 1, 1), entry=Entry(b"junk")))
            for space in ("job", "dataset", "bucket", "design")
        ),
        ("job", Register((1, 1, 1), entry=Entry(_HEAD, b"junk"))),
        ("job", Register((1, 1, 1), entry=Entry(_HEAD, _NO_NODES))),
        ("other", Register((1, 1 << 63, 1))),
        ("other", Register((1, 1, 1), version=1 << 63)),
    ],
)
def test_a_senseless_record_from_a_peer_is_refused_and_the_node_starts_again(space, record):
    async def script(world):
        sender, receiver = world.hosts
        # A front end adds its check when it is attached to the server, which the simulator has not.
        receiver.process.node.store.replica.storage.checks[designs.SPACE] = designs.signatures_in

        def send(node):
            request = Accept(node.ring.layout.epoch, space, {"0" * 16: record}, None, 0)
            return node.ring.network.call(receiver.id, request)

        with pytest.raises(BadInput):
            await sender.process.ask(send)
        receiver.process.kill()
        world.start(receiver)
        await asyncio.sleep(5)
        await receiver.process.ask(run_job)

    on_a_ring(0, "aa", script)
