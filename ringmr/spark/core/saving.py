"""Writing an RDD as a folder with a file for each partition."""

import os
from functools import partial

from ringmr.client.folders import Folder
from ringmr.data.filesystems.access import kind_of
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.spark.core.lineage import after, unchanged
from ringmr.spark.core.narrow import Narrow
from ringmr.spark.errors import NO_HADOOP, java_error, refused, unsupported
from ringmr.spark.plan.exact import exchanged, is_one_stage
from ringmr.spark.plan.files import plain_path
from ringmr.spark.tasks import elements, routing

_CODECS = {
    "GzipCodec": "gz",
    "BZip2Codec": "bz2",
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
    "SnappyCodec": "snappy",
    "Lz4Codec": "lz4",
    "ZStandardCodec": "zst",
}
_PICKLED_TOGETHER = 100  # Where PySpark would choose.


class Saving(Narrow):
    def saveAsTextFile(self, path: str | os.PathLike[str], compressionCodecClass: str | None = None) -> None:
        """A new folder of `part-00000` and so on, with `str(element)` as each line, and then `_SUCCESS`."""
        codec = compressionCodecClass and compressionCodecClass.removeprefix("org.apache.hadoop.io.compress.")
        if codec and codec not in _CODECS:
            raise unsupported(f"codec {compressionCodecClass}", f"it has Hadoop's {', '.join(_CODECS)}")
        self.map(elements.as_line)._write("saveAsTextFile", path, _CODECS.get(codec or ""))

    def saveAsPickleFile(self, path: str | os.PathLike[str], batchSize: int = 10) -> None:
        """A new folder that `sc.pickleFile` reads. Spark cannot, since its files are no SequenceFiles."""
        lines = self._by_partition("", partial(elements.as_pickle_lines, batchSize or _PICKLED_TOGETHER))
        lines._write("saveAsPickleFile", path, None)

    def _write(self, name: str, path: str | os.PathLike[str], compression: str | None) -> None:
        path, count = plain_path(path), max(1, self.getNumPartitions())
        if os.path.lexists(path):
            raise java_error(f"FileAlreadyExistsException: the output folder {path} already exists")

        def ending(lines: Pipeline, _: bool) -> Pipeline:
            if not is_one_stage(lines):  # A file is named after its task, and a union has several stages.
                lines = exchanged("", count, (lines, partial(routing.whole, range(count))))
            return lines._read_as("parts")

        options = self.ctx._storage_options() if kind_of(path) == "s3" else None
        folder = Folder(path, "text", compression=compression, storage_options=options)
        self._driver.run(after(self._node(), name, unchanged, None), ending, write=folder)

    saveAsHadoopFile = refused("RDD.saveAsHadoopFile", NO_HADOOP)
    saveAsHadoopDataset = refused("RDD.saveAsHadoopDataset", NO_HADOOP)
    saveAsNewAPIHadoopFile = refused("RDD.saveAsNewAPIHadoopFile", NO_HADOOP)
    saveAsNewAPIHadoopDataset = refused("RDD.saveAsNewAPIHadoopDataset", NO_HADOOP)
    saveAsSequenceFile = refused("RDD.saveAsSequenceFile", NO_HADOOP)
