"""The runtime of the last stage of a job that writes a folder, where the schema of all its rows is known.

It gathers small runs of rows into files, rewrites the drafts that have another schema, and leaves all other
files as they are. Its output is the list of the files to publish.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from posixpath import dirname
from typing import NamedTuple

import msgspec

from ringmr.data.encoding.blocks import checksum, unpack
from ringmr.data.folders.chunks import TABLE_FORMATS, Chunk
from ringmr.data.folders.part_files import chunks_in
from ringmr.data.formats.rows import check_width
from ringmr.data.formats.writing import NO_COLUMNS
from ringmr.errors import JobFailed
from ringmr.model.folders import EMPTY_STEM, Staged
from ringmr.model.schema import Schema, merged
from ringmr_node.connectors.folders.staging import WRITTEN, Note, OpenPart, Output, Written
from ringmr_node.worker.protocol import Extent
from ringmr_node.worker.task import Task


class _Span(NamedTuple):
    stem: str
    is_file: bool
    extent: Extent


def run(task: Task) -> None:
    output, notes = Output(task.spec), [msgspec.msgpack.decode(note, type=Note) for note in task.spec.notes]
    target, is_table = output.target, output.target.format in TABLE_FORMATS
    # The types of a table with no rows may be a library's guess.
    typed = [note for note in notes if note.records] or notes
    check_width(schema := reduce(merged, (note.schema for note in typed), target.schema))
    partitioned = reduce(merged, (note.partitioned for note in notes), Schema())
    has_records = any(note.records for note in notes)
    if (missing := set(target.partition_by) - set(partitioned)) and (has_records or schema != target.schema):
        columns = f"; theirs are {[*partitioned, *schema]!s:.300}" if schema else ""
        raise JobFailed(f"the rows have no column {min(missing)!r} to partition by{columns}")
    if is_table and has_records and target.partition_by and not schema:
        raise JobFailed(
            "the rows have only the columns that they are partitioned by, which leaves none to write"
        )
    with output.guarded():
        fallback = NO_COLUMNS if is_table else {}
        files = [file for spans in _by_band(task) for file in _files(output, spans, schema or fallback)]
        if not (has_records or task.spec.unit or target.is_hadoop):
            files.append(OpenPart(output, EMPTY_STEM, (schema | partitioned) or fallback).finish().file)
    if files:
        task.write(0, msgspec.msgpack.encode(files), len(files))


def _by_band(task: Task) -> list[list[_Span]]:
    """Only where each span lies, since a slot need not fit in memory."""
    bands: dict[tuple[str, int], list[_Span]] = defaultdict(list)
    for piece in (piece for pieces in task.spec.shuffles for piece in pieces):
        offset = piece.offset
        for span, content in unpack(piece.read())[1]:
            inline = None if piece.inline is None else bytes(content)
            extent = Extent(piece.path, offset, span.size, checksum(content), span.records, inline)
            bands[dirname(span.path), span.line].append(_Span(span.path, span.notes == WRITTEN, extent))
            offset += span.size
    return list(bands.values())


def _files(output: Output, spans: list[_Span], schema: Schema) -> Iterator[Staged]:
    part = None
    for stem, is_file, extent in spans:
        if part and (is_file or part.is_full):
            yield part.finish().file
            part = None
        if is_file:
            yield _fitted(output, stem, msgspec.msgpack.decode(extent.read(), type=Written), schema)
        else:
            part = part or OpenPart(output, stem, schema)
            part.write(Chunk.decode(extent.read(), output.target.format))
    if part:
        yield part.finish().file


def _fitted(output: Output, stem: str, written: Written, schema: Schema) -> Staged:
    if written.draft_schema is None:
        return written.file
    # As bytes, because the order of the fields counts.
    if msgspec.msgpack.encode(written.draft_schema) == msgspec.msgpack.encode(schema):
        return output.folder.approved(written.file)
    part = OpenPart(output, stem, schema)
    with output.folder.open_draft(written.file) as draft:
        for chunk in chunks_in(draft, output.target.format, output.target.compression, written.draft_schema):
            part.write(chunk)
    return part.finish().file
