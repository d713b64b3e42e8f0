"""Cutting files and pairs into blocks at record boundaries. Line formats keep their bytes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from typing import Any, Protocol

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import Packed, Packer
from ringmr.data.encoding.collectors import Collector
from ringmr.data.encoding.keys import canonical_keys
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.formats.json_rows import JSON_ROWS, MemberSearch, decode_notes, encoding_of, notes_for
from ringmr.data.formats.opening import opened, rereadable
from ringmr.data.formats.options import ReadOptions, checked, format_of, named_types
from ringmr.data.formats.partitions import Partitions
from ringmr.data.formats.parts import Spanned, Unpacked
from ringmr.data.formats.registry import FORMATS, function_of, has_rows
from ringmr.data.formats.selection import Selection
from ringmr.data.formats.snapshots.snapshot import for_listing
from ringmr.extras import require
from ringmr.model.dataset_files import Present
from ringmr.model.manifest import StoredFile
from ringmr.model.schema import Schema, merged

SPAN_BYTES = 128 << 10  # Of pairs: what a reader decodes at a time.


class Cut(Protocol):
    """Blocks, and once they have all been taken, what they were made of."""

    format: str
    size: int  # A guess at the blocks' bytes, known beforehand, or else 0.
    files: list[StoredFile]
    schema: Schema

    def __iter__(self) -> Iterator[Packed]: ...


class FileCut:
    def __init__(
        self, sources: list[SourceFile], options: ReadOptions, present: Present | None = None
    ) -> None:
        """`present` is the dataset that is appended to, whose columns keep their types."""
        table = sources[0].table if sources else b""
        options = for_listing(options, table) if sources else options
        self._options = checked(options, [source.path for source in sources])
        self._sources = sources
        self._present = present or Present("")
        self.format = "+".join(sorted(set(map(self._format_of, sources)))) or "text"
        self.size = sum(source.size for source in sources)
        self.files: list[StoredFile] = []
        self.schema: Schema = {}
        paths = [] if table else [each.path for each in sources if has_rows(self._format_of(each))]
        partitions = Partitions(paths, self._present.schema, named_types(self._options))
        if self._present.formats <= {"jsonl", "json"}:
            # `ringmr 1` gave JSON no columns for its folders, and a dataset's rows stay alike.
            for name in set(self._present.partitions or ()) - self._present.schema.keys():
                partitions.types.pop(name, None)
        self._selection = Selection(self._options, partitions)
        self._members = MemberSearch(self._selection)

    def _format_of(self, source: SourceFile) -> str:
        return format_of(source.path, self._options["format"])

    def _open(self, source: SourceFile) -> Any:
        return opened(source, self._format_of(source), self._options.get("encoding"))

    def __iter__(self) -> Iterator[Packed]:
        with ExitStack() as copies:
            sources = [
                copies.enter_context(rereadable(each)) if self._format_of(each) in ("csv", "tsv") else each
                for each in self._sources
            ]
            csv = self._scan_csv([each for each in sources if self._format_of(each) in ("csv", "tsv")])
            for format, run in groupby(sources, self._format_of):
                encoding, name = encoding_of(format, self._selection), FORMATS[format].cut
                if encoding == "arrow":
                    yield from self._cut_tables(run, function_of(format, name))
                    continue
                packer = Packer(encoding)
                for source in run:
                    with self._open(source) as content:
                        before = packer.records
                        if encoding == "csv":
                            yield from csv.cut(content, packer)
                        elif encoding == JSON_ROWS:
                            spans = function_of(format, name)(content, Unpacked(), source.size)
                            yield from self._pack_json_rows(spans, packer)
                        else:
                            yield from function_of(format, name)(content, packer, source.size)
                        self.files.append(content.finish(packer.records - before))
                yield from packer.flush()
        if any(file.records for file in self.files) and not self._members.has_given_up:
            self._selection.check()

    def _scan_csv(self, sources: list[SourceFile]) -> Any:
        if not sources:
            return None
        require("pyarrow", "CSV")
        from ringmr.data.formats.delimited.cutting import CsvUpload

        upload = CsvUpload(self._options, self._present.schema, self._selection)
        for source in sources:
            with self._open(source) as content:
                upload.scan(content, self._format_of(source))
        self.schema = upload.conclude()
        return upload

    def _pack_json_rows(self, spans: Iterable[Spanned], packer: Packer) -> Iterator[Packed]:
        for span, lines in spans:
            self._members.search(span, lines)
            notes = notes_for(span, self._selection)
            self.schema = merged(self.schema, decode_notes(notes).types)
            yield from packer.add(lines, span.records, span.path, span.line, notes)

    def _cut_tables(
        self, sources: Iterable[SourceFile], read: Callable[..., Iterator[Any]]
    ) -> Iterator[Packed]:
        from ringmr.data.formats.tables import TablePacker

        packer = TablePacker(with_bounds=True)
        for source in sources:
            with self._open(source) as content:
                row, of_table = 1, (source.table, source.notes) if source.table else ()
                for table in read(content, self._selection.choose, *of_table):
                    yield from packer.add(self._selection.applied(table, source.path), source.path, row)
                    row += len(table)
                self.files.append(content.finish(row - 1))
        yield from packer.flush()
        self.schema = merged(self.schema, packer.schema)


class PairCut:
    format = "pairs"
    size = 0

    def __init__(
        self,
        pairs: Iterable[tuple[Any, Any]],
        has_keys: bool = True,
        reducer: frames.DefinitionReducer | None = None,
    ) -> None:
        self._pairs = pairs
        self._reducer = reducer
        self._has_keys = has_keys  # Or else each has NO_KEY.
        self.files: list[StoredFile] = []
        self.schema: Schema = {}

    def __iter__(self) -> Iterator[Packed]:
        packer, rows, pairs = Packer("pairs"), Collector(), iter(self._pairs)
        wanted = 16
        while rows.take(pairs, wanted):
            size, (keys, values) = 0, rows.drain()
            columns = frames.Columns(canonical_keys(keys) if self._has_keys else keys, values)
            with frames.reducing_definitions(self._reducer):
                encoded = list(frames.encode_bounded(columns, SPAN_BYTES))
            for frame, records in encoded:
                size += len(frame)
                yield from packer.add(frame, records)
            wanted = max(1, min(wanted * 4, wanted * SPAN_BYTES // size))
        yield from packer.flush()
