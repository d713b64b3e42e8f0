"""What became of each call, as bytes that a worker writes and the client reads."""

import io
import struct
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pickle import PicklingError
from typing import Any, NamedTuple

import cloudpickle

from ringmr.shipping.broadcast import KeepingClasses

_HEAD = struct.Struct("<BdQ")  # A frame's kind, its call's seconds, and its size.
_RETURNED, _RAISED, _CLASS = range(3)


class RemoteTraceback(Exception):
    """The `__cause__` of a call's exception. Its text is the traceback in the worker."""


class Outcome(NamedTuple):
    seconds: float
    value: Any
    error: BaseException | None


def _class_at(number: int) -> type:
    raise AssertionError("it is only a name, for which the unpickler has a function of its own")


def _made_without_init(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error


class _WithoutInit(NamedTuple):
    """For an exception whose `__init__` does not take its own `args`, as pickle assumes."""

    kind: type[BaseException]
    arguments: tuple[Any, ...]
    attributes: dict[str, Any] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _made_without_init, (self.kind, self.arguments), self.attributes


def _copied(value: object) -> Any:
    return KeepingClasses(io.BytesIO(cloudpickle.dumps(value))).load()


def _can_be_copied(value: object) -> bool:
    with suppress(Exception):
        _copied(value)
        return True
    return False


def _sendable(error: BaseException) -> object:
    """What arrives as an exception of the same type, with as much of it as can be pickled."""
    with suppress(Exception):
        if type(copy := _copied(error)) is type(error) and str(copy) == str(error):
            return error
    with suppress(Exception):
        arguments = tuple(each if _can_be_copied(each) else repr(each) for each in error.args)
        attributes = {name: value for name, value in vars(error).items() if _can_be_copied(value)}
        if _can_be_copied(rebuilt := _WithoutInit(type(error), arguments, attributes or None)):
            return rebuilt
    return PicklingError(f"the call raised a {type(error).__qualname__}, which cannot be pickled")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A class of the user's takes far longer to pickle than an instance, so each has one frame of its own."""

    def __init__(self, file: io.BytesIO, numbers: dict[type, int], frames: list[bytes]) -> None:
        super().__init__(file, 5)
        self._numbers, self._frames = numbers, frames

    def reducer_override(self, value: object) -> object:
        if not isinstance(value, type):
            return super().reducer_override(value)
        if value not in self._numbers:
            self._frames.append(_frame(_CLASS, 0, cloudpickle.dumps(value)))
            self._numbers[value] = len(self._numbers)
        return _class_at, (self._numbers[value],)


def _frame(kind: int, seconds: float, data: bytes | memoryview) -> bytes:
    return _HEAD.pack(kind, seconds, len(data)) + data


class OutcomeWriter:
    """Each method gives the next bytes of one stream."""

    def __init__(self) -> None:
        self._numbers: dict[type, int] = {}
        self._frames: list[bytes] = []

    def _framed(self, kind: int, seconds: float, value: object) -> bytes:
        _Pickler(file := io.BytesIO(), self._numbers, self._frames).dump(value)
        frames, self._frames = self._frames, []
        return b"".join([*frames, _frame(kind, seconds, file.getbuffer())])

    def returned(self, value: object, seconds: float) -> bytes:
        try:
            return self._framed(_RETURNED, seconds, value)
        except Exception as error:
            error.add_note("The call returned a value that cannot be pickled.")
            return self.raised(error, seconds)

    def raised(self, error: BaseException, seconds: float) -> bytes:
        below_ours = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(traceback.format_exception(type(error), error, below_ours))
        return self._framed(_RAISED, seconds, (_sendable(error), text))


def outcomes_in(data: bytes) -> Iterator[Outcome]:
    """A journal may end amid a frame, which is left out."""
    view, start, classes = memoryview(data), 0, list[memoryview]()

    @cache
    def class_at(number: int) -> Any:
        return KeepingClasses(io.BytesIO(classes[number])).load()

    class Unpickler(KeepingClasses):
        def find_class(self, module: str, name: str) -> Any:
            is_ours = (module, name) == (__name__, _class_at.__name__)
            return class_at if is_ours else super().find_class(module, name)

    while start + _HEAD.size <= len(view):
        kind, seconds, size = _HEAD.unpack_from(view, start)
        start += _HEAD.size + size
        if start > len(view):
            return
        if kind == _CLASS:
            classes.append(view[start - size : start])
            continue
        try:
            value = Unpickler(io.BytesIO(view[start - size : start])).load()
        except Exception as error:
            error.add_note("The call has ended, but this process cannot unpickle what it gave.")
            yield Outcome(seconds, None, error)
            continue
        if kind == _RAISED:
            raised, text = value
            raised.__cause__ = RemoteTraceback(f"\n{text.rstrip()}")
            yield Outcome(seconds, None, raised)
        else:
            yield Outcome(seconds, value, None)
