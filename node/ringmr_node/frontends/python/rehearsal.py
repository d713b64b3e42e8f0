"""A tiny job that a new worker runs while it waits for its own.

A fork shares its memory until it touches it. Touching what most jobs need takes longer than a small job does.
"""

from collections.abc import Callable

import msgspec
import numpy.random  # noqa: F401  Every task seeds it.

from ringmr.model.plan import RANKS, Operator, Output, Side
from ringmr.model.ranges import RANGE_MARK
from ringmr.model.submission import Code
from ringmr.operators.flow.program import Program
from ringmr.shipping.code import PYTHON
from ringmr.shipping.packing import pack
from ringmr_node.frontends.python import calls, runtime  # noqa: F401  So that templates have imported them.
from ringmr_node.frontends.python.graph import RUNTIME, StepOperator
from ringmr_node.worker.protocol import Extent, Report, TaskSpec

_PROGRAM = Program(lambda key, value: [(word, 1) for word in f"a {value}".split()], reducer="sum")
_CODE = msgspec.msgpack.encode(Code(pickle=pack(_PROGRAM).pickle, python=PYTHON))
_SCAN, _REDUCE = StepOperator("scan", 0).encode(), StepOperator("reduce", 1).encode()


def rehearse(run: Callable[[TaskSpec], Report]) -> None:
    spec = TaskSpec(job="rehearsal", runtime=RUNTIME, stop=RANKS)
    numbers = [Extent("", 0, 0, 0, 2, RANGE_MARK)]
    mapping = msgspec.structs.replace(spec, code=_CODE, blocks=numbers, stop=2, slots=1)
    mapped = run(
        msgspec.structs.replace(mapping, operators=(Operator(_SCAN),), output=Output("hash", _REDUCE))
    )
    pieces = [Extent("", 0, each.size, each.checksum, each.records, mapped.inline) for each in mapped.pieces]
    reducing = Operator(_REDUCE, (Side("shuffle", (0,)),))
    run(msgspec.structs.replace(spec, operators=(reducing,), shuffles=[pieces]))
