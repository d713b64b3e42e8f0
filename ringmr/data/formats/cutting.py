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
from ringmr.data.formats.opening import Content, opened, rereadable
from ringmr.data.formats.options import ReadOptions, checked, format_of
from ringmr.data.formats.registry import FORMATS, function_of
from ringmr.extras import require
from ringmr.model.manifest import Manifest, StoredFile
from ringmr.model.schema import Schema, merged

SPAN_BYTES = 128 << 10  # Of pairs: what a reader decodes at a time.


class Cut(Protocol):
    """Blocks, and once they have all been taken, what they were made of."""

    format: str
    files: list[StoredFile]
    schema: Schema

    def __iter__(self) -> Iterator[Packed]: ...


class FileCut:
    def __init__(
        self, sources: list[SourceFile], options: ReadOptions, present: Manifest | None = None
    ) -> None:
        """`present` is the dataset that is appended to, whose columns keep their types."""
        self._options = checked(options, [source.path for source in sources])
        self._sources = sources
        self._present = present or Manifest("")
        self.format = "+".join(sorted(set(map(self._format_of, sources)))) or "text"
        self.files: list[StoredFile] = []
        self.schema: Schema = {}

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
            cut_csv = self._infer_types([each for each in sources if self._format_of(each) in ("csv", "tsv")])
            for format, run in groupby(sources, self._format_of):
                encoding, cut = FORMATS[format][:2]
                if encoding == "arrow":
                    yield from self._cut_tables(run, function_of(format, cut))
                    continue
                packer = Packer(encoding)
                for source in run:
                    with self._open(source) as content:
                        before = packer.records
                        if cut_csv and encoding == "csv":
                            yield from cut_csv(content, packer)
                        else:
                            yield from function_of(format, cut)(content, packer, source.size)
                        self.files.append(content.finish(packer.records - before))
                yield from packer.flush()

    def _infer_types(self, sources: list[SourceFile]) -> Callable[[Content, Packer], Iterator[Packed]] | None:
        """CSV is read twice, since a column's type depends on every row of every file."""
        if not sources:
            return None
        require("pyarrow", "CSV")
        from ringmr.data.formats.delimited.inference import TypeInference

        inference = TypeInference(self._options, self._present.schema)
        for source in sources:
            with self._open(source) as content:
                inference.add(content, self._format_of(source))
        self.schema = inference.conclude()
        return inference.cut

    def _cut_tables(
        self, sources: Iterable[SourceFile], read: Callable[[Content], Iterator[Any]]
    ) -> Iterator[Packed]:
        from ringmr.data.formats.partitions import Partitions, with_constants
        from ringmr.data.formats.tables import TablePacker

        packer = TablePacker(with_bounds=True)
        partitions = Partitions((source.path for source in self._sources), self._present.schema, {})
        for source in sources:
            with self._open(source) as content:
                row = 1
                for table in read(content):
                    constants = partitions.of(source.path, table.column_names)
                    yield from packer.add(with_constants(table, constants), source.path, row)
                    row += len(table)
                self.files.append(content.finish(row - 1))
        yield from packer.flush()
        self.schema = merged(self.schema, packer.schema)


class PairCut:
    format = "pairs"

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._pairs = pairs
        self.files: list[StoredFile] = []
        self.schema: Schema = {}

    def __iter__(self) -> Iterator[Packed]:
        packer, rows, pairs = Packer("pairs"), Collector(), iter(self._pairs)
        wanted = 16
        while rows.take(pairs, wanted):
            size, (keys, values) = 0, rows.drain()
            for frame, records in frames.encode_bounded(
                frames.Columns(canonical_keys(keys), values), SPAN_BYTES
            ):
                size += len(frame)
                yield from packer.add(frame, records)
            wanted = max(1, min(wanted * 4, wanted * SPAN_BYTES // size))
        yield from packer.flush()
