"""A Riak job as workers get it. Each phase is a stage, and so are the inputs unless a map scans them."""

from typing import Literal

from msgspec import Struct

from ringmr.model.graph import ExchangeKind
from ringmr_node.frontends.scripts.script import Function, isolation_of
from ringmr_node.worker.protocol import WorkerCall

INPUTS = -1  # In place of a phase's number.
CUT = b"cut"  # In place of one too: the stage that only cuts a sort's input into ranges.


class Phase(Struct, frozen=True):
    kind: Literal["map", "reduce", "link"]
    keep: bool
    function: Function | str  # Or the name of one in Erlang's riak_kv_mapreduce. Empty for a link.
    arg: bytes  # As JSON. For a link, the bucket and the tag.
    early: bool = False  # Whether the stage before reduces its own output first.
    once: bool = False  # Whether the function must get all values in one call.
    exchange: ExchangeKind = "gather"  # How a reduce gets its values. With any other, several tasks share it.


class RiakJob(Struct, frozen=True):
    phases: list[Phase]
    bucket: str | None  # None if the inputs are a list.
    filters: bytes  # As JSON.


class CheckRiakJob(WorkerCall[None], frozen=True):
    code: RiakJob

    def isolation(self) -> str | None:
        functions = [phase.function for phase in self.code.phases]
        return isolation_of(each for each in functions if isinstance(each, Function))

    def run(self) -> None:
        from ringmr_node.frontends.riak.erlang import named
        from ringmr_node.frontends.riak.key_filters import key_filter
        from ringmr_node.frontends.scripts.script import load

        key_filter(self.code.filters)
        for phase in self.code.phases:
            if isinstance(phase.function, Function):
                load(phase.function)
            elif phase.kind != "link":
                named(phase.kind, phase.function)
