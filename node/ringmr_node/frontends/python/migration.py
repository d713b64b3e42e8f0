"""The failing tasks that format 1 kept for replay, as today's TaskSpec."""

from itertools import count, islice
from typing import Any

import msgspec

from ringmr.errors import BadInput
from ringmr.model.plan import Operator, Output, Side
from ringmr.model.sinks import BucketTarget, ResultTarget
from ringmr_node.frontends.python.graph import RUNTIME, StepOperator
from ringmr_node.worker.protocol import Extent, TaskSpec


def _task_spec(runtime: str, operator: bytes, output: str, **fields: Any) -> TaskSpec:
    if runtime != "python.runtime":
        raise BadInput("this job failed before the ring was upgraded; submit it again to replay it")
    old = msgspec.msgpack.decode(operator)
    shuffles, broadcasts = count(), count()
    sides = tuple(Side("shuffle", tuple(islice(shuffles, stages))) for stages in old["sides"])
    action = "cut" if old["output"] == "range" else old["action"]
    operators = [Operator(StepOperator(action, old["step"]).encode(), sides)]
    for step, side, stages in old["fused"]:
        joined = [Side("stream"), Side("stream")]
        joined[side] = Side("broadcast", tuple(islice(broadcasts, stages)))
        operators.append(Operator(StepOperator("join" if stages else "narrow", step).encode(), tuple(joined)))
    combiner = b"" if old["reduced_by"] is None else StepOperator("reduce", old["reduced_by"]).encode()
    kind: Any = {"hold": "sample", "bucket": "target"}.get(old["output"], old["output"])
    written = Output(
        kind, combiner, target=BucketTarget("", "merge", "") if kind == "target" else ResultTarget()
    )
    return TaskSpec(runtime=RUNTIME, operators=tuple(operators), output=written, **fields)


REPLACED = {"ringmr_node.worker.orders.TaskOrder": _task_spec, "ringmr_node.worker.orders.Extent": Extent}
