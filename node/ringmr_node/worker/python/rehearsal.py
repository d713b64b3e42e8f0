"""A tiny job that a new worker runs while it waits for its own.

A fork shares its memory until it touches it. Touching what most jobs need takes longer than a small job does.
"""

from collections.abc import Callable
from functools import cache

import msgspec

from ringmr.compute.flow.program import Program
from ringmr.compute.flow.ranges import RANGE_MARK
from ringmr.compute.flow.stages import Operator
from ringmr.compute.shipping.code import PYTHON
from ringmr.compute.shipping.packing import pack
from ringmr.plan import RANKS
from ringmr.protocol.submission import Code
from ringmr_node.worker.orders import Extent, Report, TaskOrder

JOB = "rehearsal"


@cache
def code() -> bytes:
    program = Program(lambda key, value: [(word, 1) for word in f"a {value}".split()], reducer="sum")
    return msgspec.msgpack.encode(Code(pickle=pack(program).pickle, python=PYTHON))


def rehearse(run: Callable[[TaskOrder], Report]) -> None:
    mapping = TaskOrder(
        job=JOB,
        code=code(),
        runtime="python.runtime",
        operator=msgspec.msgpack.encode(Operator("scan", 0, output="hash", reduced_by=1)),
        stop=2,
        blocks=[Extent("", 0, 0, 0, 2, RANGE_MARK)],
        slots=1,
    )
    mapped = run(mapping)
    pieces = [Extent("", 0, each.size, each.checksum, each.records, mapped.inline) for each in mapped.pieces]
    operator = msgspec.msgpack.encode(Operator("reduce", 1, (1,)))
    run(TaskOrder(job=JOB, runtime=mapping.runtime, operator=operator, stop=RANKS, shuffles=[pieces]))
