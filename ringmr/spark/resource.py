"""What the tasks of an RDD need, for `rdd.withResources`."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, Self

from ringmr.spark.errors import unsupported

_profile_ids = count(1)


class ResourceInformation(NamedTuple):
    """The devices of one kind that a task may use."""

    name: str
    addresses: list[str]


class TaskResourceRequest(NamedTuple):
    """So much of a resource for each task."""

    resourceName: str
    amount: float


class ExecutorResourceRequest(NamedTuple):
    """So much of a resource for each executor."""

    resourceName: str
    amount: Any
    discoveryScript: str = ""
    vendor: str = ""


class TaskResourceRequests:
    """The cores and GPUs of each task."""

    def __init__(self) -> None:
        self.requests: dict[str, TaskResourceRequest] = {}

    def cpus(self, amount: float) -> Self:
        return self.resource("cpus", amount)

    def resource(self, resourceName: str, amount: float) -> Self:
        if resourceName not in ("cpus", "gpu"):
            raise unsupported(f"resource {resourceName!r}", 'nodes have "cpus" and "gpu"')
        self.requests[resourceName] = TaskResourceRequest(resourceName, float(amount))
        return self


class ExecutorResourceRequests:
    """They are kept and have no effect, since a node's size is set when it starts."""

    def __init__(self) -> None:
        self.requests: dict[str, ExecutorResourceRequest] = {}

    def resource(self, resourceName: str, amount: Any, discoveryScript: str = "", vendor: str = "") -> Self:
        self.requests[resourceName] = ExecutorResourceRequest(resourceName, amount, discoveryScript, vendor)
        return self

    def cores(self, amount: int) -> Self:
        return self.resource("cores", amount)

    def memory(self, amount: str) -> Self:
        return self.resource("memory", amount)

    def memoryOverhead(self, amount: str) -> Self:
        return self.resource("memoryOverhead", amount)

    def pysparkMemory(self, amount: str) -> Self:
        return self.resource("pyspark.memory", amount)

    def offheapMemory(self, amount: str) -> Self:
        return self.resource("offHeap", amount)


@dataclass(frozen=True)
class ResourceProfile:
    """From `ResourceProfileBuilder().require(...).build`."""

    taskResources: dict[str, TaskResourceRequest]
    executorResources: dict[str, ExecutorResourceRequest]
    id: int = field(default_factory=_profile_ids.__next__)


class ResourceProfileBuilder:
    """Gathers requests into a profile."""

    def __init__(self) -> None:
        self.taskResources: dict[str, Any] = {}
        self.executorResources: dict[str, Any] = {}

    def require(self, resourceRequest: TaskResourceRequests | ExecutorResourceRequests) -> Self:
        is_of_tasks = isinstance(resourceRequest, TaskResourceRequests)
        (self.taskResources if is_of_tasks else self.executorResources).update(resourceRequest.requests)
        return self

    def clearTaskResourceRequests(self) -> None:
        self.taskResources.clear()

    def clearExecutorResourceRequests(self) -> None:
        self.executorResources.clear()

    @property
    def build(self) -> ResourceProfile:
        return ResourceProfile(dict(self.taskResources), dict(self.executorResources))
