"""Reducing a Python job's values with those that its output bucket already has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import msgspec

from ringmr.context import job_context
from ringmr.data.encoding.items import item_for, read_head, value_of
from ringmr.errors import BadInput
from ringmr.model.buckets import Item
from ringmr.model.submission import Code
from ringmr.operators.calls.caller import Caller, Untracked, calling
from ringmr.operators.calls.reducing import guarded
from ringmr.operators.calls.results import yields
from ringmr.operators.reducing.ranking import sorted_by
from ringmr.operators.reducing.reduction import Reduction, as_they_are
from ringmr.shipping.code import LoadedCode


@lru_cache(maxsize=1)
def _loaded(code: bytes) -> tuple[LoadedCode, Reduction]:
    loaded = LoadedCode(msgspec.msgpack.decode(code, type=Code))
    with job_context(loaded.params), loaded.active():
        program = loaded.load()
        last = next(action for action in reversed(program.flow().actions) if action is not None)
        if not (isinstance(last, Reduction) and _reduces_again(last)):
            raise BadInput(
                "to reduce with a bucket, a job needs a `reducer` whose results can be reduced again: "
                "a function that returns a value, or one such as sum, count, min or max; and no `finalize`"
            )
        program.prepare()
    return loaded, last


def _reduces_again(reduction: Reduction) -> bool:
    if callable(reduction.reducer):
        return not (yields(reduction.reducer) or reduction.reducer is as_they_are)
    return reduction.built_in is not None and reduction.built_in.finish is None


@contextmanager
def folder(code: bytes) -> Iterator[Callable[[Item, Item], Item]]:
    loaded, reduction = _loaded(code)

    def fold(old: Item, new: Item) -> Item:
        values = [value_of(item.key, item.head, item.body or b"") for item in (old, new)]
        ((_, value),) = guarded(reduction, sorted_by).reduce([new.key], [values])
        return item_for(new.key, value, link=read_head(old.head).link)

    with job_context(loaded.params), loaded.active(), calling(Caller(Untracked(), loaded.retries)):
        yield fold
