import asyncio

import pytest
from msgspec import msgpack

from ringmr.errors import BadInput
from ringmr.plan import Plan
from ringmr.protocol.reports import JobSummary
from ringmr_node.jobs import ledger
from ringmr_node.store.records.replica import Accept
from ringmr_node.store.records.shelves import Entry, Record
from simulator.scripted import on_a_ring, run_job

_HEAD = msgpack.encode(ledger.Head(JobSummary("0" * 16, "senseless", "running", 0.0), 0))
_NO_NODES = msgpack.encode(ledger.Body(Plan(id="0" * 16, code=b"", stages=[], members=[], zones=[])))


@pytest.mark.parametrize(
    ("space", "record"),
    [
        *(
            (space, Record((1, 1, 1), entry=Entry(b"junk")))
            for space in ("job", "dataset", "bucket", "design")
        ),
        ("job", Record((1, 1, 1), entry=Entry(_HEAD, b"junk"))),
        ("job", Record((1, 1, 1), entry=Entry(_HEAD, _NO_NODES))),
        ("other", Record((1, 1 << 63, 1))),
        ("other", Record((1, 1, 1), version=1 << 63)),
    ],
)
def test_a_senseless_record_from_a_peer_is_refused_and_the_node_starts_again(space, record):
    async def script(world):
        sender, receiver = world.hosts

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
