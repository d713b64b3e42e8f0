"""PySpark's RDD API on a ring. A script imports from `ringmr.spark` in place of `pyspark`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ringmr.spark.accumulators import Accumulator, AccumulatorParam
    from ringmr.spark.conf import SparkConf
    from ringmr.spark.core.broadcast import Broadcast
    from ringmr.spark.core.context import SparkContext
    from ringmr.spark.core.files import SparkFiles
    from ringmr.spark.core.rdd import RDD, RDDBarrier
    from ringmr.spark.resource import ResourceInformation
    from ringmr.spark.serializers import CPickleSerializer, MarshalSerializer
    from ringmr.spark.storagelevel import StorageLevel
    from ringmr.spark.taskcontext import BarrierTaskContext, BarrierTaskInfo, TaskContext
    from ringmr.spark.util import InheritableThread, inheritable_thread_target

__version__ = "4.3.0"  # Of the PySpark whose behaviour this follows.
__all__ = [
    "RDD",
    "Accumulator",
    "AccumulatorParam",
    "BarrierTaskContext",
    "BarrierTaskInfo",
    "Broadcast",
    "CPickleSerializer",
    "InheritableThread",
    "MarshalSerializer",
    "RDDBarrier",
    "ResourceInformation",
    "SparkConf",
    "SparkContext",
    "SparkFiles",
    "StorageLevel",
    "TaskContext",
    "inheritable_thread_target",
]

# Loaded on first use, so that a worker does not import the client.
_NAMES_BY_MODULE = {
    "accumulators": ("Accumulator", "AccumulatorParam"),
    "conf": ("SparkConf",),
    "core.broadcast": ("Broadcast",),
    "core.context": ("SparkContext",),
    "core.files": ("SparkFiles",),
    "core.rdd": ("RDD", "RDDBarrier"),
    "resource": ("ResourceInformation",),
    "serializers": ("CPickleSerializer", "MarshalSerializer"),
    "storagelevel": ("StorageLevel",),
    "taskcontext": ("BarrierTaskContext", "BarrierTaskInfo", "TaskContext"),
    "util": ("InheritableThread", "inheritable_thread_target"),
}
_SUBMODULES = "accumulators broadcast conf context errors files rdd resource resultiterable serializers sql"
_SUBMODULES += " statcounter storagelevel taskcontext util"
_LACKING = "SQLContext HiveContext StatusTracker Profiler BasicProfiler Row ml mllib streaming pandas"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        if name in _SUBMODULES.split():
            return import_module(f"{__name__}.{name}")
        if name in _LACKING.split():
            raise import_module(f"{__name__}.errors").unsupported(name, "it has only PySpark's RDD API")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
