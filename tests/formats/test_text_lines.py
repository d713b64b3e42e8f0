"""Pairs of strings as lines, whichever way their columns are stored."""

import json

import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import Span
from ringmr.data.formats.export import content_of

TEXTS = st.text("ab%é😀") | st.text('a%b\\\t\n\r"')


def escaped(text):
    return text.replace("\\", "\\\\").replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=3))
@example([("", ""), ("%b", "%"), ("%", "b")])
def test_each_pair_is_one_line(pairs):
    columns = [key for key, _ in pairs], [value for _, value in pairs]
    as_texts = [frames.TEXT_MARK + "".join(f"{text}\0" for text in column).encode() for column in columns]
    for frame in (msgspec.msgpack.encode(as_texts), *([frames.Columns(*columns).encode()] if pairs else [])):
        stored = "pairs", Span("", 1, len(pairs), len(frame)), memoryview(frame)
        assert content_of(*stored, "text").decode() == "".join(
            f"{escaped(k)}\t{escaped(v)}\n" for k, v in pairs
        )
        assert [tuple(json.loads(line)) for line in content_of(*stored, "json").splitlines()] == pairs
