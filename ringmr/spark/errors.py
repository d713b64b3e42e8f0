"""The exceptions that a PySpark script catches."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

from ringmr.errors import RingError


class PySparkException(Exception):
    """The base of the errors that have a condition, which is Spark's name for their kind."""

    def __init__(
        self,
        message: str = "",
        errorClass: str | None = None,
        messageParameters: dict[str, str] | None = None,
    ) -> None:
        super().__init__(f"[{errorClass}] {message}" if errorClass else message)
        self._condition = errorClass
        self._parameters = messageParameters

    def getCondition(self) -> str | None:
        return self._condition

    getErrorClass = getCondition

    def getMessage(self) -> str:
        return str(self)

    def getMessageParameters(self) -> dict[str, str] | None:
        return self._parameters


class PySparkRuntimeError(PySparkException, RuntimeError):
    """Something was used where it cannot be, such as a SparkContext in a task."""


class PySparkValueError(PySparkException, ValueError):
    """An argument has the wrong value."""


class PySparkTypeError(PySparkException, TypeError):
    """An argument has the wrong type."""


class PySparkNotImplementedError(PySparkException, NotImplementedError):
    """PySpark has this, and ringmr does not."""


class PythonException(PySparkException):
    """A task's Python code raised. With RDDs that is a Py4JJavaError, which is also one of these here."""


class Py4JJavaError(PythonException):
    """A job failed, or Spark's JVM would have refused the call. Its `__cause__` is ringmr's own error."""

    def __str__(self) -> str:
        return str(self.args[0])

    @property
    def java_exception(self) -> str:
        return str(self)

    errmsg = java_exception


def java_error(message: str) -> Py4JJavaError:
    """A script that has imported py4j's class of that name catches this too."""
    theirs = getattr(sys.modules.get("py4j.protocol"), "Py4JJavaError", None)
    return (_also(theirs) if theirs else Py4JJavaError)(message)


@cache
def _also(theirs: type) -> type[Py4JJavaError]:
    def begin(self: Py4JJavaError, message: str) -> None:
        self.args, self._condition, self._parameters = (message,), None, None

    return type("Py4JJavaError", (Py4JJavaError, theirs), {"__init__": begin, "__module__": __name__})


@contextmanager
def as_java_errors() -> Iterator[None]:
    try:
        yield
    except RingError as error:
        raise java_error(str(error)) from error


def unsupported(name: str, advice: str) -> PySparkNotImplementedError:
    return PySparkNotImplementedError(f"ringmr.spark has no {name}: {advice}", "NOT_IMPLEMENTED")


def refused(name: str, advice: str) -> Callable[..., NoReturn]:
    """A method that only says so."""

    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise unsupported(name, advice)

    refuse.__doc__ = f"Not supported: {advice}."
    return refuse


NO_HADOOP = "it needs Hadoop's Java classes; use text or pickle files, or ringmr's own formats"
NO_DATAFRAMES = "DataFrames are not part of it; use `ring.sql`, where `ring` is the context's `ring`"
