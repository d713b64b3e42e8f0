"""The stages: map, or with a limit select and take; reduce; and for an inline result, list."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import msgspec

from ringmr.data.documents.extended_json import Unsupported, canonical, has_other_spellings, typed
from ringmr.data.encoding import frames
from ringmr.data.encoding.frames import Columns
from ringmr.errors import JobFailed
from ringmr.operators.exchange.sorting import sorted_values
from ringmr_node.frontends.mongodb.calls import MongoJob
from ringmr_node.frontends.mongodb.matching import matcher, rank
from ringmr_node.frontends.mongodb.ordering import encode
from ringmr_node.frontends.mongodb.reducing import documents, finalized, reduced, result_text
from ringmr_node.frontends.scripts.script import CALL_SECONDS, Threw
from ringmr_node.frontends.scripts.tasks import running, stored, write_lines
from ringmr_node.frontends.scripts.texts import array, document, in_batches
from ringmr_node.frontends.scripts.time_limit import Expired, TimeLimit
from ringmr_node.worker.received import received_groups, received_in_order
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter, writer_for

_HELD_BYTES = 16 << 20  # Of rows or documents, before they are reduced or cut down, and sent on.
_ROW_BYTES = 64

_Chosen = tuple[list[str], list[bytes], list[bytes]]  # Keys, documents and, to be sorted, ranks.


def run(task: Task) -> None:
    action = {b"map": _map, b"select": _select, b"take": _take, b"reduce": _reduce, b"list": _list}
    code, writer = msgspec.msgpack.decode(task.job.code, type=MongoJob), writer_for(task)
    action[task.spec.operators[0].payload](task, code, writer)
    writer.close()


def _chosen(task: Task, code: MongoJob) -> Iterator[_Chosen]:
    matches = matcher(code.query)
    for _, keys, heads, bodies in stored(task):
        texts = list(map(document, keys, heads, bodies))
        values = typed(array(texts)) if matches or code.sort else [None] * len(keys)
        if matches:
            try:
                with TimeLimit(CALL_SECONDS) as limit:
                    fits = list(map(matches, limit.walk(values)))
            except (Expired, Unsupported) as error:
                raise _failed("the query", keys[limit.position], error) from None
            keys, texts = list(compress(keys, fits)), list(compress(texts, fits))
            values = list(compress(values, fits))
        pairs = zip(values, keys, strict=True) if code.sort or code.limit else ()
        yield keys, texts, [_place(value, key, code) for value, key in pairs]


def _place(value: Any, key: str, code: MongoJob) -> bytes:
    try:
        return rank(value, code.sort) + key.encode()
    except Unsupported as error:
        raise _failed("the sort", key, error) from None


def _failed(what: str, key: str, error: BaseException) -> JobFailed:
    return JobFailed(f"{what} failed on the document {key!r:.200}: {error}", record=key)


def _map(task: Task, code: MongoJob, writer: OutputWriter) -> None:
    _emit(task, code, writer, _chosen(task, code))


def _emit(task: Task, code: MongoJob, writer: OutputWriter, batches: Iterable[_Chosen]) -> None:
    """With ranks, each value carries its own, and only the last reduce can put them in order."""
    groups: dict[bytes, list[Any]] = defaultdict(list)
    size = 0
    with running(task, code.map) as script:
        for keys, texts, ranks in batches:
            try:
                for sources, emitted, values, errors in script.emitted(texts):
                    if errors:
                        raise Threw(errors[min(errors)], min(errors))
                    held = zip(map(ranks.__getitem__, sources), values, strict=True) if ranks else values
                    for key, value in zip(emitted, held, strict=True):
                        groups[key].append(value)
                    size += sum(map(len, emitted)) + sum(map(len, values)) + _ROW_BYTES * len(values)
                    if size > _HELD_BYTES:
                        _shuffle(task, code, writer, groups)
                        size = 0
            except Threw as error:
                raise _failed(code.map.name, keys[error.index], error) from None
    _shuffle(task, code, writer, groups)


def _is_ranked(code: MongoJob) -> bool:
    return bool(code.sort) and not code.limit


def _unite_equal_keys(groups: dict[bytes, list[Any]]) -> None:
    for key in list(groups) if has_other_spellings(array(groups)) else ():
        try:
            usual = canonical(key)
        except Unsupported as error:
            raise JobFailed(f"in an emitted key, {error}", record=key.decode()) from None
        if usual != key:
            groups.setdefault(usual, []).extend(groups.pop(key))


def _shuffle(task: Task, code: MongoJob, writer: OutputWriter, groups: dict[bytes, list[Any]]) -> None:
    _unite_equal_keys(groups)
    if not _is_ranked(code) and (repeated := [key for key, values in groups.items() if len(values) > 1]):
        with running(task, code.reduce) as script:
            results = reduced(script, repeated, map(groups.__getitem__, repeated))
        groups.update(zip(repeated, ([result] for result in results), strict=True))
    keys = [name for key, values in groups.items() for name in [key.decode()] * len(values)]
    columns = Columns(keys, list(chain.from_iterable(groups.values())))
    groups.clear()
    if columns:
        writer.write_pairs(columns)


def _select(task: Task, code: MongoJob, writer: OutputWriter) -> None:
    rows = chain.from_iterable(zip(*chosen, strict=True) for chosen in _chosen(task, code))
    for some in in_batches(rows, lambda row: len(row[1]) + 2 * _ROW_BYTES, _HELD_BYTES):
        first = sorted(some, key=itemgetter(2))[: code.limit]
        writer.write_pairs(Columns([row[2] for row in first], [row[:2] for row in first]))


def _take(task: Task, code: MongoJob, writer: OutputWriter) -> None:
    def batches() -> Iterator[_Chosen]:
        left = code.limit
        for columns in received_in_order(task):
            for some in in_batches(columns.values[:left], lambda row: len(row[1]), frames.FRAME_BYTES):
                yield [key for key, _ in some], [text for _, text in some], []
            if (left := left - len(columns)) <= 0:
                return

    _emit(task, code, writer, batches())


def _reduce(task: Task, code: MongoJob, writer: OutputWriter) -> None:
    for found in received_groups(task):
        keys, groups = [name.encode() for name in found.key_list()], found.groups()
        ordered = (map(itemgetter(1), sorted_values(each, itemgetter(0), task.scratch)) for each in groups)
        with running(task, code.reduce) as script:
            values = finished = reduced(script, keys, ordered if _is_ranked(code) else groups)
        if code.finalize:
            with running(task, code.finalize) as script:
                finished = finalized(script, keys, values)
        if code.out == "inline":
            ranks = list(map(encode, typed(array(keys))))
            writer.write_pairs(Columns(ranks, list(map(result_text, keys, finished))))
        else:
            writer.write_pairs(documents(keys, finished, values if code.out == "reduce" else None))


def _list(task: Task, code: MongoJob, writer: OutputWriter) -> None:
    for columns in received_in_order(task):
        write_lines(writer, columns.values)
