"""What a node asks of a worker about files, since it must never wait for one itself."""

from typing import cast

from ringmr.data.formats.options import ReadOptions
from ringmr.model.file_inputs import FileRange, FileScan, FileSet, LineCount
from ringmr.model.files import Access, FileInfo
from ringmr_node.worker.protocol import WorkerCall


class ListFiles(WorkerCall[FileSet], frozen=True):
    doing = "listing the files"
    unlisted: FileSet
    access: Access

    def run(self) -> FileSet:
        from ringmr.data.formats.file_sets import file_set_of
        from ringmr.data.formats.snapshots.resolving import list_input

        options = cast(ReadOptions, self.unlisted.reading.options)
        return file_set_of(list_input(self.unlisted.unlisted, self.access, options), options)


class Probe(WorkerCall[None], frozen=True):
    """Raises unless this node sees these very files."""

    seconds = 4.0
    doing = "looking for the files"
    root: str
    files: list[FileInfo]

    def run(self) -> None:
        from ringmr.data.filesystems.opening import open_file
        from ringmr.errors import FileChanged, Unreachable

        for info in self.files:
            try:
                with open_file(self.root, info, Access()):
                    pass
            except FileChanged:
                raise Unreachable(f"it has no file {info.location_in(self.root)}, or another one") from None


class Inspect(WorkerCall[list[bytes]], frozen=True):
    doing = "inspecting the files"
    function: str
    scan: FileScan

    def run(self) -> list[bytes]:
        from pkgutil import resolve_name

        from ringmr.data.filesystems.opening import open_files

        inspect, scan, findings = resolve_name(self.function), self.scan, []
        files = open_files(scan.reading.root, (given.file for given in scan.ranges), scan.access)
        for given, opening in zip(scan.ranges, files, strict=True):
            with opening as file:
                findings.append(inspect(file, given, scan.reading))
        return findings


class ConcludeCsv(WorkerCall[FileSet], frozen=True):
    seconds = None  # It may have to scan ranges again.
    doing = "choosing the types of the columns"
    files: FileSet
    inspected: FileScan
    findings: list[bytes]

    def run(self) -> FileSet:
        from ringmr.data.formats.delimited.ranges import conclude

        return conclude(self.files, self.inspected, self.findings)


class CountLines(WorkerCall[tuple[dict[int, int], LineCount]], frozen=True):
    seconds = None
    doing = "counting lines"
    scan: FileScan  # Of one range.
    uncounted: list[int]
    known: LineCount

    def run(self) -> tuple[dict[int, int], LineCount]:
        from ringmr.data.filesystems.opening import open_file
        from ringmr.data.formats.in_place import format_in, true_rows
        from ringmr.data.formats.line_ranges import true_lines
        from ringmr.data.formats.registry import FORMATS

        given: FileRange = self.scan.ranges[0]
        encoding = FORMATS[format_in(given, self.scan.reading)].encoding
        with open_file(self.scan.reading.root, given.file, self.scan.access) as file:
            if encoding == "arrow":
                return true_rows(file, given, self.scan.reading, self.uncounted), self.known
            return true_lines(file, given, encoding != "text", self.uncounted, self.known)
