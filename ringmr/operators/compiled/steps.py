"""The steps that are fused in a stage, as one tree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ringmr.operators.compiled import rewrites
from ringmr.operators.compiled.builder import Then
from ringmr.operators.compiled.calls import Translator
from ringmr.operators.compiled.join_table import ABSENT, JoinTable
from ringmr.operators.compiled.plain import are_plain
from ringmr.operators.compiled.rewrites import Reads
from ringmr.operators.compiled.tree import (
    KEY,
    RECORD,
    Block,
    Constant,
    Count,
    Display,
    NotCompiled,
    Value,
    statements_in,
)
from ringmr.operators.exchange.joining import BroadcastIndex, looked_up
from ringmr.operators.flow import narrow
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.narrow import EachCall, EachItem, SortKey, Stream, WholeTask

_TOP_MAX = 256  # Each chunk of records passes on so many.
_NEVER = "this kind of step always runs in the interpreter"


@dataclass(frozen=True, slots=True)
class Compiled:
    block: Block
    actions: Sequence[Any]  # What it stands for: the scan's, and then each step's.
    reads: Reads
    is_counted: bool  # Whether the stage ends by counting what the block emits.
    top: int  # Or by keeping so many of its values, those with the largest keys.
    mixes_keys: bool  # Whether one record's pairs may come in another order, if their keys differ.


class LookUp(NamedTuple):
    """A join with a broadcast side, as a step."""

    lookup: BroadcastIndex
    side: int
    optional: tuple[int, ...]

    def __call__(self, stream: Stream) -> Stream:
        stream.items = looked_up(stream.items, *self)
        return stream


def _nothing(_: Any) -> None:
    return None


def _itself(item: Any) -> Any:
    return item


def for_each_item(actions: Sequence[Any]) -> tuple[Sequence[Any], bool, int]:
    """With a closing `count` or `top` as what it does for each item; and `is_counted` and `top`."""
    last = actions[-2].function if len(actions) > 2 and type(actions[-2]) is WholeTask else None
    if last is narrow.counted:
        return [*actions[:-2], EachItem(map, _nothing)], True, 0
    if isinstance(last, partial) and last.func is narrow.largest and 0 < last.args[0] <= _TOP_MAX:
        return [*actions[:-2], EachItem(narrow.key_by, last.args[1] or _itself)], False, last.args[0]
    return actions, False, 0


def compile_stage(given: Sequence[Any], is_hashed: bool = False) -> Compiled:
    """Raises NotCompiled unless all can be, since any other code might change what they read.

    With `is_hashed`, the stage's pairs go into a shuffle by hash.
    """
    (actions, is_counted, top), translator = for_each_item(given), Translator()

    def onward(at: int, item: Any) -> None:
        if at == len(actions):
            translator.emit(item)
        else:
            _step(translator, actions[at], translator.data(item), partial(onward, at + 1))

    try:
        _scan(translator, actions[0], partial(onward, 1))
    except (NotCompiled, MemoryError):
        raise
    except Exception as error:  # Code that is too deep, or bytecode of a shape that was not foreseen.
        raise NotCompiled(f"the compiler cannot follow it ({type(error).__name__})") from error
    block = translator.block
    if top and any(isinstance(each, Count) for each in statements_in(block)):
        raise NotCompiled("it counts on the way to `top`")  # Whose key is called again for what is kept.
    rewrites.emit_without_collecting(block)
    rewrites.decode_only_fields(block)
    mixes_keys = is_hashed and not top and rewrites.ignore_order_of_sets(block)
    return Compiled(block, actions, rewrites.reads_of(block, RECORD), is_counted, top, mixes_keys)


def mapper_of(read: Any) -> Any:
    return read.args[0] if isinstance(read, partial) else None


def _scan(translator: Translator, read: Any, then: Then) -> None:
    def returned(result: Any) -> None:
        if not (isinstance(result, Constant) and result.value is None):
            translator.iterate(translator.pairs(result), then)

    if read is elements_of:
        then(RECORD)
    elif (mapper := mapper_of(read)) is None:
        then(Display(tuple, (KEY, RECORD)))
    else:
        translator.call(mapper, [KEY, RECORD], returned)


def _step(translator: Translator, action: Any, item: Value, then: Then) -> None:
    def pair(key: Any, value: Any) -> None:
        then(translator.display(tuple, [key, value]))

    def halves() -> Sequence[Value]:
        return translator.unpack(translator.pairs(item), 2)

    if type(action) is LookUp:
        key, value = halves()
        return _look_up(translator, action, key, value, partial(pair, key))
    if type(action) not in (EachCall, EachItem, SortKey):
        raise NotCompiled(_NEVER)
    given: Any = action.function if isinstance(action, EachCall) else action.argument
    call: Callable[[Sequence[Any], Then], None] = partial(translator.call, given)

    if action.wrap is map:
        call([item], then)
    elif action.wrap is filter:
        call([item], lambda found: translator.branch(found, lambda is_kept: then(item) if is_kept else None))
    elif action.wrap is narrow.flat_map:
        call([item], lambda found: translator.iterate(found, then))
    elif action.wrap is narrow.key_by:
        call([item], lambda key: pair(key, item))
    elif action.wrap is narrow.key_by_descending:
        key_of = (lambda _, then: then(halves()[0])) if given is narrow.key_of else call
        key_of([item], lambda key: pair(translator.apply("descending", key), item))
    elif action.wrap in (narrow.map_values, narrow.finalize):
        key, value = halves()
        call([key, value] if action.wrap is narrow.finalize else [value], partial(pair, key))
    elif action.wrap is narrow.flat_map_values:
        key, value = halves()
        call([value], lambda found: translator.iterate(found, partial(pair, key)))
    elif action.wrap is narrow.field:
        then(halves()[given])
    elif action.wrap is narrow.with_key:
        pair(Constant(given), item)
    elif action.wrap is narrow.with_value:
        pair(item, Constant(given))
    else:
        raise NotCompiled(_NEVER)


def _look_up(translator: Translator, join: LookUp, key: Value, value: Value, then: Then) -> None:
    def match(other: Any) -> None:
        then(translator.display(tuple, [value, other] if join.side else [other, value]))

    def matched(is_found: bool) -> None:
        if is_found:
            match(translator.apply("value in row", table, row))

    if not are_plain(list(join.lookup.values())):  # Nor is the list for a key with several.
        raise NotCompiled("its broadcast side has a key twice, or is not plain data")
    table = Constant(JoinTable(join.lookup))
    row = translator.apply("row of key", table, translator.apply("plain key", key))
    if 1 - join.side in join.optional:
        translator.branch(translator.apply("!=", row, Constant(ABSENT)), matched)
    else:
        matched(True)
