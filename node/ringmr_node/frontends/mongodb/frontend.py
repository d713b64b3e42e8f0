"""MongoDB's mapReduce command."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct, field

from ringmr.errors import BadInput
from ringmr.model.buckets import PREFIX, OutMode, Selection
from ringmr.model.plan import Plan, Stage
from ringmr_node.connectors.buckets.references import output_for, parts_of
from ringmr_node.frontends.mongodb.calls import Check, Code
from ringmr_node.frontends.scripts.script import Function, Language
from ringmr_node.planner.sizing import Capacity
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

_RUNTIME = "mongo.tasks"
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


def _code(command: Command) -> Code:
    if command.js_mode:
        raise BadInput("`jsMode` is not supported")
    for path in command.sort or ():
        if path.startswith("$") or "" in path.split("."):
            raise BadInput(f"`sort` takes the paths of fields; {path!r:.80} is not supported")
    scope = msgspec.json.encode(command.scope or {})

    def function(role: str, source: str) -> Function:
        return Function(f"the {role} function", command.language, source, "mongodb", scope, role == "map")

    return Code(
        function("map", command.map),
        function("reduce", command.reduce),
        function("finalize", command.finalize) if command.finalize else None,
        msgspec.json.encode(command.query or {}),
        dict(command.sort or {}),
        command.limit or 0,
        command.target()[0],
    )


async def plan_for(
    job: str, bucket: str, command: Command, capacity: Capacity, store: Store, workers: Workers
) -> Plan:
    if {command.collection, command.old_spelling} - {None, bucket}:
        raise BadInput(f"`mapReduce` names another collection than the bucket {bucket!r:.80} in the URL")
    code, (mode, name) = _code(command), command.target()
    await workers.call(Check(code))
    parts = await parts_of(bucket, Selection(), store)
    into = (
        None
        if mode == "inline"
        else await output_for(job, PREFIX + name, mode, False, store, "mongo.reducing")
    )
    slots = capacity.slots(sum(part.size for part in parts))
    steps = [("select", 1), ("take", slots)] if code.limit else [("map", slots)]
    steps += [("reduce", slots)] if into else [("reduce", 1), ("list", 0)]
    stages = [
        Stage(
            action,
            _RUNTIME,
            action.encode(),
            [] if at else capacity.units(parts),
            [at - 1] if at else [],
            slots=outputs,
        )
        for at, (action, outputs) in enumerate(steps)
    ]
    stages += [into.stage(after=len(stages) - 1)] if into else []
    return Plan(job, stages, msgspec.msgpack.encode(code), format="jsonl")
