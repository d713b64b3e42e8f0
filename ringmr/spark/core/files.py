"""Finding the files of `sc.addFile`."""

import os
from typing import ClassVar

from ringmr.operators.calls.caller import current
from ringmr.spark.errors import PySparkRuntimeError


class SparkFiles:
    """Has only class methods, which work in the script and in tasks."""

    _root: ClassVar[str | None] = None  # In the script's process.

    @classmethod
    def get(cls, filename: str) -> str:
        """The path of the file that was added with this name."""
        return os.path.abspath(os.path.join(cls.getRootDirectory(), filename))

    @classmethod
    def getRootDirectory(cls) -> str:
        """The folder of the added files. It is a task's working directory."""
        if cls._root is not None:
            return cls._root
        if current().task is None:
            raise PySparkRuntimeError("SparkFiles needs a SparkContext", "SESSION_OR_CONTEXT_NOT_EXISTS")
        return os.getcwd()
