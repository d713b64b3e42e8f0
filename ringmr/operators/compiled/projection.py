"""Decoding only the fields that functions read, where those run in the interpreter."""

import dis
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats.block_reader import Batch, SpanReader
from ringmr.data.formats.lines import chunks_of, count_lines
from ringmr.operators.compiled import json_fields
from ringmr.operators.compiled.bytecode import IGNORED, IS_KNOWN_PYTHON
from ringmr.operators.compiled.steps import for_each_item, mapper_of
from ringmr.operators.flow import narrow
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.narrow import EachCall, EachItem, Sampling

# By these a function can reach its variables without naming them.
_PRYING = {
    "locals",
    "vars",
    "eval",
    "exec",
    "breakpoint",
    "_getframe",
    "currentframe",
    "f_locals",
    "set_trace",
}
_DEFAULTS = {"LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST"}  # Each pushes one value, and pops none.


class _Instruction(NamedTuple):
    name: str
    argument: Any
    is_target: bool


def fields_read(given: Sequence[Any]) -> list[str] | None:
    """All that a scan's steps can see of a record. None if they might see it whole."""
    (read, *steps), _, _ = for_each_item(given)
    if read is not elements_of:
        return _read_by(mapper_of(read), 1)
    fields: list[str] = []
    for step in (each for each in steps if type(each) is not Sampling):
        if type(step) not in (EachCall, EachItem) or step.wrap not in (map, filter, narrow.flat_map):
            break
        if (own := _read_by(step.function if type(step) is EachCall else step.argument, 0)) is None:
            break
        fields += own
        if step.wrap is not filter:
            return list(dict.fromkeys(fields))
    return None


def _instructions(code: CodeType) -> Iterator[_Instruction]:
    """With each move of a variable by itself, and under one name in every version of Python."""
    is_target = False
    for each in dis.get_instructions(code):
        is_target |= each.is_jump_target
        if each.opname in IGNORED:
            continue
        if moves := re.findall("[A-Z]+_FAST(?:_AND_CLEAR)?", each.opname):
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            yield from map(_Instruction, moves, names, (is_target, False))
        else:
            yield _Instruction(
                "BINARY_SUBSCR" if each.argrepr == "[]" else each.opname, each.argval, is_target
            )
        is_target = False


def _read_by(function: Any, place: int) -> list[str] | None:
    """The fields that it reads of the argument in that place."""
    if not (IS_KNOWN_PYTHON and type(function) is FunctionType):
        return None
    code = function.__code__
    if place >= code.co_argcount or code.co_varnames[place] in code.co_cellvars or _PRYING & {*code.co_names}:
        return None
    listing, fields = list(_instructions(code)), []
    for at, each in enumerate(listing):
        if "_FAST" in each.name and each.argument == code.co_varnames[place]:
            if each.name != "LOAD_FAST" or type(name := _field_at(listing, at)) is not str:
                return None
            fields.append(name)
    return list(dict.fromkeys(fields))


def _field_at(listing: list[_Instruction], at: int) -> Any:
    """The constant that is looked up in the value which this instruction loads."""
    match [each[:2] for each in listing[at + 1 : at + 5]]:
        case [("LOAD_CONST", name), ("BINARY_SUBSCR", _), *_]:
            return name
        case [("LOAD_METHOD" | "LOAD_ATTR", "get"), ("LOAD_CONST", name), ("CALL", 1), *_]:
            return name
        case [("LOAD_METHOD" | "LOAD_ATTR", "get"), ("LOAD_CONST", name), default, ("CALL", 2)]:
            return (
                name if default[0] in _DEFAULTS or default in (("BUILD_LIST", 0), ("BUILD_MAP", 0)) else None
            )
        case [("CONTAINS_OP", _), *_] if listing[at - 1].name == "LOAD_CONST" and not listing[at].is_target:
            return listing[at - 1].argument
    return None


class _Projected(list[Any]):
    """Iterating gives a few fields of each record. An index gives the record whole, for an error to show."""

    def __init__(self, values: list[Any], read: Callable[[int, int], Iterator[Batch]], first: int) -> None:
        super().__init__(values)
        self._read = read
        self._first = first

    def __getitem__(self, at: Any) -> Any:
        return next(self._read(self._first + at, self._first + at + 1)).values[0]


def projecting(fields: list[str], encoding: str, ordinary: SpanReader) -> SpanReader:
    def read(span: Span, content: Any, start: int, stop: int) -> Iterator[Batch]:
        whole = partial(ordinary, span, content)
        if encoding == "jsonl":
            batches = _json_batches(tuple(fields), span, content, start, stop)
        elif span.path and span.records:
            from ringmr.operators.compiled.tables import narrowed

            batches = ordinary(*narrowed(encoding, span, content, fields), start, stop)
        else:
            batches = iter(())
        for batch in batches:
            yield batch._replace(values=_Projected(batch.values, whole, batch.position))
            start = batch.position + max(1, len(batch.values))
        if start < min(stop, span.records) or not span.records:
            yield from whole(start, stop)

    return read if encoding in ("jsonl", "csv", "arrow") else ordinary


def _json_batches(fields: tuple[str, ...], span: Span, content: Any, at: int, stop: int) -> Iterator[Batch]:
    """Up to the first that the ordinary reader must look into."""
    for chunk in chunks_of(span, content, at, stop):
        try:
            values = json_fields.dicts_in(chunk, count_lines(chunk), fields)
        except json_fields.ERRORS:
            return
        yield Batch(at, repeat(span.path), values, span.path, span.line + at)
        at += len(values)
