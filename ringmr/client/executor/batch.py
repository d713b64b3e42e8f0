"""A batch of calls, as a worker runs it."""

import io
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, NamedTuple

from ringmr.client.executor.outcomes import OutcomeWriter
from ringmr.context import params
from ringmr.shipping import bundle
from ringmr.shipping.broadcast import Broadcast
from ringmr.shipping.journal import journal
from ringmr.shipping.payloads import unpickled

PARAMETER = "ringmr_batch"  # The calls are a parameter, so that batches with the same code have one pickle.
_OUTCOME_BYTES_MAX = 8 << 20  # A batch whose outcomes pass this begins no further call.
_RECORD_BYTES = 4 << 20


class Stored(NamedTuple):
    """A large part of a call, which is uploaded apart from it."""

    kind: Literal["immutable", "array", "pickle"]
    digest: str
    content: Broadcast[Any]


class Batch(NamedTuple):
    name: str  # Of its journal.
    seconds: float  # After so long it begins no further call.
    calls: list[bytes]  # Pickles of a function with its arguments and keywords.
    keys: list[int]  # The persistent id by which they name each shared value.


class _CallUnpickler(pickle.Unpickler):
    """Each call gets its own copy of whatever it could change."""

    def __init__(self, data: bytes, shared: dict[int, Any], loaded: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._shared, self._loaded = shared, loaded

    def persistent_load(self, key: int) -> Any:
        if not isinstance(found := self._shared[key], Stored):
            return found
        if found.kind == "immutable":
            return found.content.value
        if key not in self._loaded:
            self._loaded[key] = (
                unpickled(found.digest)
                if found.kind == "array"
                else _CallUnpickler(found.content.value, self._shared, self._loaded).load()
            )
        return self._loaded[key]


@dataclass(frozen=True, slots=True)
class RunBatch:
    """The mapper of a job with one record. It gives the calls' outcomes, as pieces of one stream of bytes."""

    shared: list[Any]  # The functions and classes that the calls name, and their Stored parts.

    def __call__(self, *_: object) -> Iterator[tuple[int, bytes]]:
        data = b"".join(self._outcomes(Batch(*params[PARAMETER])))
        for start in range(0, len(data), _RECORD_BYTES):
            yield start, data[start : start + _RECORD_BYTES]

    def _outcomes(self, batch: Batch) -> list[bytes]:
        shared, writer = dict(zip(batch.keys, self.shared, strict=True)), OutcomeWriter()
        if len(batch.calls) == 1:
            return [_outcome(batch.calls[0], shared, writer)]
        assert bundle.parent_folder
        outcomes, size, deadline = [], 0, monotonic() + batch.seconds
        with journal(bundle.parent_folder, batch.name, deadline) as add:
            for call in batch.calls:
                outcomes.append(outcome := _outcome(call, shared, writer))
                if (size := size + len(outcome)) > _OUTCOME_BYTES_MAX:
                    break
                add(outcome)
                if monotonic() > deadline:
                    break
        return outcomes


def _outcome(call: bytes, shared: dict[int, Any], writer: OutcomeWriter) -> bytes:
    began = monotonic()
    try:
        function, arguments, keywords = _CallUnpickler(call, shared, {}).load()
        value = function(*arguments, **keywords)
    except BaseException as error:
        return writer.raised(error, monotonic() - began)
    return writer.returned(value, monotonic() - began)
