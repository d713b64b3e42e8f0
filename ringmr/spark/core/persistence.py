"""Keeping an RDD's elements, and describing it."""

from typing import Self

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.spark.core.lineage import Lineage, NarrowStep
from ringmr.spark.errors import java_error
from ringmr.spark.plan.nodes import Cache, Node, lineage
from ringmr.spark.resource import ResourceProfile
from ringmr.spark.storagelevel import StorageLevel


class Persistence(Lineage):
    is_cached = False
    is_checkpointed = False
    _is_locally_checkpointed = False
    _level = StorageLevel.NONE
    _name: str | None = None
    _profile: ResourceProfile | None = None

    def __repr__(self) -> str:
        kind = "PythonRDD" if self._steps else _kind_of(self._base)
        return f"{f'{self._name} ' if self._name else ''}{kind}[{self.id()}]"

    def id(self) -> int:
        """A number that no other RDD has."""
        return self._node().id

    def name(self) -> str | None:
        """What `setName` gave it, or None."""
        return self._name

    def setName(self, name: str) -> Self:
        """Name it, for its repr."""
        self._name = name or None
        return self

    def toDebugString(self) -> bytes:
        """A line for each step of its lineage, the last first, with the number of its partitions."""
        nodes = (node for node in lineage(self._node(), lambda node: node.parents) if node.name)
        lines = (f"({node.partitions}) {_kind_of(node)}[{node.id}] at {node.name}" for node in nodes)
        return "\n".join(lines).encode()

    def cache(self) -> Self:
        """Have the ring store the elements when an action first needs them."""
        return self.persist()

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> Self:
        """As `cache`. Every level is stored alike."""
        if not isinstance(storageLevel, StorageLevel):
            raise TypeError(f"`persist` takes a StorageLevel, not {storageLevel!r:.100}")
        if self._level not in (StorageLevel.NONE, storageLevel):
            raise java_error(f"the RDD has the storage level {self._level} already; `unpersist` it first")
        self.is_cached, self._level = True, storageLevel
        if storageLevel != StorageLevel.NONE:
            self._keep()
        return self

    def _keep(self) -> None:
        node = self._node()
        node.cache = node.cache or Cache()

    def unpersist(self, blocking: bool = False) -> Self:
        """Free what was stored, unless it is a checkpoint."""
        self.is_cached, self._level = False, StorageLevel.NONE
        if self._pinned and not (self.is_checkpointed or self._is_locally_checkpointed):
            self._pinned.cache = None
        return self

    def getStorageLevel(self) -> StorageLevel:
        """What `persist` was given, or NONE."""
        return self._level

    def checkpoint(self) -> None:
        """As `cache`, but `unpersist` leaves it. It is on the ring, not in the checkpoint folder."""
        if self.ctx.getCheckpointDir() is None:
            raise java_error("call `sc.setCheckpointDir` before `checkpoint`")
        self.is_checkpointed = True
        self._keep()

    def localCheckpoint(self) -> None:
        """As `checkpoint`, with no need to name a folder."""
        self._is_locally_checkpointed = True
        self._keep()

    def _stored_as(self) -> str | None:
        stored = self._pinned and self._pinned.cache and self._pinned.cache.stored
        return f"job:{stored.result.status.id}" if stored else None

    def isCheckpointed(self) -> bool:
        """Whether a checkpoint was asked for, and has been stored."""
        return (self.is_checkpointed or self._is_locally_checkpointed) and self._stored_as() is not None

    def isLocallyCheckpointed(self) -> bool:
        """Whether `localCheckpoint` was called."""
        return self._is_locally_checkpointed

    def getCheckpointFile(self) -> str | None:
        """`job:ID`, the job whose result is the checkpoint."""
        return self._stored_as() if self.is_checkpointed else None

    def cleanShuffleDependencies(self, blocking: bool = False) -> None:
        """There is nothing to do, since shuffled data is deleted when its job ends."""

    def withResources(self, profile: ResourceProfile) -> Self:
        """Give each task that computes it the profile's cores and GPUs."""
        amounts = {name: request.amount for name, request in profile.taskResources.items()}

        def needing(data: Pipeline, _: None) -> Pipeline:
            return data._whole("", iter)._needing(amounts.get("cpus"), amounts.get("gpu"))

        cache = self._pinned.cache if self._pinned else None
        self._steps += (NarrowStep("withResources", None, needing, needing),)
        self._profile, self._pinned, self._latest = profile, None, None
        self._node().cache = cache
        return self

    def getResourceProfile(self) -> ResourceProfile | None:
        """What `withResources` was given, or None."""
        return self._profile


def _kind_of(node: Node) -> str:
    """Spark's name for it."""
    if node.source:
        return {"emptyRDD": "EmptyRDD", "parallelize": "ParallelCollectionRDD"}.get(node.name, "HadoopRDD")
    return "ShuffledRDD" if node.starts_stage else "PythonRDD"
