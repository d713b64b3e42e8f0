"""Text and JSON Lines: cut at line ends, and read a few thousand lines at a time.

A line ends at LF, CRLF or a lone CR. Spans keep their bytes, and the notes of a span say if it has lines
that end at a lone CR, so that reading any other costs nothing extra.
"""

import codecs
import json
import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any, TypeVar

import msgspec

from ringmr.data.encoding.blocks import BLOCK_BYTES, Bytes, Span, SpanPacker, count_byte
from ringmr.data.formats.batches import BATCH_BYTES, Batch, bad_record, not_utf8
from ringmr.data.formats.opening import Content, on_disk
from ringmr.errors import BadInput, JobFailed, TooLarge

LINE_BYTES_MAX = 64 << 20  # A longer line or record is refused.
FROM_DOCUMENT = b"document"  # The notes of JSON Lines that were made from one JSON document.
DAMAGED = b"damaged"  # Those of text that stands for a damaged file, and says what is wrong with it.
HAS_LONE_CR = b"cr"
LONE_CR = re.compile(rb"\r(?!\n)")
# A lone CR with more after it. Inside a JSON value, a CR is white space.
CR_BETWEEN_LINES = re.compile(rb"\r(?=[^\n])")
CR_BETWEEN_VALUES = re.compile(rb"[^\s\[{,:][ \t]*+\r(?=[ \t\r]*+[^\s\]},:])")
_BLANK = object()

T = TypeVar("T")


def too_long(path: str, line: int) -> TooLarge:
    return TooLarge(f"{path}, line {line}: exceeds {LINE_BYTES_MAX >> 20} MiB")


def cut_lines(content: Content, packer: SpanPacker[T], expected: int, is_json: bool = False) -> Iterator[T]:
    line, held = 1, b""
    between = CR_BETWEEN_VALUES if is_json else CR_BETWEEN_LINES
    # Asking for no more than the file has spares each small file a large buffer.
    while data := held + content.read(
        min(packer.room, max(expected - content.size, content.size, BATCH_BYTES))
    ):
        rest, held = _rest_of_line(content, data[-1:], between)
        lines, notes = data.count(b"\n") + (0 if data.endswith(b"\n") else 1), b""
        if (b"\r" in data or b"\r" in rest) and ends_a_line_at_cr(whole := data + rest, between):
            lines, notes = len(whole.splitlines()), HAS_LONE_CR
        if len(rest) >= LINE_BYTES_MAX:
            raise too_long(content.path, line + lines - 1)
        yield from packer.add(data, lines, content.path, line, notes, rest)
        line += lines


def cut_jsonl(content: Content, packer: SpanPacker[T], expected: int) -> Iterator[T]:
    return cut_lines(content, packer, expected, is_json=True)


def ends_a_line_at_cr(text: bytes, between: re.Pattern[bytes]) -> bool:
    # The first search is much the quicker, and settles it for a file of CRLFs.
    return bool(LONE_CR.search(text)) and (text.endswith(b"\r") or bool(between.search(text)))


def _rest_of_line(content: Content, last: bytes, between: re.Pattern[bytes]) -> tuple[bytes, bytes]:
    """What follows the byte `last` up to the end of its line, and what was read beyond that."""
    text = bytearray(last)
    while (
        not text.endswith(b"\n") and len(text) <= LINE_BYTES_MAX and (more := content.readline(BATCH_BYTES))
    ):
        start = max(0, len(text) - 2)
        text += more
        if text.find(b"\r", start) >= 0 and (end := between.search(text, start)):
            return bytes(text[1 : end.end()]), bytes(text[end.end() :])
    return bytes(text[1:]), b""


def with_line_feeds(span: Span, content: Bytes) -> Bytes:
    """The span's lines, with LF in place of each lone CR that ends one."""
    if span.notes != HAS_LONE_CR:
        return content
    return bytes(content).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def without_mark(span: Span, content: Bytes) -> Bytes:
    """Without the byte order mark that a file may begin with."""
    return content[3:] if span.line == 1 and bytes(content[:3]) == codecs.BOM_UTF8 else content


def cut_json(content: Content, packer: SpanPacker[T], expected: int) -> Iterator[T]:
    """An array's elements, or any other one value, become lines. Many programs name JSON Lines `.json`."""
    with on_disk(content) as file:
        if not content.size:
            return
        records = _document(content.path, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if records is None:
            file.seek(0)
            yield from cut_jsonl(Content(content.path, file, ""), packer, content.size)
            return
        first = size = 0
        for end, record in enumerate(records, 1):
            if len(record) > LINE_BYTES_MAX:
                raise too_long(content.path, end)
            size += len(record)
            if size >= BLOCK_BYTES // 4 or end == len(records):
                # Valid JSON has no NUL, and its line ends are all between tokens.
                lines = b"\0".join([*records[first:end], b""]).translate(_NUL_TO_LINE_END, b"\r\n")
                yield from packer.add(lines, end - first, content.path, first + 1, FROM_DOCUMENT)
                first, size = end, 0
        if not records:
            yield from packer.add(b"", 0, content.path, 1, FROM_DOCUMENT)


_NUL_TO_LINE_END = bytes.maketrans(b"\0", b"\n")


def _document(path: str, data: mmap.mmap) -> list[Any] | None:
    """The text of each record, or None for JSON Lines."""
    text = memoryview(data)[3 if data[:3] == codecs.BOM_UTF8 else 0 :]
    try:
        if re.match(rb"\s*\[", text):
            return msgspec.json.decode(text, type=list[msgspec.Raw])
        return [msgspec.json.decode(text, type=msgspec.Raw)]
    except (msgspec.DecodeError, RecursionError) as error:
        for ends_line in (b"\n", b"\r"):
            with suppress(ValueError, RecursionError):
                if first := re.match(rb"\s*+[^%b]*+(?=\s++\S)" % ends_line, text):
                    json.loads(first[0])
                    return None
        with suppress(ValueError, RecursionError):  # Python's own encoder writes NaN and Infinity.
            if re.search(rb"NaN|Infinity", text):
                value = json.loads(bytes(text))
                return [json.dumps(each).encode() for each in (value if type(value) is list else [value])]
        at = re.search(r"\(byte (\d+)\)", str(error))
        ends = re.compile(rb"\r\n?|\n").finditer(text, 0, int(at[1]) if at else len(text))
        raise BadInput(f"{path}, line {1 + sum(1 for _ in ends)}: {error}") from None


def chunks_of(span: Span, content: Bytes, start: int, stop: int, size: int = BATCH_BYTES) -> Iterator[bytes]:
    """Lines `start` to `stop`, in chunks. Lines are counted only in a span that is not wanted whole."""
    content = with_line_feeds(span, without_mark(span, content))
    at, index, reach = 0, 0, size
    while at < len(content) and index < stop:
        chunk = bytes(content[at : at + reach])
        if at + reach < len(content):
            chunk = chunk[: chunk.rfind(b"\n") + 1]
        if not chunk:
            reach *= 4
            continue
        at, reach = at + len(chunk), size
        if index >= start and stop >= span.records:
            yield chunk
            continue
        count = count_lines(chunk)
        low, high = max(start - index, 0), min(stop - index, count)
        if high - low == count:
            yield chunk
        elif low < high:
            lines = chunk.split(b"\n")
            yield b"\n".join(lines[low:high]) + (b"\n" if high < len(lines) else b"")
        index += count


def count_lines(chunk: bytes) -> int:
    ends = count_byte(chunk, ord("\n"))
    return ends if chunk.endswith(b"\n") else ends + 1


def _one_by_one(span: Span, index: int, chunk: bytes, parse: Callable[[str], Any]) -> Iterator[Batch]:
    for at, line in enumerate(chunk.replace(b"\r\n", b"\n").split(b"\n")[: count_lines(chunk)], index):
        try:
            value = parse(line.decode())
        except UnicodeDecodeError as error:
            yield bad_record(at, span.path, span.line + at, not_utf8(error), line)
        except (ValueError, RecursionError) as error:
            problem = f"the line is not valid JSON: {getattr(error, 'msg', error)}"
            if line.strip() in (b"[", b"{", b"[{"):
                problem += "; if the file is one JSON document, give --format json"
            yield bad_record(at, span.path, span.line + at, problem, line)
        else:
            if value is not _BLANK:
                yield Batch(at, (span.path,), [value], span.path, span.line + at)


def read_text(span: Span, content: memoryview, start: int, stop: int) -> Iterator[Batch]:
    if span.notes == DAMAGED:
        yield Batch(0, (), [], span.path, bad=JobFailed(bytes(content).decode(), file=span.path))
        return
    index = start
    for chunk in chunks_of(span, content, start, stop):
        try:
            text = chunk.decode()
        except UnicodeDecodeError:
            yield from _one_by_one(span, index, chunk, str)
            index += count_lines(chunk)
            continue
        lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
        if not lines[-1]:
            lines.pop()
        first, index = index, index + len(lines)
        yield Batch(first, repeat(span.path), lines, span.path, span.line + first)


_decode_json_lines = msgspec.json.Decoder().decode_lines


def _parse_json(text: str) -> Any:
    return json.loads(text) if text.strip() else _BLANK


def read_jsonl(span: Span, content: memoryview, start: int, stop: int) -> Iterator[Batch]:
    index = start
    for chunk in chunks_of(span, content, start, stop):
        count = count_lines(chunk)
        try:
            values = _decode_json_lines(chunk)
        except (ValueError, msgspec.DecodeError, RecursionError):
            values = []
        if len(values) == count:
            yield Batch(index, repeat(span.path), values, span.path, span.line + index)
        else:  # Blank lines, an error to locate, or the NaN and Infinity that Python's own encoder writes.
            yield from _one_by_one(span, index, chunk, _parse_json)
        index += count
