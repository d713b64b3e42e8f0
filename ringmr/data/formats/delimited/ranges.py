"""CSV where it lies. Tasks `inspect` ranges, one worker `conclude`s from all, and tasks read the `parts`.

What is kept of a file is a few bytes for each cut. Files that are alike share one layout.
"""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from itertools import groupby
from typing import IO, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span
from ringmr.data.filesystems.open_file import OpenFile, Window
from ringmr.data.filesystems.opening import open_file
from ringmr.data.formats.delimited.cutting import spans_of
from ringmr.data.formats.delimited.inference import TypeInference
from ringmr.data.formats.delimited.scanning import Cut, Scan, joined_scans, scan_file, scan_range
from ringmr.data.formats.delimited.spans import Notes
from ringmr.data.formats.in_place import NOT_DAMAGE, format_in, opened_whole
from ringmr.data.formats.opening import has_plain_lines
from ringmr.data.formats.options import ReadOptions
from ringmr.data.formats.parts import Part, Spanned
from ringmr.data.formats.selection import selection_in
from ringmr.errors import BadInput
from ringmr.model.file_inputs import FileRange, FileScan, FileSet, Reading
from ringmr.model.files import FileInfo

RANGE_BYTES = 2 << 20  # Planning deals out ranges of about this size.


class _Finding(Struct, array_like=True, omit_defaults=True):
    scan: Scan | None = None
    is_plain: bool = True  # Or the file is compressed or recoded, and its first range stands for all.
    damage: str = ""  # It is left to the task, which may set the file aside.
    refusal: str = ""


class _RangeNotes(Struct, array_like=True, omit_defaults=True):
    layout: int = 0
    line: int = 1
    cuts: list[Cut] = []
    is_plain: bool = True
    damage: str = ""


def _scan(file: OpenFile, given: FileRange, reading: Reading, is_sure: bool = False) -> Scan:
    def open_at(offset: int) -> AbstractContextManager[IO[bytes]]:
        is_only_head = given.start and not offset  # Reading ahead would be a waste.
        return io.BufferedReader(Window(file, 0, file.size)) if is_only_head else file.stream(offset)

    format, options = format_in(given, reading), cast(ReadOptions, reading.options)
    return scan_range(given.file.path, open_at, format, options, given.start, given.stop, is_sure)


def _scan_whole(file: OpenFile, given: FileRange, reading: Reading) -> _Finding:
    format, options = format_in(given, reading), cast(ReadOptions, reading.options)
    with opened_whole(file, given, reading) as content:
        try:
            return _Finding(scan_file(content.path, content.read, format, options, map), is_plain=False)
        except NOT_DAMAGE:
            raise
        except BadInput as error:
            return _Finding(refusal=str(error))


def inspect(file: OpenFile, given: FileRange, reading: Reading) -> bytes:
    try:
        is_plain = has_plain_lines(file, given.file, reading.options.get("encoding"))
        finding = _Finding() if is_plain or given.start else _scan_whole(file, given, reading)
    except NOT_DAMAGE:
        raise
    except BadInput as error:
        file.check()
        return msgspec.msgpack.encode(_Finding(damage=str(error)))
    if finding.refusal:
        raise BadInput(finding.refusal)
    return msgspec.msgpack.encode(_Finding(_scan(file, given, reading)) if is_plain else finding)


def conclude(files: FileSet, inspected: FileScan, findings: list[bytes]) -> FileSet:
    """The files with their CSV in ranges that tasks can read. Each inspected range has a finding."""
    reading, selection = inspected.reading, selection_in(files.reading)
    inference = TypeInference(cast(ReadOptions, reading.options), {}, selection)
    found: dict[str, _RangeNotes] = {}
    decode = msgspec.msgpack.Decoder(_Finding).decode
    for info, pairs in groupby(zip(inspected.ranges, findings, strict=True), lambda pair: pair[0].file):
        own = [decode(finding) for _, finding in pairs]
        found[info.path] = notes = _RangeNotes(is_plain=own[0].is_plain, damage=own[0].damage)
        if not notes.damage:
            scans = (each.scan for each in own if each.scan)
            scan = joined_scans(info.path, scans, partial(_scan_again, inspected, info))
            inference.add(info.path, scan)
            notes.cuts = scan.cuts
    schema = inference.conclude()
    is_all_csv = len(found) == len(files.ranges)
    if is_all_csv and any(cut.records for notes in found.values() for cut in notes.cuts):
        selection.check()
    ranges = []
    for given in files.ranges:
        if (file_notes := found.get(given.file.path)) is None:
            ranges.append(given)
            continue
        file_notes.layout = 0 if file_notes.damage else inference.layout_of[given.file.path]
        ranges += _ranges(given.file, file_notes)
    reading = replace(files.reading, notes=msgspec.msgpack.encode(inference.layouts()))
    return replace(files, reading=reading, ranges=ranges, schema=schema if is_all_csv else {})


def _scan_again(inspected: FileScan, info: FileInfo, start: int, stop: int) -> Scan:
    with open_file(inspected.reading.root, info, inspected.access) as file:
        return _scan(file, FileRange(info, start, stop), inspected.reading, is_sure=True)


def _ranges(info: FileInfo, notes: _RangeNotes) -> Iterator[FileRange]:
    def ranged(start: int, stop: int, own: _RangeNotes) -> FileRange:
        records = sum(cut.records for cut in own.cuts)
        return FileRange(info, start, stop, False, records, msgspec.msgpack.encode(own))

    if not (notes.is_plain and notes.cuts):
        yield ranged(0, info.size, notes)
        return
    start, stop, first, line = 0, 0, 0, 1
    for end, cut in enumerate(notes.cuts, 1):
        stop += cut.size
        if stop - start >= RANGE_BYTES or end == len(notes.cuts):
            cuts = notes.cuts[first:end]
            yield ranged(start, stop, _RangeNotes(notes.layout, line, cuts))
            start, first, line = stop, end, line + sum(each.lines for each in cuts)


@lru_cache(4)
def layouts_in(encoded: bytes) -> list[Notes]:
    return msgspec.msgpack.decode(encoded, type=list[Notes])


def parts(file: OpenFile, given: FileRange, reading: Reading) -> list[Part]:
    path, own = given.file.path, msgspec.msgpack.decode(given.notes, type=_RangeNotes)
    if own.damage:
        raise BadInput(own.damage)
    notes = layouts_in(reading.notes)[own.layout].for_file(path, selection_in(reading))
    spans = spans_of(path, notes, own.cuts, own.line)
    if not own.is_plain:
        return [Part(given.size, partial(_read_whole, file, given, reading, list(spans)), given.records)]
    found, offset = [], given.start
    for span in spans:
        if span.records or not given.records:  # A header alone still names the columns.
            found.append(
                Part(span.size, partial(_read, file, offset, span), span.records, [(offset, span.size)])
            )
        offset += span.size
    return found


def _read(file: OpenFile, offset: int, span: Span) -> Iterator[Spanned]:
    yield Spanned(span, memoryview(file.read_at(offset, span.size)))


def _read_whole(file: OpenFile, given: FileRange, reading: Reading, spans: list[Span]) -> Iterator[Spanned]:
    with opened_whole(file, given, reading) as content:
        for span in spans:
            yield Spanned(span, memoryview(content.read(span.size)))
