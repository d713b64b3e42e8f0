"""Riak's MapReduce jobs."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Packer, checksum
from ringmr.errors import BadInput, NotFound
from ringmr.model.graph import TASK_BYTES_MIN, Exchange, ExchangeKind, Graph, Sink, Source, Transform
from ringmr.model.manifest import Block, Manifest
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.sources import JobInput
from ringmr_node.connectors.buckets.lookups import LOOKUP
from ringmr_node.connectors.inputs import JOB_PREFIX
from ringmr_node.frontends.riak.calls import CUT, INPUTS, CheckRiakJob, Phase, RiakJob
from ringmr_node.frontends.scripts.script import Dialect, Function
from ringmr_node.node import Node
from ringmr_node.store.store import Store
from ringmr_node.web.decoding import from_json

_RUNTIME = "ringmr_node.frontends.riak.runtime"
_PHASES_MAX = 100
_MODULE = "riak_kv_mapreduce"
# Reducing parts of their input first cannot change what these give.
_EARLY = {
    *("Riak.reduceSum", "Riak.reduceMin", "Riak.reduceMax", "Riak.filterNotFound"),
    *("reduce_sum", "reduce_count_inputs", "reduce_set_union", "reduce_plist_sum"),
}
# These treat values apart that differ in a key, which `erlang.KEYS` gives.
_EXCHANGES: dict[Function | str, ExchangeKind] = {
    "reduce_set_union": "hash",
    "reduce_plist_sum": "hash",
    "reduce_sort": "range",
}


class _Call(Struct, frozen=True, forbid_unknown_fields=True):
    language: Literal["javascript", "python", "erlang"] = "javascript"
    source: str | None = None
    name: str | None = None
    bucket: str | None = None  # With `key`: where the source is stored.
    key: str | None = None
    module: str | None = None
    function: str | None = None
    arg: Raw = msgspec.field(default_factory=Raw)
    keep: bool | None = None


class _Link(Struct, frozen=True, forbid_unknown_fields=True):
    bucket: str = "_"
    tag: str = "_"
    keep: bool | None = None


class _Phase(Struct, frozen=True, forbid_unknown_fields=True):
    map: _Call | None = None
    reduce: _Call | None = None
    link: _Link | None = None


class _Filtered(Struct, frozen=True, forbid_unknown_fields=True):
    bucket: str
    key_filters: list[Raw] = []


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    inputs: str | list[Raw] | _Filtered
    query: Annotated[list[_Phase], Meta(max_length=_PHASES_MAX)]
    timeout: Annotated[int, Meta(gt=0, le=1 << 53)] | None = None

    def kept(self) -> list[int]:
        """With no phases, the inputs count as one."""
        flags = [
            next((part.keep for part in (each.map, each.reduce, each.link) if part), None)
            for each in self.query
        ]
        return (
            [at for at, keep in enumerate(flags) if keep or (keep is None and at == len(flags) - 1)]
            if flags
            else [0]
        )


async def _function(call: _Call, number: int, store: Store) -> Function | str:
    match call.language, call.source or call.name, call.bucket, call.key, call.module, call.function:
        case "erlang", None, None, None, str(module), str(name) if module == _MODULE:
            return name
        case "erlang", *_:
            raise BadInput(
                f"phase {number}: of Erlang, only the `module` {_MODULE} is supported, by `function`"
            )
        case _, str(source), None, None, None, None if not (call.source and call.name):
            pass
        case _, None, str(bucket), str(key), None, None:
            if (body := (await store.buckets.get(bucket, key)).body) is None:
                raise BadInput(f"phase {number}: there is no function at the key {key!r:.80} of {bucket!r}")
            source = body.decode(errors="replace")
        case _:
            raise BadInput(f"phase {number} needs exactly one of `source`, `name`, and `bucket` with `key`")
    return Function(
        f"the function of phase {number}",
        "python" if call.language == "python" else "javascript",
        source,
        Dialect(__package__),
    )


async def _phase(given: _Phase, number: int, keep: bool, store: Store) -> Phase:
    if [given.map, given.reduce, given.link].count(None) != 2:
        raise BadInput(f"phase {number} must have exactly one of `map`, `reduce` and `link`")
    if given.link:
        return Phase("link", keep, "", msgspec.json.encode([given.link.bucket, given.link.tag]))
    call = given.map or given.reduce
    assert call
    function, arg = await _function(call, number, store), bytes(call.arg) or b"null"
    if given.map:
        return Phase("map", keep, function, arg)
    options: dict[str, Any] = from_json(arg, dict, "`arg`") if arg.startswith(b"{") else {}
    early = (call.name or call.function) in _EARLY or options.get("do_prereduce") is True
    early |= call.name == "Riak.reduceLimit" and arg.isdigit() and arg != b"0"
    once = options.get("reduce_phase_only_1") is True or call.name == "Riak.reduceSlice"
    return Phase("reduce", keep, function, arg, early, once)


def _listed(job: str, inputs: list[Raw]) -> JobInput:
    # A line end in JSON is only ever white space.
    lines = b"".join([bytes(each).translate(None, b"\r\n") + b"\n" for each in inputs])
    if not all(bytes(each).startswith(b"[") for each in inputs):
        raise BadInput("each of the `inputs` is [bucket, key] or [bucket, key, keydata]")
    packer = Packer("jsonl")
    blocks = [*packer.add(lines, len(inputs), "inputs"), *packer.flush()] if inputs else []
    inline = [Block(job, 0, checksum(data), len(data), records, data) for data, records, *_ in blocks]
    return JobInput("the inputs", Manifest("jsonl", inline))


async def _scanned(bucket: str, node: Node) -> tuple[str, JobInput]:
    try:
        return await node.inputs.resolve_bucket(bucket)
    except NotFound:
        if bucket.startswith(JOB_PREFIX):
            raise
        return bucket, JobInput(bucket)  # In Riak every bucket exists.


def _distributed(phases: list[Phase]) -> list[Phase]:
    """Shares out the first reduce, if it may be. What comes to it from a bucket has no order to keep."""
    for number, phase in enumerate(phases):
        if phase.kind == "reduce" and phase.function in _EXCHANGES:
            shared = replace(phase, exchange=_EXCHANGES[phase.function])
            return [*phases[:number], shared, *phases[number + 1 :]]
        if phase.kind == "reduce" or phase.keep:  # Kept results travel on with the values, in order.
            break
    return phases


def _graph(code: RiakJob) -> Graph:
    graph, phases = Graph(runtime=_RUNTIME, code=msgspec.msgpack.encode(code)), code.phases
    first = 0 if code.bucket and phases and phases[0].kind != "reduce" else INPUTS
    last = graph.add(Source((0,)))
    for number in range(first, len(phases)):
        kind = "inputs" if number == INPUTS else phases[number].kind
        fetches = LOOKUP if number != first and kind != "reduce" else ""
        exchange = None
        if number != first:
            exchange = "fixed" if fetches else phases[number].exchange
            last = graph.add(Exchange((last,), exchange, CUT if exchange == "range" else b""))
        last = graph.add(
            Transform((last,), b"%d" % number, kind, runs_empty=exchange == "gather", fetches=fetches)
        )
    graph.add(Sink((last,), "jsonl"))
    return graph


async def job_for(job: str, request: Request, node: Node) -> JobSpec:
    kept = request.kept()
    phases = [await _phase(given, at, at in kept, node.store) for at, given in enumerate(request.query)]
    inputs = _Filtered(request.inputs) if isinstance(request.inputs, str) else request.inputs
    if isinstance(inputs, list):
        code, given = RiakJob(phases, None, b"[]"), _listed(job, inputs)
    else:
        bucket, given = await _scanned(inputs.bucket, node)
        phases = _distributed(phases) if given.size > TASK_BYTES_MIN else phases
        code = RiakJob(phases, bucket, msgspec.json.encode(inputs.key_filters))
    await node.workers.call(CheckRiakJob(code))
    return JobSpec(job, [given], _graph(code), JobOptions(timeout=request.timeout and request.timeout / 1000))
