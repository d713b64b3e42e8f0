"""A job's pairs on their way into a bucket: cut into slots as items, and joined with what is there."""

import re
from collections.abc import Iterable
from datetime import date
from functools import reduce
from importlib import import_module
from operator import or_
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from ringmr.data.encoding.frames import FRAME_BYTES, Columns
from ringmr.data.encoding.items import check_item, item_for, key_from
from ringmr.errors import BadInput
from ringmr.model.buckets import BATCH_KEYS, Item
from ringmr.model.limits import BATCH_CALL_SECONDS_MAX
from ringmr.model.reports import Failure
from ringmr.operators.exchange.batches import KeyedBatch, PairBatch
from ringmr.operators.failures import describe
from ringmr_node.worker.protocol import WorkerCall
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import JsonText, OutputWriter

DIGEST_MASK = (1 << 63) - 1

# Keys that become text, and the text that they could be mistaken for, as bits of a note's first byte.
_INTEGER, _INTEGER_TEXT, _DATE, _DATE_TEXT = 1, 2, 4, 8
_CLASHES = {
    _INTEGER | _INTEGER_TEXT: "integers and text that spells an integer, like 1 and '1'",
    _DATE | _DATE_TEXT: "dates and text that spells a date, like date(2024, 1, 5) and '2024-01-05'",
}
_spelled = re.compile(r"(0|-?[1-9][0-9]*)|[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9:.+-]+)?").fullmatch


def _kind_of(key: Any) -> int:
    if not isinstance(key, str):
        return _DATE if isinstance(key, date) else _INTEGER
    if not (found := _spelled(key)):
        return 0
    return _INTEGER_TEXT if found[1] else _DATE_TEXT


def clash_in(notes: Iterable[bytes]) -> Failure | None:
    """Whether different keys of a job could become one. Every slot decides alike, so none is written."""
    kinds = reduce(or_, (int.from_bytes(note[:-8]) for note in notes), 0)
    for both, what in _CLASHES.items():
        if kinds & both == both:
            return Failure(
                f"the output keys mix {what}, which would be one key of the bucket; give them one type"
            )
    return None


class BucketWriter(OutputWriter):
    """Its pieces are lists of items, since the node itself reads them, and it loads no pickle.

    The note is the kinds of keys, and a digest that does not depend on how items were divided among tasks.
    """

    takes_pickles = False

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._digest = 0
        self._kinds = 0

    def write(self, batch: KeyedBatch) -> None:
        assert isinstance(batch, PairBatch)
        for columns in batch.lists():
            self.write_pairs(columns)

    def write_pairs(self, columns: Columns, checks_keys: bool = True) -> None:
        if type(columns.values[0]) is JsonText:
            # A new item has no use for an ETag, so that field carries what a fold needs.
            pairs = zip(columns.keys, columns.values, strict=True)
            return self._write_items(check_item(Item(key, b"", *value)) for key, value in pairs)
        self._write_items(map(item_for, map(key_from, columns.keys), columns.values))
        self._kinds = reduce(or_, set(map(_kind_of, columns.keys)), self._kinds)

    def _write_items(self, items: Iterable[Item]) -> None:
        slots = self._task.spec.slots
        held: list[list[Item]] = [[] for _ in range(slots)]
        sizes = [0] * slots
        for item in items:
            placement, body = xxh3_64_intdigest(item.key.encode()), item.body or b""
            self._digest += xxh3_64_intdigest(body, placement)
            held[slot := placement % slots].append(item)
            sizes[slot] += len(body)
            if sizes[slot] > FRAME_BYTES or len(held[slot]) >= BATCH_KEYS:
                self._task.write(slot, msgspec.msgpack.encode(held[slot]), len(held[slot]))
                held[slot], sizes[slot] = [], 0
        for slot, rest in enumerate(held):
            if rest:
                self._task.write(slot, msgspec.msgpack.encode(rest), len(rest))

    def close(self) -> None:
        self._task.note = bytes([self._kinds]) + (self._digest & DIGEST_MASK).to_bytes(8)


class Fold(WorkerCall[list[Item] | Failure], frozen=True):
    """Join stored items with new ones. The module's `folder(code)` gives the function that joins two."""

    seconds = BATCH_CALL_SECONDS_MAX
    doing = "reducing with the stored values"
    module: str
    code: bytes
    pairs: list[tuple[Item, Item]]

    def run(self) -> list[Item] | Failure:
        key, folded = None, []
        try:
            with import_module(self.module).folder(self.code) as fold:
                for old, new in self.pairs:
                    key = new.key
                    folded.append(fold(old, new))
        except (Exception, SystemExit) as error:
            message, traceback = describe(error)
            if key is None and isinstance(error, BadInput):
                return Failure(message)  # A refusal, with no line of the user's to show.
            where = "" if key is None else f" (reducing key {key!r:.200} with its stored value)"
            return Failure(message + where, traceback, record=key)
        return folded
