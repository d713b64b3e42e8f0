"""A tiny job that a new worker runs while it waits for its own.

A fork shares its memory until it touches it. Touching what most jobs need takes longer than a small job does.
"""

from collections.abc import Callable
from functools import cache

import msgspec

from ringmr.model.plan import RANKS
from ringmr.model.ranges import RANGE_MARK
from ringmr.model.submission import Code
from ringmr.operators.flow.program import Program
from ringmr.shipping.code import PYTHON
from ringmr.shipping.packing import pack
from ringmr_node.frontends.python.graph import Operator
from ringmr_node.worker.protocol import Extent, Report, TaskSpec

JOB = "rehearsal"


@cache
def code() -> bytes:
    program = Program(lambda key, value: [(word, 1) for word in f"a {value}".split()], reducer="sum")
    return msgspec.msgpack.encode(Code(pickle=pack(program).pickle, python=PYTHON))


def rehearse(run: Callable[[TaskSpec], Report]) -> None:
    mapping = TaskSpec(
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
    run(TaskSpec(job=JOB, runtime=mapping.runtime, operator=operator, stop=RANKS, shuffles=[pieces]))
