"""Damaged files in an upload for a job that sets bad records aside. They end as they would in place."""

from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from ringmr.data.encoding.blocks import Packed, Packer
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.finding import sources_of
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.file_sets import file_set_of
from ringmr.data.formats.in_place import NOT_DAMAGE, Placed, RangeReader
from ringmr.data.formats.lines import DAMAGED
from ringmr.data.formats.opening import opened
from ringmr.data.formats.options import ReadOptions, checked, format_of
from ringmr.data.formats.parts import Unpacked
from ringmr.data.formats.registry import FORMATS, function_of
from ringmr.data.formats.snapshots.snapshot import for_listing
from ringmr.errors import BadInput, JobFailed
from ringmr.model.file_inputs import FileScan
from ringmr.model.files import Access, FileInfo, Listing
from ringmr.model.manifest import StoredFile
from ringmr.model.schema import Schema


class TolerantCut:
    """The sound files, and then for each damaged one its sound row groups and a bad record.

    Every file is read twice, since a damaged part's records must not be stored before the damage shows.
    """

    def __init__(self, listing: Listing, access: Access, options: ReadOptions) -> None:
        self._listing, self._access = listing, access
        self._options = checked(for_listing(options, listing.table), [info.path for info in listing.files])
        self.format = "text"
        self.size = sum(info.size for info in listing.files)
        self.files: list[StoredFile] = []
        self.schema: Schema = {}

    def __iter__(self) -> Iterator[Packed]:
        infos, sources = self._listing.files, sources_of(self._listing, self._access)
        problems = list(map(self._problem, infos, sources))
        sound = [source for source, problem in zip(sources, problems, strict=True) if not problem]
        yield from (cut := FileCut(sound, self._options))
        self.format, self.files, self.schema = cut.format, cut.files, cut.schema
        for info, problem in zip(infos, problems, strict=True):
            if problem:
                records = 0
                for block in self._remains(info, problem):
                    records += block.records
                    yield block
                self.files.append(StoredFile(info.path, info.size, 0, records=records))

    def _is_table(self, info: FileInfo) -> bool:
        return FORMATS[format_of(info.path, self._options["format"])].encoding == "arrow"

    def _tables(self, info: FileInfo, damage: list[JobFailed]) -> Iterator[Placed]:
        files = file_set_of(replace(self._listing, files=[info]), self._options)
        scan = FileScan(files.reading, files.ranges, self._access)
        return iter(RangeReader(scan, 0, lambda: scan.ranges[0].positions, damage.append))

    def _problem(self, info: FileInfo, source: SourceFile) -> str:
        if not source.place:  # A pipe cannot be read twice.
            return ""
        if self._is_table(info):
            deque(self._tables(info, damage := list[JobFailed]()), 0)
            return damage[0].message if damage else ""
        format = format_of(info.path, self._options["format"])
        try:
            with opened(source, format, self._options.get("encoding")) as content:
                if format == "json":
                    deque(function_of(format, FORMATS[format].cut)(content, Unpacked(), info.size), 0)
                content.finish()
        except NOT_DAMAGE:
            raise
        except BadInput as error:
            return str(error)
        return ""

    def _remains(self, info: FileInfo, problem: str) -> Iterator[Packed]:
        if self._is_table(info):
            from ringmr.data.formats.tables import TablePacker

            tables = TablePacker()
            for placed in self._tables(info, []):
                yield from tables.add(placed.content, info.path, placed.span.line)
            yield from tables.flush()
        packer = Packer("text")
        yield from packer.add(problem.encode(), 1, info.path, notes=DAMAGED)
        yield from packer.flush()
