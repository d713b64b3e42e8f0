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
        from ringmr.data.filesystems.pinning import list_files
        from ringmr.data.formats.file_sets import file_set_of

        listing = list_files(self.unlisted.unlisted, self.access)
        return file_set_of(listing, cast(ReadOptions, self.unlisted.reading.options))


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


class CountLines(WorkerCall[tuple[dict[int, int], LineCount]], frozen=True):
    seconds = None
    doing = "counting lines"
    scan: FileScan  # Of one range.
    uncounted: list[int]
    known: LineCount

    def run(self) -> tuple[dict[int, int], LineCount]:
        from ringmr.data.filesystems.opening import open_file
        from ringmr.data.formats.in_place import format_in
        from ringmr.data.formats.line_ranges import true_lines

        given: FileRange = self.scan.ranges[0]
        is_json = format_in(given, self.scan.reading) != "text"
        with open_file(self.scan.reading.root, given.file, self.scan.access) as file:
            return true_lines(file, given, is_json, self.uncounted, self.known)
