"""Files as the beginning of a lineage. They are listed once, when their partitions are first needed."""

import base64
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ringmr.client.dataset import scan_of
from ringmr.client.items import Items
from ringmr.data.filesystems.access import access_for, kind_of
from ringmr.data.filesystems.listing import alternatives
from ringmr.data.filesystems.pinning import list_files
from ringmr.errors import NoSuchFile
from ringmr.model.files import Access
from ringmr.model.ranges import RANGE_PREFIX
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.spark.errors import as_java_errors
from ringmr.spark.plan.exact import cuts_of, nothing, scan
from ringmr.spark.plan.nodes import Source
from ringmr.spark.plan.splits import Partitions
from ringmr.spark.tasks.reading import FilePart, Reader, read_partition, read_parts

_numbers = count()


def plain_path(path: str | os.PathLike[str]) -> str:
    """A URL, or an absolute path. Hadoop writes a local one as `file:/path`."""
    path = re.sub(r"^file:(//)?(?=/)", "", os.fspath(path))
    return os.path.abspath(path) if kind_of(path) == "local" else path


class _Listed(NamedTuple):
    pattern: str
    files: list[FilePart]
    is_all: bool  # False if Hadoop skips a file that a Dataset would read.


class FileSource(Source):
    def __init__(
        self,
        names: str | os.PathLike[str],
        divide: Callable[[Sequence[FilePart]], Partitions],
        reader: Reader,
        storage_options: Mapping[str, Any],
    ) -> None:
        """`names` are paths or globs with commas between them."""
        given = re.split(r",(?![^{]*\})", os.fspath(names))
        self._patterns = [list(map(plain_path, alternatives(each)[1:] or [each])) for each in given]
        self._every = [each for choices in self._patterns for each in choices]
        self._divide = divide
        self._reader = reader
        self._options = storage_options if "s3" in map(kind_of, self._every) else {}
        self._variable = f"RINGMR_SPARK_ACCESS_{next(_numbers)}"
        self._uploaded: Pipeline | None = None

    @cached_property
    def _access(self) -> Access:
        return access_for(self._every, self._options)[1]

    @property
    def variables(self) -> Mapping[str, str]:  # type: ignore[override]
        if self._access == Access():
            return {}
        return {self._variable: base64.b64encode(msgspec.msgpack.encode(self._access)).decode()}

    def _list(self, pattern: str) -> _Listed:
        try:
            listing = list_files(access_for([pattern], resolve=False)[0], self._access)
        except NoSuchFile:
            if os.path.isdir(pattern):
                return _Listed(pattern, [], True)
            raise
        shown = [info for info in listing.files if not posixpath.basename(info.path).startswith(("_", "."))]
        files = [FilePart(listing.root, info, 0, info.size) for info in shown]
        return _Listed(pattern, files, len(shown) == len(listing.files))

    def _list_any(self, choices: list[str]) -> list[_Listed]:
        found, problem = [], None
        for pattern in sorted(set(choices)):
            try:
                found.append(self._list(pattern))
            except NoSuchFile as error:
                problem = error
        if not found:
            raise NoSuchFile(f"Input path does not exist: {problem}")
        return found

    @cached_property
    def _listed(self) -> list[_Listed]:
        with as_java_errors():
            return [each for choices in self._patterns for each in self._list_any(choices) if each.files]

    @cached_property
    def _partitions(self) -> Partitions:
        return self._divide([file for each in self._listed for file in each.files])

    @property
    def partitions(self) -> int:
        return len(self._partitions)

    @property
    def size(self) -> int:
        return sum(file.stop for each in self._listed for file in each.files)

    def exact(self) -> Pipeline:
        if self._uploaded or not self._partitions:
            return self._uploaded or nothing()
        name = f"{posixpath.basename(self._partitions[0][0].info.path):.60}"
        numbers = scan(f"{RANGE_PREFIX}{self.partitions}", name, range(self.partitions + 1), self.size)
        return numbers.flat_map(partial(read_partition, self._reader, self._partitions, self._variable))

    def upload(self) -> bool:
        if self._uploaded or not self._partitions:
            return False
        sizes = [0] * self.partitions

        def elements() -> Iterator[Any]:
            for number, parts in enumerate(self._partitions):
                for run in read_parts(self._reader, parts, self._access):
                    sizes[number] += len(run)
                    yield from run

        items = Items(elements())
        self._uploaded = scan(items, "files", cuts_of(sizes))
        return True


class TextSource(FileSource):
    """Its free form is a Dataset's own reading of the files."""

    def free(self) -> Pipeline:
        return self._scanned("text") or self.exact()

    def parsed(self) -> Pipeline | None:
        """What `json.loads` gives for each line. None if the folders' names would add members to that."""
        has_columns = any("=" in file.info.path for each in self._listed for file in each.files)
        return None if has_columns else self._scanned("jsonl")

    def _scanned(self, format: str) -> Pipeline | None:
        if not self._listed or not all(each.is_all for each in self._listed):
            return None
        scans = []
        for each in self._listed:
            is_local = kind_of(each.pattern) == "local"
            options = {
                "format": format,
                "encoding": "utf-8",
                "storage_options": None if is_local else self._options,
            }
            scans.append(Pipeline(scan_of(Path(each.pattern) if is_local else each.pattern, options)))
        return scans[0].union(*scans[1:]) if scans[1:] else scans[0]
