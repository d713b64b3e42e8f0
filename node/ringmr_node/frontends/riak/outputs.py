"""Calling a phase's function, and where its results go: to the next phase, to the reply, or to both."""

from collections import defaultdict
from typing import Any

import msgspec

from ringmr.data.documents.extended_json import decoded
from ringmr.data.encoding.frames import FRAME_BYTES, Columns
from ringmr.data.encoding.text import to_json
from ringmr.errors import JobFailed, RingError
from ringmr.model.buckets import check_bucket, check_key
from ringmr_node.connectors.buckets.lookups import Lookup
from ringmr_node.frontends.riak import erlang
from ringmr_node.frontends.riak.calls import RiakJob
from ringmr_node.frontends.riak.objects import MapCalls
from ringmr_node.frontends.scripts.script import Function, Threw, elements
from ringmr_node.frontends.scripts.tasks import running, write_lines
from ringmr_node.frontends.scripts.texts import array, in_batches
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import writer_for

_LOOKUP_KEYS = 1000  # For one slot at a time.


class Cargo(msgspec.Struct, array_like=True):
    texts: list[bytes]  # Each key's keydata, or the results of a kept phase.
    kept: int | None = None  # That phase. Its results travel on through the later stages.


def failure(phase: int, message: object, input: Any = None) -> JobFailed:
    where = "" if input is None else f" on {to_json(input).decode():.200}"
    return JobFailed(
        f"phase {max(0, phase)} failed{where}: {message}", record={"phase": max(0, phase), "input": input}
    )


def mapped(task: Task, code: RiakJob, number: int, calls: MapCalls) -> list[bytes]:
    function = code.phases[number].function
    try:
        if not isinstance(function, Function):
            return elements(erlang.results("map", function, [call[0] for call in calls.for_python()]))
        with running(task, function) as script:
            return script.concatenated(calls)
    except Threw as error:
        raise failure(number, error, [calls.bucket, calls.keys[error.index]]) from None


def reduce(task: Task, code: RiakJob, number: int, values: list[bytes], name: str = "") -> list[bytes]:
    phase = code.phases[number]
    try:
        if not isinstance(phase.function, Function):
            return elements(erlang.results("reduce", name or phase.function, [decoded(array(values))]))
        with running(task, phase.function) as script:
            return elements(script.results([b"[%b,%b]" % (array(values), phase.arg)]))
    except Threw as error:
        raise failure(number, error) from None


class PhaseOutput:
    def __init__(self, task: Task, code: RiakJob, number: int) -> None:
        self._task = task
        self._code = code
        self._number = number
        self._next = code.phases[number + 1] if number + 1 < len(code.phases) else None
        self._keeps = code.phases[number].keep if number >= 0 else not code.phases
        self._writer = writer_for(task)
        self._held: list[bytes] = []
        self._size = 0
        self._turn = task.spec.unit

    def add(self, texts: list[bytes]) -> None:
        self._held += texts
        self._size += sum(map(len, texts)) + 8 * len(texts)
        if self._size > FRAME_BYTES:
            self._flush()

    def keep(self, number: int, texts: list[bytes]) -> None:
        if self._next is None:
            write_lines(self._writer, texts, str(max(0, number)))
        elif self._next.kind == "reduce":
            self._send([number] * len(texts), texts)
        else:
            for some in in_batches(texts, len, FRAME_BYTES):
                self._request(0, "", [], Cargo(some, number))

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _send(self, keys: list[Any], texts: list[bytes]) -> None:
        """To a reduce that is one task, a key is the number of the phase whose input or kept result it is."""
        if texts:
            self._writer.write_pairs(Columns(keys, texts))

    def _request(self, slot: int, bucket: str, keys: list[str], cargo: Cargo) -> None:
        """The next stage's node reads this piece itself, to fetch the keys."""
        lookup = Lookup(bucket, keys, msgspec.msgpack.encode(cargo))
        self._task.write(slot, msgspec.msgpack.encode(lookup), len(cargo.texts))

    def _flush(self) -> None:
        texts, self._held, self._size = self._held, [], 0
        if self._keeps:
            self.keep(self._number, texts)
        if self._next is None or not texts:
            return
        if self._next.kind != "reduce":
            return self._ask_for(texts)
        if self._next.exchange == "gather":
            texts = self._reduced_early(texts) if self._next.early else texts
            return self._send([self._number + 1] * len(texts), texts)
        if self._next.function == "reduce_plist_sum":  # Which also makes pairs of its other forms of input.
            texts = self._reduced_early(texts)
        keys = list(map(erlang.KEYS[str(self._next.function)], decoded(array(texts))))
        if self._next.function == "reduce_set_union":
            distinct = dict(zip(keys, texts, strict=True))
            keys, texts = list(distinct), list(distinct.values())
        self._send(keys, texts)

    def _reduced_early(self, texts: list[bytes]) -> list[bytes]:
        return reduce(self._task, self._code, self._number + 1, texts)

    def _ask_for(self, values: list[bytes]) -> None:
        wanted: dict[str, list[tuple[str, bytes]]] = defaultdict(list)
        for value in decoded(array(values)):
            bucket, key, keydata = self._input_in(value)
            wanted[bucket].append((key, keydata))
        for bucket, inputs in wanted.items():
            for at in range(0, len(inputs), _LOOKUP_KEYS):
                keys, texts = map(list, zip(*inputs[at : at + _LOOKUP_KEYS], strict=True))
                self._request(self._turn % self._task.spec.slots, bucket, keys, Cargo(texts))
                self._turn += at + _LOOKUP_KEYS <= len(inputs)

    def _input_in(self, value: Any) -> tuple[str, str, bytes]:
        try:
            match value:
                case [str(bucket), str(key)]:
                    return check_bucket(bucket), check_key(key), b""
                case [str(bucket), str(key), keydata] | {
                    "not_found": {"bucket": str(bucket), "key": str(key), "keydata": keydata}
                }:
                    return check_bucket(bucket), check_key(key), to_json(keydata)
        except RingError as error:
            raise failure(self._number + 1, error, value) from None
        raise failure(self._number + 1, "its inputs must be [bucket, key] or [bucket, key, keydata]", value)
