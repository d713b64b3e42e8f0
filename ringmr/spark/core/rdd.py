"""The RDD. Its methods are in the neighbouring modules, by topic."""

from functools import partial
from typing import Generic, TypeVar

from ringmr.operators.reducing.reduction import Function
from ringmr.spark.core.persistence import Persistence
from ringmr.spark.core.saving import Saving
from ringmr.spark.core.sorting import Sorting
from ringmr.spark.core.statistics import BoundedFloat, Statistics
from ringmr.spark.errors import NO_DATAFRAMES, refused
from ringmr.spark.plan.nodes import Partitioner
from ringmr.spark.taskcontext import in_barrier_stage
from ringmr.spark.tasks.elements import without_number
from ringmr.spark.tasks.hashing import portable_hash

__all__ = ["RDD", "BoundedFloat", "Partitioner", "PipelinedRDD", "RDDBarrier", "portable_hash"]

T = TypeVar("T")


class RDD(Statistics, Sorting, Saving, Persistence, Generic[T]):
    """Elements in partitions, and steps to apply to them. Nothing runs until an action asks for a result."""

    def barrier(self) -> "RDDBarrier[T]":
        """For functions that use a BarrierTaskContext."""
        return RDDBarrier(self)

    toDF = refused("RDD.toDF", NO_DATAFRAMES)


PipelinedRDD = RDD


class RDDBarrier(Generic[T]):
    """From `rdd.barrier()`. Its tasks run like any others, and not necessarily at the same time."""

    def __init__(self, rdd: RDD[T]) -> None:
        self.rdd = rdd

    def mapPartitions(self, f: Function, preservesPartitioning: bool = False) -> RDD[T]:
        """As the RDD's method of this name."""
        return self.mapPartitionsWithIndex(partial(without_number, f), preservesPartitioning)

    def mapPartitionsWithIndex(self, f: Function, preservesPartitioning: bool = False) -> RDD[T]:
        """As the RDD's method of this name."""
        staged = partial(in_barrier_stage, self.rdd.getNumPartitions(), f)
        return self.rdd.mapPartitionsWithIndex(staged, preservesPartitioning)
