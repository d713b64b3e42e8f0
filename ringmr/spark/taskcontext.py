"""What a function can learn of the task that calls it."""

import os
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from ringmr.context import params
from ringmr.operators.calls.caller import current
from ringmr.spark.errors import PySparkRuntimeError, unsupported
from ringmr.spark.resource import ResourceInformation
from ringmr.spark.tasks.steps import PartitionsNeeded


@dataclass(frozen=True)
class TaskContext:
    """From `TaskContext.get()`."""

    _stage: int
    _partition: int | None
    _attempt: int
    _properties: dict[str, str]

    @classmethod
    def get(cls) -> Self | None:
        """None outside a task."""
        if (task := current().task) is None:
            return None
        attempt = hash((os.uname().nodename, os.getpid(), id(task), task.first_step, task.partition or 0))
        return cls(task.first_step, task.partition, abs(attempt), dict(params.get("properties", {})))

    def partitionId(self) -> int:
        """The index of the task's partition."""
        if self._partition is None:
            raise PartitionsNeeded("this task is none of the RDD's partitions")
        return self._partition

    def stageId(self) -> int:
        """It tells apart the stages of one action."""
        return self._stage

    def attemptNumber(self) -> int:
        """Always 0. A task runs again only after a fault, and is not told so."""
        return 0

    def taskAttemptId(self) -> int:
        """A number that tells this run of the task from others."""
        return self._attempt

    def getLocalProperty(self, key: str) -> str | None:
        """What `sc.setLocalProperty` had set when the action began."""
        return self._properties.get(key)

    def cpus(self) -> int:
        return 1

    def cpuAmount(self) -> Decimal:
        return Decimal(self.cpus())

    def resources(self) -> dict[str, ResourceInformation]:
        """The GPUs that the task may use, under "gpu"."""
        devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        return {"gpu": ResourceInformation("gpu", devices.split(","))} if devices else {}


@dataclass(frozen=True)
class BarrierTaskInfo:
    """Where a task of a barrier stage runs."""

    address: str


class BarrierTaskContext(TaskContext):
    """For the functions of `rdd.barrier()`. Only with one partition can a task wait for all."""

    partitions: int | None = None  # Of the barrier stage that this worker is running.

    @classmethod
    def get(cls) -> Self:
        if cls.partitions is None or (context := super().get()) is None:
            raise PySparkRuntimeError("this task does not come from `rdd.barrier()`", "NOT_IN_BARRIER_STAGE")
        return context

    def _check_alone(self, name: str) -> None:
        if self.partitions != 1:
            advice = "the ring does not start a stage's tasks together, so it works only with one partition"
            raise unsupported(f"BarrierTaskContext.{name}", advice)

    def barrier(self) -> None:
        self._check_alone("barrier")

    def allGather(self, message: str = "") -> list[str]:
        self._check_alone("allGather")
        return [message]

    def getTaskInfos(self) -> list[BarrierTaskInfo]:
        self._check_alone("getTaskInfos")
        return [BarrierTaskInfo(f"{os.uname().nodename}:0")]


def in_barrier_stage(partitions: int, function: Any, partition: int, elements: Any) -> Any:
    BarrierTaskContext.partitions = partitions
    try:
        yield from function(partition, elements)
    finally:
        BarrierTaskContext.partitions = None
