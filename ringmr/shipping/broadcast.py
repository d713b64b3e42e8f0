"""A large value that is uploaded once, for any number of jobs."""

import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from cloudpickle import cloudpickle

from ringmr.errors import BadInput
from ringmr.model.attachments import Attachment
from ringmr.shipping.isolation import replaced
from ringmr.shipping.payloads import unpickled

T = TypeVar("T")

_known: WeakValueDictionary[str, "Broadcast[Any]"] = WeakValueDictionary()
_loading = threading.RLock()  # A job's threads share one copy.


class KeepingClasses(pickle.Unpickler):
    """A class that this process has stays as it is. cloudpickle would reset it to the pickle's copy."""

    def load(self) -> Any:
        self._jobs_own: set[type] = set()
        with _loading:
            self._look_up = cloudpickle._lookup_class_or_track
            with replaced(cloudpickle, "_lookup_class_or_track", self._noting):
                return super().load()

    def _noting(self, id: str | None, copy: type) -> type:
        found: type = self._look_up(id, copy)
        if found is not copy:
            self._jobs_own.add(found)
        return found

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if found is cloudpickle._class_setstate:
            return lambda kind, state: kind if kind in self._jobs_own else found(kind, state)
        return found


@dataclass(slots=True)
class Upload:
    """What the client knows of a broadcast, and a job that uses it must bring along."""

    attachment: Attachment
    imports: list[str]
    installed: set[str]
    inner: list["Broadcast[Any]"]  # Those that the value refers to.
    on_release: Callable[[], Any]


class Broadcast(Generic[T]):
    """From `ring.broadcast(value)`. A function that refers to it carries only its name."""

    _value: T

    def __init__(self, id: str, digest: str) -> None:
        self._id = id
        self._digest = digest
        self._upload: Upload | None = None
        self._is_released = False
        _known[id] = self

    @classmethod
    def of(cls, id: str, value: T, upload: Upload) -> "Broadcast[T]":
        made = cls(id, upload.attachment.digest)
        made._value, made._upload = value, upload
        return made

    def __repr__(self) -> str:
        size = f", {self._upload.attachment.size:,} bytes" if self._upload else ""
        return f"<ringmr Broadcast {self._id}{', released' if self._is_released else size}>"

    def __ringmr_fingerprint__(self) -> T:
        """Its pickle varies between runs, and only names the modules that the value's code is in."""
        return self.value

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._id, self._digest)

    @property
    def value(self) -> T:
        """The object itself on the client. In a job, each worker loads it when it is first read."""
        try:
            return self._value
        except AttributeError:
            self._check_kept()
        with _loading:
            if "_value" not in vars(self):
                self._value = unpickled(self._digest, KeepingClasses)
        return self._value

    @property
    def upload(self) -> Upload:
        self._check_kept()
        if self._upload is None:
            raise BadInput(f"broadcast {self._id} can be sent or released only by the client that made it")
        return self._upload

    def _check_kept(self) -> None:
        if self._is_released:
            raise BadInput(f"broadcast {self._id} was released; make another with `ring.broadcast`")

    def release(self) -> Any:
        """Free its space once the jobs that use it have ended. The asyncio client's may be awaited."""
        if not self._is_released:
            self._on_release = self.upload.on_release
            self._is_released, self._upload = True, None
            del self._value
        return self._on_release()


def _named(id: str, digest: str) -> Broadcast[Any]:
    return _known.get(id) or Broadcast(id, digest)
