"""On a node: what its workers have lately parsed and compiled, so that a repeated query calls none."""

from typing import Generic, TypeVar

import msgspec
import xxhash

from ringmr.model.sql import Query
from ringmr_node.frontends.sql.calls import Compile, Parse
from ringmr_node.frontends.sql.model import Compiled, Statement
from ringmr_node.worker.protocol import Workers

_KEPT = 128  # Of each kind.
_BYTES_MAX = 64 << 10  # What is larger is not kept.

T = TypeVar("T")


class _Answers(Generic[T]):
    def __init__(self) -> None:
        self._answers: dict[bytes, T] = {}  # The one that was used last is last.

    def get(self, key: bytes) -> T | None:
        if (answer := self._answers.pop(key, None)) is not None:
            self._answers[key] = answer
        return answer

    def put(self, key: bytes, answer: T) -> None:
        if len(msgspec.msgpack.encode(answer)) <= _BYTES_MAX:
            self._answers[key] = answer
        if len(self._answers) > _KEPT:
            del self._answers[next(iter(self._answers))]


class RecentCalls:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._statements = _Answers[Statement]()
        self._graphs = _Answers[Compiled]()

    async def parsed(self, query: Query) -> Statement:
        key = xxhash.xxh3_128_digest(ascii((query.query, query.params)).encode())  # 1 is not 1.0 or True.
        if (statement := self._statements.get(key)) is None:
            statement = await self._workers.call(Parse(Query(query.query, query.params)))
            self._statements.put(key, statement)
        return statement

    async def compiled(self, call: Compile) -> Compiled:
        """The call has each table's blocks or the versions of its files, so no change goes unnoticed."""
        key = xxhash.xxh3_128_digest(msgspec.msgpack.encode(call))
        if (compiled := self._graphs.get(key)) is None:
            compiled = await self._workers.call(call)
            if not compiled.may_vary:
                self._graphs.put(key, compiled)
        return compiled
