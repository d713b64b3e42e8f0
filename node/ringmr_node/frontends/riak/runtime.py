"""One phase's work on one task's input."""

from collections.abc import Iterator
from itertools import chain, repeat

import msgspec

from ringmr.data.documents.extended_json import decoded
from ringmr.data.encoding.frames import FRAME_BYTES
from ringmr.data.encoding.text import to_json
from ringmr_node.connectors.buckets.lookups import Lookup, looked_up
from ringmr_node.frontends.riak.calls import CUT, INPUTS, RiakJob
from ringmr_node.frontends.riak.erlang import instead_of_missing
from ringmr_node.frontends.riak.key_filters import key_filter
from ringmr_node.frontends.riak.objects import NO_KEYDATA, Input, NotText, links_in, map_calls, not_found_text
from ringmr_node.frontends.riak.outputs import Cargo, PhaseOutput, failure, mapped, reduce
from ringmr_node.frontends.scripts.script import CALL_SECONDS, printable
from ringmr_node.frontends.scripts.tasks import stored
from ringmr_node.frontends.scripts.texts import in_batches
from ringmr_node.frontends.scripts.time_limit import Expired, TimeLimit
from ringmr_node.worker.received import pass_on, received_groups, received_in_order, received_pairs
from ringmr_node.worker.task import Task

_REDUCE_BYTES = 16 << 20  # Past so much new input a reduce is called, and sees its output with the next.


def run(task: Task) -> None:
    if task.spec.operators[0].payload == CUT:
        return pass_on(task)
    code, number = msgspec.msgpack.decode(task.job.code, type=RiakJob), int(task.spec.operators[0].payload)
    output = PhaseOutput(task, code, number)
    if number == INPUTS and code.bucket is None:
        for batch in task.batches():
            output.add(list(map(to_json, batch.values)))
    elif number != INPUTS and code.phases[number].kind == "reduce":
        (_reduce if code.phases[number].exchange == "gather" else _reduce_share)(task, code, number, output)
    else:
        for bucket, inputs in _scanned(task, code) if task.spec.reader else _fetched(task, output):
            if number == INPUTS:
                output.add([to_json([bucket, each[0]]) for each in inputs])
            elif code.phases[number].kind == "link":
                output.add(_linked(inputs, *decoded(code.phases[number].arg)))
            else:
                output.add(_mapped(task, code, number, bucket, inputs))
    output.close()


def _scanned(task: Task, code: RiakJob) -> Iterator[tuple[str, list[Input]]]:
    passes, bucket = key_filter(code.filters), code.bucket or ""
    for _, keys, heads, bodies in stored(task):
        inputs: list[Input] = list(zip(keys, heads, bodies, repeat(b"")))
        if passes:
            try:
                with TimeLimit(CALL_SECONDS) as limit:
                    inputs = [each for each in limit.walk(inputs) if passes(each[0])]
            except (TypeError, ValueError, OverflowError, Expired) as error:
                raise failure(
                    INPUTS, f"in a key filter, {printable(error)}", [bucket, keys[limit.position]]
                ) from None
        yield bucket, inputs


def _unloaded(lookup: Lookup, output: PhaseOutput) -> list[bytes]:
    cargo = msgspec.msgpack.decode(lookup.cargo, type=Cargo)
    if cargo.kept is None:
        return cargo.texts
    output.keep(cargo.kept, cargo.texts)
    return []


def _fetched(task: Task, output: PhaseOutput) -> Iterator[tuple[str, list[Input]]]:
    for lookup, items in looked_up(task.spec):
        found = zip(_unloaded(lookup, output), items, strict=False)
        inputs = ((item.key, item.head, item.body, keydata) for keydata, item in found)
        for some in in_batches(inputs, lambda each: len(each[2] or b""), FRAME_BYTES):
            yield lookup.bucket, some


def _linked(inputs: list[Input], bucket: str, tag: str) -> list[bytes]:
    links = (link for _, head, _, _ in inputs if head for link in links_in(head))
    return [to_json(link) for link in links if bucket in ("_", link[0]) and tag in ("_", link[2])]


def _mapped(task: Task, code: RiakJob, number: int, bucket: str, inputs: list[Input]) -> list[bytes]:
    phase = code.phases[number]
    try:
        calls = map_calls(bucket, inputs, phase.arg)
    except NotText as error:
        raise failure(number, "its value is not text", [bucket, error.key]) from None
    results = mapped(task, code, number, calls)
    if len(calls) == len(inputs):
        return results
    for key, _, body, keydata in inputs:
        if body is None:
            keydata = keydata or NO_KEYDATA
            instead = instead_of_missing(phase.arg, keydata) if phase.function == "map_object_value" else None
            results += [not_found_text(bucket, key, keydata)] if instead is None else instead
    return results


def _gathered(task: Task) -> Iterator[tuple[int, list[bytes]]]:
    """All the pairs of one piece have the same key."""
    return ((batch.keys_at(slice(1))[0], batch.values.tolist()) for batch in received_pairs(task))


def _reduce_share(task: Task, code: RiakJob, number: int, output: PhaseOutput) -> None:
    if code.phases[number].function == "reduce_sort":
        for columns in received_in_order(task):
            output.add(columns.values)
        return
    for found in received_groups(task):
        for groups in in_batches(found.groups(), len, FRAME_BYTES):
            if code.phases[number].function == "reduce_set_union":
                output.add([values[-1] for values in groups])
            else:
                output.add(reduce(task, code, number, list(chain.from_iterable(groups))))


def _reduce(task: Task, code: RiakJob, number: int, output: PhaseOutput) -> None:
    phase, values, fresh, reduced = code.phases[number], list[bytes](), 0, 0
    name = "reduce_sum" if phase.function == "reduce_count_inputs" else ""  # It was counted early.
    for source, texts in _gathered(task):
        if source != number:
            output.keep(source, texts)
            continue
        # Waiting for as much again as the last call gave keeps one that does not shrink from being quadratic.
        if fresh > max(_REDUCE_BYTES, reduced) and not phase.once:
            values = reduce(task, code, number, values, name)
            fresh, reduced = 0, sum(map(len, values))
        values += texts
        fresh += sum(map(len, texts)) + 8 * len(texts)
    output.add(reduce(task, code, number, values, name))
