"""Regular expressions that are one class of characters, as most that cut text into words are.

Each kernel gives None unless its result is sure to be Python's.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ringmr.data.columns.column import bounds_of
from ringmr.operators.compiled import search_kernels as searches
from ringmr.operators.compiled import text_kernels as texts
from ringmr.operators.compiled.buffer import Buffer, Test
from ringmr.operators.compiled.tree import Constant
from ringmr.operators.compiled.vectors import Lists, Strings, Vector, taken

_FORM = re.compile(
    r"(?P<edge>\\b)?(?P<one>\\[wWdDsS]|\[\^?(?:[^\[\]\\]|\\.)+\])"
    r"(?P<times>\+|\{(?P<least>[1-9][0-9]{0,3})(?P<comma>,(?P<most>[0-9]{1,4})?)?\})?(?(edge)\\b)"
)
_SEPARATOR = "\x01"


class _Run(NamedTuple):
    """A pattern that matches so many characters of one class."""

    test: Test
    least: int
    most: int | None
    is_word: Test | None  # If the pattern has a word's edge at each end.
    is_other_than_word: Test


@lru_cache(64)
def _run_in(pattern: re.Pattern[Any]) -> _Run | None:
    if not (isinstance(pattern.pattern, str) and (form := _FORM.fullmatch(pattern.pattern))):
        return None
    least = int(form["least"] or 1)
    is_open = form["times"] == "+" or form["comma"] == ","
    test, is_word = (re.compile(each, pattern.flags).fullmatch for each in (form["one"], r"\w"))
    most = None if is_open else int(form["most"] or least)
    return _Run(test, least, most, is_word if form["edge"] else None, lambda x: test(x) and not is_word(x))


def _run_of(pattern: Vector) -> _Run | None:
    is_pattern = isinstance(pattern, Constant) and type(pattern.value) in (str, re.Pattern)
    return _run_in(re.compile(pattern.value)) if is_pattern else None


def find_all(pattern: Vector, given: Vector, *rest: Vector) -> Vector | None:
    if rest or not (run := _run_of(pattern)) or (run.most and not run.is_word):
        return None
    if not (text := texts.strings_of(given)):
        return None
    if not run.is_word:
        return _of_length(searches.parts_of(text, run.test), run)
    if text.buffer.has_any(run.is_other_than_word):  # Otherwise each match is a whole word.
        return None
    words = _of_length(searches.parts_of(text, run.is_word), run)
    if np.array_equal(text.buffer.passing(run.test), text.buffer.passing(run.is_word)):
        return words
    return _only(words, flat := words.flat(), texts.all_are(run.test)(flat))


def _of_length(parts: Lists, run: _Run) -> Lists:
    if run.least == 1 and run.most is None:
        return parts
    lengths = texts.length(flat := parts.flat())
    return _only(parts, flat, (lengths >= run.least) & (lengths <= (run.most or lengths)))


def _only(lists: Lists, flat: Strings, is_kept: Any) -> Lists:
    kept = np.flatnonzero(is_kept)
    return Lists.of(taken(flat, kept), np.diff(np.searchsorted(kept, bounds_of(lists.counts))))


def substituted(pattern: Vector, new: Vector, given: Vector, *rest: Vector) -> Vector | None:
    """By nothing, or by one byte."""
    after, run = texts.needle_of(new), _run_of(pattern)
    if rest or after is None or len(after) > 1 or after in (b"\0", b"\\"):
        return None
    if not run or run.is_word or run.least > 1 or run.most not in (None, 1):
        return None
    if not (text := texts.strings_of(given)):
        return None
    buffer = Buffer(bytes(text.as_column().packed()))
    array = buffer.array[:-1]
    is_matched = buffer.passing(run.test)[:-1] & (array != 0)  # A NUL ends each string.
    if not after:
        return Strings.before_nuls(array[~is_matched].tobytes())
    is_later = array & np.uint8(0xC0) == 0x80 if run.most else np.append(False, is_matched[:-1])
    return Strings.before_nuls(
        np.where(is_matched, np.uint8(after[0]), array)[~(is_matched & is_later)].tobytes()
    )


def split(pattern: Vector, given: Vector, *rest: Vector) -> Vector | None:
    if rest or not _run_of(pattern) or not (text := texts.strings_of(given)):
        return None
    if _SEPARATOR.encode() in text.buffer.data:
        return None
    marked = substituted(pattern, Constant(_SEPARATOR), text)
    return marked and searches.split(marked, Constant(_SEPARATOR))
