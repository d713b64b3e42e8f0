"""Where a PySpark script begins."""

import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar

from ringmr.client.sync.ring import Ring
from ringmr.errors import BadInput
from ringmr.operators.calls.caller import current
from ringmr.operators.reducing.reduction import Function
from ringmr.spark import accumulators
from ringmr.spark.accumulators import Accumulator, AccumulatorParam
from ringmr.spark.conf import SparkConf
from ringmr.spark.core.application import Application
from ringmr.spark.core.broadcast import Broadcast
from ringmr.spark.core.rdd import RDD
from ringmr.spark.errors import NO_HADOOP, PySparkRuntimeError, java_error, refused, unsupported
from ringmr.spark.plan import splits
from ringmr.spark.plan.collections import NoPartitions, Numbers, Values
from ringmr.spark.plan.files import FileSource, TextSource
from ringmr.spark.plan.nodes import source_node
from ringmr.spark.tasks import elements, reading

T = TypeVar("T")
Names = str | os.PathLike[str]  # Paths, globs or URLs, with commas between them.

_accumulator_ids = count()
_ADDING: dict[type, AccumulatorParam[Any]] = {
    int: accumulators.INT_ACCUMULATOR_PARAM,
    float: accumulators.FLOAT_ACCUMULATOR_PARAM,
    complex: accumulators.COMPLEX_ACCUMULATOR_PARAM,
}


def _only_in_the_script() -> PySparkRuntimeError:
    return PySparkRuntimeError("a task cannot use a SparkContext", "CONTEXT_ONLY_VALID_ON_DRIVER")


class SparkContext(Application):
    """Makes RDDs, and runs their jobs on `ring`, or else on the configured ring, or else on a temporary one.

    The master only sets the default number of partitions, and serializers have no effect.
    """

    _active_spark_context: ClassVar["SparkContext | None"] = None
    _lock = RLock()

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Sequence[str] | None = None,
        environment: Mapping[str, Any] | None = None,
        batchSize: int = 0,
        serializer: object = None,
        conf: SparkConf | None = None,
        *,
        ring: Ring | None = None,
        **of_the_jvm: Any,
    ) -> None:
        if current().task is not None:
            raise _only_in_the_script()
        for name in of_the_jvm:
            raise unsupported(
                f"SparkContext({name}=...)", "there is no JVM, and the dashboard has the profiles"
            )
        settings = SparkConf().setAll(conf.getAll() if conf else ())
        named = {"spark.master": master, "spark.app.name": appName, "spark.home": sparkHome}
        settings.setAll(pair for pair in named.items() if pair[1]).setExecutorEnv(
            pairs=(environment or {}).items()
        )
        self._batch_max = max(0, batchSize)
        with self._lock:
            if active := SparkContext._active_spark_context:
                raise ValueError(f"Cannot run multiple SparkContexts at once; stop {active} first")
            super().__init__(settings, ring)
            SparkContext._active_spark_context = self
        try:
            self._add_files(pyFiles or ())
        except BaseException:
            self.stop()
            raise

    def _add_files(self, modules: Sequence[str]) -> None:
        for path in modules:
            self.addPyFile(path)
        adders: dict[str, Callable[[str], None]] = {
            "spark.submit.pyFiles": self.addPyFile,
            "spark.files": self.addFile,
            "spark.archives": self.addArchive,
        }
        for setting, add in adders.items():
            for path in filter(None, (self._conf.get(setting) or "").split(",")):
                add(path)

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> "SparkContext":
        """The context that is running, or else a new one."""
        with cls._lock:
            return cls._active_spark_context or cls(conf=conf)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def __reduce__(self) -> NoReturn:
        raise _only_in_the_script()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in ("_jvm", "_jsc", "_gateway"):
                raise unsupported(f"SparkContext.{name}", "there is no JVM")
            raise AttributeError(f"'SparkContext' object has no attribute {name!r}")

    def stop(self) -> None:
        """Cancel its jobs, and free what it has cached. Another context can then be made."""
        with self._lock:
            super().stop()
            if SparkContext._active_spark_context is self:
                SparkContext._active_spark_context = None

    def emptyRDD(self) -> RDD[Any]:
        """An RDD with no partitions."""
        return RDD(self, source_node("emptyRDD", NoPartitions()))

    def parallelize(self, c: Iterable[T], numSlices: int | None = None) -> RDD[T]:
        """The values, as they are now, in so many partitions."""
        self._live_driver()
        if (slices := self.defaultParallelism if numSlices is None else int(numSlices)) < 1:
            raise ValueError(f"the number of partitions must be positive, not {numSlices}")
        if isinstance(c, range):  # In Spark that is a step on an empty collection.
            return RDD[T](self, source_node("parallelize", Numbers(c, slices)))._passed_on("range")
        try:
            values = Values(c, slices, self._batch_max)
        except BadInput as error:
            raise pickle.PicklingError(f"Could not serialize object: {error}") from error
        return RDD(self, source_node("parallelize", values), batch=values.batch)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD[int]:
        """The numbers of Python's `range`."""
        return self.parallelize(range(0, start, step) if end is None else range(start, end, step), numSlices)

    def textFile(self, name: Names, minPartitions: int | None = None, use_unicode: bool = True) -> RDD[Any]:
        """The lines of files, which may be compressed. Bytes that are no UTF-8 become U+FFFD."""
        divide = partial(splits.of_lines, minPartitions or self.defaultMinPartitions)
        source = TextSource(name, divide, reading.lines, self._storage_options())
        lines = RDD[Any](self, source_node("textFile", source))
        return lines if use_unicode else lines.map(str.encode)

    def _read(self, method: str, names: Names, divide: Function, reader: reading.Reader) -> RDD[Any]:
        source = FileSource(names, divide, reader, self._storage_options())
        return RDD(self, source_node(method, source, is_fixed=True))

    def wholeTextFiles(
        self, path: Names, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD[Any]:
        """`(URL, text)` for each file."""
        divide = partial(splits.of_whole_texts, minPartitions or self.defaultMinPartitions)
        return self._read("wholeTextFiles", path, divide, partial(reading.whole_text, use_unicode))

    def binaryFiles(self, path: Names, minPartitions: int | None = None) -> RDD[Any]:
        """`(URL, bytes)` for each file."""
        divide = partial(splits.of_whole_binaries, max(minPartitions or 0, self.defaultParallelism))
        return self._read("binaryFiles", path, divide, reading.whole_bytes)

    def binaryRecords(self, path: Names, recordLength: int) -> RDD[bytes]:
        """The files' bytes, so many at a time."""
        if recordLength < 1:
            raise ValueError(f"a record has at least 1 byte, not {recordLength}")
        divide = partial(splits.of_records, recordLength)
        return self._read("binaryRecords", path, divide, partial(reading.records, recordLength))

    def pickleFile(self, name: Names, minPartitions: int | None = None) -> RDD[Any]:
        """The elements that `saveAsPickleFile` wrote."""
        divide = partial(splits.of_lines, minPartitions or self.defaultMinPartitions)
        return self._read("pickleFile", name, divide, reading.pickles)

    def union(self, rdds: Sequence[RDD[T]]) -> RDD[T]:
        """The elements of all, as `RDD.union` gives them."""
        return rdds[0]._union(rdds)

    def broadcast(self, value: T) -> Broadcast[T]:
        """Send a large value to the ring once. Functions read it as the result's `value`."""
        try:
            return Broadcast(self.ring.broadcast(value))
        except BadInput as error:
            raise pickle.PicklingError(f"Could not serialize broadcast: {error}") from error

    def accumulator(self, value: T, accum_param: AccumulatorParam[T] | None = None) -> Accumulator[T]:
        """A variable that tasks add to. Anything but a number needs an `accum_param`."""
        if accum_param is None:
            accum_param = next((param for kind, param in _ADDING.items() if isinstance(value, kind)), None)
        if accum_param is None:
            raise TypeError(f"an accumulator of {type(value).__name__} needs an AccumulatorParam")
        return Accumulator(next(_accumulator_ids), value, accum_param)

    def runJob(
        self,
        rdd: RDD[Any],
        partitionFunc: Function,
        partitions: Iterable[int] | None = None,
        allowLocal: bool = False,
    ) -> list[Any]:
        """All that `partitionFunc(iterator)` gives for these partitions, or for all."""
        every = range(rdd.getNumPartitions())
        chosen = list(every if partitions is None else partitions)
        if missing := [each for each in chosen if each not in every]:
            raise java_error(f"the RDD has {len(every)} partitions, and none is number {missing[0]}")
        results = defaultdict(list)
        for number, each in rdd._by_partition(
            "runJob", partial(elements.only_in, set(chosen), partitionFunc)
        ).collect():
            results[number].append(each)
        return [each for number in chosen for each in results[number]]

    sequenceFile = refused("SparkContext.sequenceFile", NO_HADOOP)
    hadoopFile = refused("SparkContext.hadoopFile", NO_HADOOP)
    hadoopRDD = refused("SparkContext.hadoopRDD", NO_HADOOP)
    newAPIHadoopFile = refused("SparkContext.newAPIHadoopFile", NO_HADOOP)
    newAPIHadoopRDD = refused("SparkContext.newAPIHadoopRDD", NO_HADOOP)
