"""The second reading of a CSV file, which makes a span of each cut that its scan found."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Packed, Packer, Span
from ringmr.data.formats.delimited.inference import TypeInference
from ringmr.data.formats.delimited.scanning import THREADS, Cut, joined_scans, scan_file
from ringmr.data.formats.delimited.spans import Notes
from ringmr.data.formats.opening import Content
from ringmr.data.formats.options import ReadOptions
from ringmr.data.formats.selection import Selection
from ringmr.errors import BadInput
from ringmr.model.schema import Schema


def spans_of(path: str, notes: Notes, cuts: Iterable[Cut], line: int = 1) -> Iterator[Span]:
    for cut in cuts:
        own = replace(notes, is_regular=cut.is_regular, ends_in_total=cut.ends_in_total)
        own = own if line == 1 else replace(own, head_size=0, head_lines=0)
        yield Span(path, line, cut.records, cut.size, msgspec.msgpack.encode(own))
        line += cut.lines


class CsvUpload:
    """CSV is read twice, since a column's type depends on every row of every file."""

    def __init__(self, options: ReadOptions, present: Schema, selection: Selection) -> None:
        self._options = options
        self._selection = selection
        self._inference = TypeInference(options, present, selection)
        self._scanned: dict[str, tuple[list[Cut], int]] = {}  # Each file's cuts and checksum.

    def scan(self, content: Content, format: str) -> None:
        path = content.path
        with ThreadPoolExecutor(THREADS) as threads:
            scan = joined_scans(path, [scan_file(path, content.read, format, self._options, threads.map)])
        self._inference.add(path, scan)
        self._scanned[path] = scan.cuts, content.finish().checksum

    def conclude(self) -> Schema:
        schema = self._inference.conclude()
        self._layouts = self._inference.layouts()
        return schema

    def cut(self, content: Content, packer: Packer) -> Iterator[Packed]:
        path, (cuts, checksum) = content.path, self._scanned[content.path]
        notes = self._layouts[self._inference.layout_of[path]].for_file(path, self._selection)
        for span in spans_of(path, notes, cuts):
            yield from packer.add(content.read(span.size), span.records, path, span.line, span.notes)
        if content.finish().checksum != checksum:
            raise BadInput(f"{path} changed while it was being read")
