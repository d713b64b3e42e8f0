"""Deciding which files an append adds, and under which paths.

A dataset has a file already if it has the same content from the same file: one at the same origin, one
that was moved, or a log that was rotated. Equal content alone proves nothing, since two days can be alike.
A file with no origin, which came by HTTP or from an early version, is known by its path alone.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.data.filesystems.compression import COMPRESSIONS
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.finding import find
from ringmr.data.filesystems.local import names_in, stamp_at
from ringmr.data.formats.opening import opened
from ringmr.data.formats.options import ReadOptions, format_of
from ringmr.errors import Conflict
from ringmr.model.manifest import Manifest, StoredFile, file_changed

_STEP_BYTES = 1 << 20
_ROTATED = re.compile(r"(.+?)[._-](\d[\d._-]*?)(\.[A-Za-z]\w*)?")  # app.log.1, app.log-20240131, app.1.log
_ROTATIONS_MAX = 400  # A greater number in a name is a date or an id, which rotation leaves alone.


class Addition(NamedTuple):
    sources: list[SourceFile]  # Under their paths in the dataset.
    skipped: list[str]  # The paths under which the dataset has the others.
    generations: dict[str, int]  # By path: how many files the dataset has from the same origin.

    def traced(self, manifest: Manifest) -> Manifest:
        """The manifest of `sources`, with where each file came from."""
        sources = {source.path: source for source in self.sources}
        files = [
            replace(
                file,
                origin=sources[file.path].origin,
                stamp=sources[file.path].stamp,
                generation=self.generations[file.path],
            )
            for file in manifest.files
        ]
        return replace(manifest, files=files)


def plan(sources: list[SourceFile], present: Manifest, options: ReadOptions) -> Addition:
    """Raises Conflict for a file that can be neither added nor skipped without risk."""
    stored = _Stored(present.files, options)
    found = stored.match(sources) if present.files else {}
    taken = {file.path for file in present.files}
    addition = Addition([], [file.path for _, file in sorted(found.items())], {})
    new = [source for index, source in enumerate(sources) if index not in found]
    wanted = [_with_partitions(source, present, options) for source in new]
    reserved = taken | set(wanted)
    for source, path in zip(new, wanted, strict=True):
        if present.files and source.origin:
            stored.check_new(source, path)
        generation = len(stored.by_origin.get(source.origin, ()))
        if path in taken:
            path = next(each for each in _other_paths(source, path, generation) if each not in reserved)
        taken.add(path)
        reserved.add(path)
        addition.sources.append(source._replace(path=path))
        addition.generations[path] = generation
    return addition


def _folders_above(source: SourceFile, path: str) -> list[str]:
    """Those that `path` leaves out, nearest first."""
    return [name for name in source.place.split("/")[: -len(path.split("/"))][::-1] if name]


def _with_partitions(source: SourceFile, present: Manifest, options: ReadOptions) -> str:
    """A path that keeps folders such as `day=31`, or their column would be lost when one is put alone."""
    if format_of(source.path, options.get("format")) not in ("csv", "tsv", "parquet"):
        return source.path
    above, kept = _folders_above(source, source.path), 0
    for depth, folder in enumerate(above):
        name, equals, _ = folder.partition("=")
        if name and equals and (depth == kept or name in present.schema):
            kept = depth + 1
    return "/".join([*above[:kept][::-1], source.path])


def _other_paths(source: SourceFile, path: str, generation: int) -> Iterator[str]:
    """Its folders tell a file from one elsewhere, and a number from an earlier one in the same place."""
    longer = path
    for folder in [] if generation else _folders_above(source, path):
        yield (longer := f"{folder}/{longer}")
    yield from (f"{number}/{path}" for number in count(max(2, generation + 1)))


def _uncompressed(origin: str) -> str:
    stem, extension = posixpath.splitext(origin)
    return stem if extension.lower() in COMPRESSIONS else origin


def _earlier_names(origin: str) -> Iterator[str]:
    """What a log may have been called before it was rotated, without any compression's extension."""
    folder, name = posixpath.split(_uncompressed(origin))
    yield f"{folder}/{name}"
    if parts := _ROTATED.fullmatch(name):
        stem, number, extension = parts.groups("")
        yield f"{folder}/{stem}{extension}"
        if number.isdigit() and int(number) <= _ROTATIONS_MAX and not extension:
            yield from (f"{folder}/{stem}.{earlier}" for earlier in range(int(number)))


def _series(origin: str) -> str:
    """The same for folders that differ only in their numbers or partition values, and for queries."""
    return re.sub(r"=[^/]*|\d+|\?.*", "", origin)


class _Stored:
    """A dataset's files, and the ways in which a source may be one of them."""

    def __init__(self, files: list[StoredFile], options: ReadOptions) -> None:
        self._options = options
        self._by_path = {file.path: file for file in files}
        self.by_origin = _grouped(files, lambda file: file.origin)
        self._by_stamp = _grouped(files, lambda file: file.stamp)
        self._by_log = _grouped(files, lambda file: _uncompressed(file.origin))
        self._checksums: dict[tuple[str, int | None], int] = {}
        self._found_at: dict[str, str] = {}  # By a stored file's path, the origin that has it now.

    def match(self, sources: list[SourceFile]) -> dict[int, StoredFile]:
        """By a source's index, the stored file that it is. No file is matched from two origins."""
        found: dict[int, StoredFile] = {}
        everything = [*sources, *self._rotations_beside(sources)]
        for candidates in (self._untouched, self._moved, self._rotated, self._latest, self._untraced):
            for index, source in enumerate(everything):
                for file in candidates(source) if source.origin and index not in found else ():
                    is_free = self._found_at.get(file.path, source.origin) == source.origin
                    if is_free and self._has_content(source, file):
                        found[index], self._found_at[file.path] = file, source.origin
                        break
        return {index: file for index, file in found.items() if index < len(sources)}

    def _rotations_beside(self, sources: list[SourceFile]) -> Iterator[SourceFile]:
        """Files that were not asked for, but may show that a changed source is a new log."""
        changed = {each.origin for each in sources if any(map(_has_left, self._latest(each)))}
        given = {each.origin for each in sources}
        for folder in set(map(posixpath.dirname, changed)):
            for path in sorted({f"{folder}/{name}" for name in names_in(folder)} - given):
                if not changed.isdisjoint(_earlier_names(path)) and os.path.isfile(path):
                    yield from find(path)

    def check_new(self, source: SourceFile, path: str) -> None:
        """Refuse a source that matched no file, if adding it might store records twice."""
        latest = self._latest(source)
        for file in (*latest, *self._rotated(source), *self._untraced(source)):
            if file.path in self._found_at or not file.size:
                continue
            if self._checksum(source, file.size) == file.checksum:
                raise Conflict(
                    f"{source.path} has grown since the dataset stored it as {file.path!r}, and appending it "
                    "would double those records; append only finished files, or overwrite the dataset"
                )
            if file in latest:
                raise file_changed(file.path)
            if not file.origin and file.path == source.path:
                raise Conflict(
                    f"the dataset has a file {file.path!r} with other content, and does not know from where; "
                    f"if {source.origin} is another file, append it from a folder further up"
                )
        twin = self._by_path.get(path)
        if twin and twin.size and twin.origin and twin.path not in self._found_at:
            is_copy = _series(twin.origin) != _series(source.origin)
            if is_copy and self._checksum(source) == twin.checksum:
                raise Conflict(
                    f"{source.origin} may be a copy of {twin.origin}, which the dataset has with the same "
                    "content; leave it out or, to store both, append it from a folder further up"
                )

    def _untouched(self, source: SourceFile) -> list[StoredFile]:
        return [file for file in self.by_origin.get(source.origin, ()) if file.stamp == source.stamp]

    def _moved(self, source: SourceFile) -> list[StoredFile]:
        return [file for file in self._by_stamp.get(source.stamp, ()) if _has_left(file)]

    def _latest(self, source: SourceFile) -> list[StoredFile]:
        return self.by_origin.get(source.origin, [])[-1:]

    def _rotated(self, source: SourceFile) -> list[StoredFile]:
        names = _earlier_names(source.origin)
        earlier = (file for name in names for file in reversed(self._by_log.get(name, [])))
        return [file for file in earlier if file.origin != source.origin and _has_left(file)]

    def _untraced(self, source: SourceFile) -> list[StoredFile]:
        """Files with no origin, whose path the source would have below some root."""
        names = source.place.split("/")
        files = (self._by_path.get("/".join(names[start:])) for start in range(len(names)))
        return [file for file in files if file and not file.origin]

    def _has_content(self, source: SourceFile, file: StoredFile) -> bool:
        if self._checksum(source) == file.checksum:
            return True
        # In manifests of `ringmr 1`, the size and checksum of a Parquet file count its end twice.
        repeated = file.size - source.size
        if file.origin or not 0 < repeated <= source.size or not source.stamp:
            return False
        with opened(source, "file", None) as content:
            content.finish()
            content.file.seek(source.size - repeated)
            return content.finish().checksum == file.checksum

    def _checksum(self, source: SourceFile, size: int | None = None) -> int:
        """Of its content, or of the first `size` bytes of that."""
        if (key := (source.origin, size)) not in self._checksums:
            format = format_of(source.path, self._options.get("format"))
            with opened(source, format, self._options.get("encoding")) as content:
                while content.read(_STEP_BYTES if size is None else min(_STEP_BYTES, size - content.size)):
                    pass
                self._checksums[key] = content.checksum
        return self._checksums[key]


def _has_left(file: StoredFile) -> bool:
    """Whether a local file is no longer where it was stored from, as it was then."""
    return bool(file.stamp) and stamp_at(file.origin) != file.stamp


def _grouped(files: list[StoredFile], key: Callable[[StoredFile], str]) -> dict[str, list[StoredFile]]:
    groups = defaultdict(list)
    for file in files:
        if value := key(file):
            groups[value].append(file)
    return groups
