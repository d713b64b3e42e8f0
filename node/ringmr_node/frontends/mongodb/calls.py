"""A mapReduce command as workers get it."""

from typing import Literal

from msgspec import Struct

from ringmr_node.frontends.scripts.script import Function, isolation_of, load
from ringmr_node.worker.protocol import WorkerCall


class MongoJob(Struct, frozen=True):
    map: Function
    reduce: Function
    finalize: Function | None
    query: bytes  # As JSON.
    sort: dict[str, int]
    limit: int
    out: Literal["inline", "replace", "merge", "reduce"]

    @property
    def functions(self) -> list[Function]:
        return list(filter(None, (self.map, self.reduce, self.finalize)))


class CheckMongoJob(WorkerCall[None], frozen=True):
    code: MongoJob

    def isolation(self) -> str | None:
        return isolation_of(self.code.functions)

    def run(self) -> None:
        from ringmr_node.frontends.mongodb.matching import matcher, steps_of

        matcher(self.code.query)
        for path in self.code.sort:
            steps_of(path)
        for function in self.code.functions:
            load(function)
