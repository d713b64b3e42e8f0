"""Turning stored blocks back into pairs, and into the lines that a user downloads."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Literal

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import Bytes, Span, unpack
from ringmr.data.encoding.bulk import in_bulk
from ringmr.data.encoding.text import ESCAPED, json_lines, text_lines, value_lines
from ringmr.data.formats.batches import Batch
from ringmr.data.formats.block_reader import Reader, read_span, strictly
from ringmr.data.formats.lines import with_line_feeds, without_mark
from ringmr.errors import BadInput

# json: JSON Lines. text: pairs with a tab between, and files as they were put.
Style = Literal["json", "text"]


def keyed(batch: Batch) -> Iterable[Any]:
    """With None for `frames.NO_KEY`. No other key is a list, and `==` fails on NumPy's."""
    if isinstance(batch.keys, list) and list in map(type, batch.keys):
        return [None if type(key) is list else key for key in batch.keys]
    return batch.keys


def pairs_of(block: Bytes, reader: Reader | None = None) -> Iterator[tuple[Any, Any]]:
    """The keys and values that a mapper would be given. Whole files need one `reader` for all blocks."""
    batches = strictly((reader or Reader()).read(block))
    return in_bulk(chain.from_iterable(zip(keyed(batch), batch.values, strict=False) for batch in batches))


def all_pairs(blocks: Iterable[Bytes]) -> Iterator[tuple[Any, Any]]:
    reader = Reader()
    return chain.from_iterable(pairs_of(block, reader) for block in blocks)


def contents_of(block: Bytes, style: Style) -> Iterator[tuple[Span, Bytes]]:
    encoding, spans = unpack(block)
    return ((span, content_of(encoding, span, content, style)) for span, content in spans)


def lines_of(keys: list[Any], values: list[Any], style: Style) -> bytes:
    render = json_lines if style == "json" else text_lines
    if list not in (kinds := set(map(type, keys))):
        return render(keys, values)
    if kinds == {list}:
        return value_lines(values, style == "json")
    return b"".join(
        value_lines([value], style == "json") if type(key) is list else render([key], [value])
        for key, value in zip(keys, values, strict=True)
    )


def _lines_from_texts(frame: memoryview) -> bytes | None:
    """For strings that need no escape. The values become a format, so none of them becomes an object."""
    texts = frames.stored_texts(frame)
    if not texts or any(byte in text for text in texts for byte in ESCAPED.encode()):
        return None
    keys, values = texts
    lines = values[:-1].replace(b"%", b"%%").replace(b"\0", b"\n%b\t")
    return (b"%b\t" + lines + b"\n") % tuple(keys.split(b"\0")[:-1]) if keys else None


def content_of(encoding: str, span: Span, content: memoryview, style: Style) -> Bytes:
    if encoding == "pairs":
        if style == "text" and (lines := _lines_from_texts(content)):
            return lines
        keys, values = frames.decode(content)
        return lines_of(keys, values, style)
    if style == "text" and encoding != "arrow":
        return content
    if encoding == "jsonl":
        return with_line_feeds(span, without_mark(span, content))
    if encoding == "file":
        raise BadInput("whole files cannot be written as JSON")
    return b"".join(value_lines(batch.values, True) for batch in read_span(encoding, span, content))


class Concatenation:
    """Joins files end to end, adding the line end that one lacks, and with no byte order mark between."""

    def __init__(self) -> None:
        self._open_line = False
        self._has_begun = False

    def join(self, contents: Iterable[tuple[Span, Bytes]]) -> bytes:
        parts: list[Bytes] = []
        for span, content in contents:
            if content:
                content = without_mark(span, content) if self._has_begun else content
                self._has_begun = True
                parts += [b"\n", content] if self._open_line and span.line == 1 else [content]
                self._open_line = content[-1:] not in (b"\n", b"")
        return b"".join(parts)
