"""MongoDB's mapReduce command."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct, field

from ringmr.errors import BadInput
from ringmr.model.buckets import PREFIX, OutMode
from ringmr.model.graph import Exchange, ExchangeKind, Graph, Sink, Source, Transform
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.sinks import ResultTarget, Target
from ringmr_node.connectors.targets import target_for
from ringmr_node.frontends.mongodb.calls import CheckMongoJob, MongoJob
from ringmr_node.frontends.mongodb.extended import DIALECT
from ringmr_node.frontends.scripts.script import Function, Language
from ringmr_node.node import Node

_RUNTIME = "ringmr_node.frontends.mongodb.runtime"
_FOLD = "ringmr_node.frontends.mongodb.reducing"
_Count = Annotated[int, Meta(ge=0, le=1 << 53)]


class Out(Struct, frozen=True, forbid_unknown_fields=True):
    inline: bool | Literal[1] | None = None
    replace: str | None = None
    merge: str | None = None
    reduce: str | None = None


class Command(Struct, frozen=True, forbid_unknown_fields=True):
    map: str
    reduce: str
    finalize: str | None = None
    out: str | Out = Out(inline=1)
    query: dict[str, Raw] | None = None
    sort: dict[str, Literal[1, -1]] | None = None
    limit: _Count | None = None
    scope: dict[str, Raw] | None = None
    language: Language = "javascript"
    collection: str | None = field(default=None, name="mapReduce")
    old_spelling: str | None = field(default=None, name="mapreduce")
    milliseconds: _Count = field(default=0, name="maxTimeMS")
    js_mode: bool = field(default=False, name="jsMode")
    verbose: bool = False

    def target(self) -> tuple[OutMode | Literal["inline"], str]:
        out = Out(replace=self.out) if isinstance(self.out, str) else self.out
        match [(mode, name) for mode, name in msgspec.structs.asdict(out).items() if name is not None]:
            case [("inline", 1)]:
                return "inline", ""
            case [("replace" | "merge" | "reduce" as mode, name)]:
                return mode, name
        raise BadInput("`out` is a name, or has exactly one of inline: 1, replace, merge and reduce")


def _code(command: Command) -> MongoJob:
    if command.js_mode:
        raise BadInput("`jsMode` is not supported")
    for path in command.sort or ():
        if path.startswith("$") or "" in path.split("."):
            raise BadInput(f"`sort` takes the paths of fields; {path!r:.80} is not supported")
    scope = msgspec.json.encode(command.scope or {})

    def function(role: str, source: str) -> Function:
        return Function(f"the {role} function", command.language, source, DIALECT, scope, role == "map")

    return MongoJob(
        function("map", command.map),
        function("reduce", command.reduce),
        function("finalize", command.finalize) if command.finalize else None,
        msgspec.json.encode(command.query or {}),
        dict(command.sort or {}),
        command.limit or 0,
        command.target()[0],
    )


def _graph(code: MongoJob) -> Graph:
    graph = Graph(runtime=_RUNTIME, code=msgspec.msgpack.encode(code))
    last = graph.add(Source((0,)))

    def then(action: str, exchange: ExchangeKind | None = None) -> int:
        parent = graph.add(Exchange((last,), exchange)) if exchange else last
        return graph.add(Transform((parent,), action.encode(), action))

    if code.limit:
        last = then("select")
        last = then("take", "gather")
    else:
        last = then("map")
    last = then("reduce", "hash")
    if code.out == "inline":
        last = then("list", "gather")
    graph.add(Sink((last,), "jsonl"))
    return graph


async def job_for(job: str, bucket: str, command: Command, node: Node) -> JobSpec:
    if {command.collection, command.old_spelling} - {None, bucket}:
        raise BadInput(f"`mapReduce` names another collection than the bucket {bucket!r:.80} in the URL")
    code, (mode, name) = _code(command), command.target()
    await node.workers.call(CheckMongoJob(code))
    target: Target = ResultTarget()
    if mode != "inline":
        target = await target_for(
            job, PREFIX + name, node.store, mode=mode, fold=_FOLD, inputs=[PREFIX + bucket]
        )
    _, given = await node.inputs.resolve_bucket(bucket)
    return JobSpec(job, [given], _graph(code), JobOptions(target, command.milliseconds / 1000 or None))
