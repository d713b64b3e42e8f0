"""Deciding which files an append adds, and under which paths.

A dataset has a file already if it has the same content from the same file: one at the same origin, one
that was moved, linked or compressed, or a log that was rotated.
Equal content alone proves nothing, since two days can be alike.
A file with no origin, which came by HTTP or from an early version, is known by its path alone.

Only the stored files that a source may be are fetched, so the cost does not grow with the dataset.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.finding import find
from ringmr.data.filesystems.local import names_in, stamp_at
from ringmr.data.formats.opening import opened
from ringmr.data.formats.options import ReadOptions, format_of
from ringmr.data.formats.registry import has_rows
from ringmr.errors import Conflict
from ringmr.model.dataset_files import (
    Present,
    content_key,
    keys_of,
    origin_key,
    path_key,
    stamp_key,
    uncompressed,
)
from ringmr.model.manifest import Manifest, StoredFile, file_changed

_STEP_BYTES = 1 << 20
_ROTATED = re.compile(r"(.+?)[._-](\d[\d._-]*?)(\.[A-Za-z]\w*)?")  # app.log.1, app.log-20240131, app.1.log
_ROTATIONS_MAX = 400  # A greater number in a name is a date or an id, which rotation leaves alone.

# The dataset's format and columns, and its files that have any of these keys. None if there is no dataset.
Fetch = Callable[[list[str]], Present | None]


class Addition(NamedTuple):
    sources: list[SourceFile]  # Under their paths in the dataset.
    skipped: list[str]  # The paths under which the dataset has the others.
    generations: dict[str, int]  # By path: one more than that of any stored file from the same origin.
    replaced: list[StoredFile]
    present: Present | None = None  # The dataset's format and columns.
    check_copies: Callable[[list[StoredFile]], None] = lambda files: None  # Once their checksums are known.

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


def as_given(sources: list[SourceFile], options: ReadOptions) -> Addition:
    """For a new dataset."""
    return _addition(sources, [], _Stored(lambda keys: None, options), {})


def plan(sources: list[SourceFile], fetch: Fetch, options: ReadOptions, replaces: bool = False) -> Addition:
    """Raises Conflict for a file that can be neither added, replaced nor skipped without risk."""
    stored = _Stored(fetch, options)
    stored.load(key for source in sources for key in _keys_for(source))
    found = stored.match(sources) if stored.present else {}
    skipped = [file.path for _, file in sorted(found.items())]
    new, firsts = list[SourceFile](), dict[str, SourceFile]()
    for source in (source for index, source in enumerate(sources) if index not in found):
        keys = [key(name) for key, name in ((stamp_key, source.stamp), (origin_key, source.origin)) if name]
        twins = (firsts[key] for key in keys if key in firsts)
        if source.size and any(stored.checksum(twin) == stored.checksum(source) for twin in twins):
            skipped.append(source.path)
        else:
            new.append(source)
            firsts |= dict.fromkeys(keys, source)
    return _addition(new, skipped, stored, stored.outdated(new, replaces))


def _addition(
    new: list[SourceFile], skipped: list[str], stored: "_Stored", outdated: dict[int, StoredFile]
) -> Addition:
    addition = Addition([], skipped, {}, list(outdated.values()), stored.present, stored.check_copies)
    wanted = [_with_partitions(source, stored.present or Present(""), stored.options) for source in new]
    reserved = set(wanted)
    for index, (source, path) in enumerate(zip(new, wanted, strict=True)):
        generation = 1 + max((file.generation for file in stored.from_origin(source.origin)), default=-1)
        if index in outdated and outdated[index].origin in ("", source.origin):
            path = outdated[index].path
        elif path in addition.generations or stored.at(path):
            stored.check_no_copy(source, path)
            others = _other_paths(source, path, generation)
            path = next(each for each in others if each not in reserved and not stored.at(each))
        reserved.add(path)
        addition.sources.append(source._replace(path=path))
        addition.generations[path] = generation
    return addition


def _endings(source: SourceFile) -> list[str]:
    """The paths that it would have below some root."""
    names = source.place.split("/")
    return ["/".join(names[start:]) for start in range(len(names))]


def _keys_for(source: SourceFile) -> Iterator[str]:
    yield from map(path_key, [source.path, *_endings(source)])
    if source.origin:
        yield from map(origin_key, [source.origin, *_earlier_names(source.origin)])
    if source.stamp:
        yield stamp_key(source.stamp)


def _folders_above(source: SourceFile, path: str) -> list[str]:
    """Those that `path` leaves out, nearest first."""
    return [name for name in source.place.split("/")[: -len(path.split("/"))][::-1] if name]


def _with_partitions(source: SourceFile, present: Present, options: ReadOptions) -> str:
    """A path that keeps folders such as `day=31`, or their column would be lost when one is put alone.

    A dataset that has files gains no such column, or its rows would differ in shape.
    """
    if source.table or not has_rows(format_of(source.path, options.get("format"))):
        return source.path
    above, kept = _folders_above(source, source.path), 0
    for depth, folder in enumerate(above):
        name, equals, _ = folder.partition("=")
        is_column = depth == kept if present.partitions is None else name in present.partitions
        if name and equals and is_column:
            kept = depth + 1
    return "/".join([*above[:kept][::-1], source.path])


def _other_paths(source: SourceFile, path: str, generation: int) -> Iterator[str]:
    """Its folders tell a file from one elsewhere, and a number from an earlier one in the same place."""
    longer = path
    for folder in [] if generation else _folders_above(source, path):
        yield (longer := f"{folder}/{longer}")
    yield from (f"{number}/{path}" for number in count(max(2, generation + 1)))


def _earlier_names(origin: str) -> Iterator[str]:
    """What a log may have been called before it was rotated, without any compression's extension."""
    folder, name = posixpath.split(uncompressed(origin))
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

    def __init__(self, fetch: Fetch, options: ReadOptions) -> None:
        self.options = options
        self.present: Present | None = None
        self._fetch = fetch
        self._is_absent = False
        # A key's files stay as they were first fetched. The node refuses the append if more have come.
        self._by_key: dict[str, list[StoredFile]] = {}
        self._checksums: dict[tuple[str, int | None], int] = {}
        self._found_at: dict[str, str] = {}  # By a stored file's path, the origin that has it now.

    def load(self, keys: Iterable[str]) -> None:
        if self._is_absent or not (new := [key for key in dict.fromkeys(keys) if key not in self._by_key]):
            return
        found, by_key = self._fetch(new), defaultdict(list)
        self.present, self._is_absent = self.present or found, found is None
        for file in sorted(found.files if found else (), key=lambda file: file.generation):
            for key in keys_of(file):
                by_key[key].append(file)
        self._by_key |= {key: by_key.get(key, []) for key in new}

    def _with(self, key: str) -> list[StoredFile]:
        if key not in self._by_key:
            self.load([key])
        return self._by_key.get(key, [])

    def at(self, path: str) -> StoredFile | None:
        return next(iter(self._with(path_key(path))), None)

    def from_origin(self, origin: str) -> list[StoredFile]:
        return [file for file in self._with(origin_key(origin)) if file.origin == origin] if origin else []

    def match(self, sources: list[SourceFile]) -> dict[int, StoredFile]:
        """By a source's index, the stored file that it is. No file is matched from two origins."""
        found: dict[int, StoredFile] = {}
        everything = [*sources, *self._rotations_beside(sources)]
        self.load(key for source in everything[len(sources) :] for key in _keys_for(source))
        for candidates in (self._untouched, self._moved, self._rotated, self._latest, self._untraced):
            for index, source in enumerate(everything):
                for file in candidates(source) if source.origin and index not in found else ():
                    is_free = self._found_at.get(file.path, source.origin) == source.origin
                    if is_free and self._has_content(source, file):
                        found[index], self._found_at[file.path] = file, source.origin
                        break
        # A second name for a file comes last, so that it does not stand in the way of the first.
        beside = {uncompressed(everything[index].origin): file for index, file in found.items()}
        for index, source in enumerate(sources):
            twin = beside.get(uncompressed(source.origin))
            for file in (
                [*self._aliases(source), *filter(None, [twin])]
                if source.origin and index not in found
                else ()
            ):
                if file.size and self._has_content(source, file):
                    found[index] = file
        return {index: file for index, file in found.items() if index < len(sources)}

    def _rotations_beside(self, sources: list[SourceFile]) -> Iterator[SourceFile]:
        """Files that were not asked for, but may show that a changed source is a new log."""
        changed = {each.origin for each in sources if any(map(_has_left, self._latest(each)))}
        given = {each.origin for each in sources}
        for folder in set(map(posixpath.dirname, changed)):
            for path in sorted({f"{folder}/{name}" for name in names_in(folder)} - given):
                if not changed.isdisjoint(_earlier_names(path)) and os.path.isfile(path):
                    yield from find(path)

    def outdated(self, sources: list[SourceFile], replaces: bool) -> dict[int, StoredFile]:
        """By index, the earlier versions of sources that matched no file. Only `replaces` allows any."""
        found: dict[int, StoredFile] = {}
        traced = [each for each in enumerate(sources) if each[1].origin and self.present]
        # Those that have grown come first: one may have been rotated, and left its place to a new log.
        for refusal_for in (self._if_grown, self._if_changed):
            for index, source in traced:
                for file in (*self._latest(source), *self._rotated(source), *self._untraced(source)):
                    # One that was empty has no records to double, so it need not be refused.
                    matters = file.size or (replaces and file.origin == source.origin)
                    is_open = index not in found and file.path not in self._found_at and matters
                    if is_open and (refusal := refusal_for(source, file)):
                        if not replaces:
                            raise refusal
                        found[index], self._found_at[file.path] = file, source.origin
        return found

    def _if_grown(self, source: SourceFile, file: StoredFile) -> Conflict | None:
        if self.checksum(source, file.size) != file.checksum:
            return None
        return Conflict(
            f"{source.path} has grown since the dataset stored it as {file.path!r}, and appending it "
            "would double those records; append only finished files, or append with `replace`"
        )

    def _if_changed(self, source: SourceFile, file: StoredFile) -> Conflict | None:
        if file.origin == source.origin:
            return file_changed(file.path)
        if file.origin or file.path != source.path:
            return None
        return Conflict(
            f"the dataset has a file {file.path!r} with other content, and does not know from where; "
            f"if {source.origin} is another file, append it from a folder further up"
        )

    def _may_be_copy(self, origin: str, twin: StoredFile) -> bool:
        is_elsewhere = bool(origin and twin.origin) and _series(twin.origin) != _series(origin)
        return is_elsewhere and twin.size > 0 and twin.path not in self._found_at

    def check_no_copy(self, source: SourceFile, path: str) -> None:
        """Of the stored file that has the path which it wants."""
        twin = self.at(path)
        if twin and self._may_be_copy(source.origin, twin) and self.checksum(source) == twin.checksum:
            raise Conflict(
                f"{source.origin} may be a copy of {twin.origin}, which the dataset has with the same "
                "content; leave it out or, to store both, append it from a folder further up"
            )

    def check_copies(self, files: list[StoredFile]) -> None:
        """A file that was moved by copying it has nothing left but its name and its content."""
        self.load(content_key(file) for file in files if file.origin and file.size)
        for file in files:
            for twin in self._by_key.get(content_key(file), ()):
                if self._may_be_copy(file.origin, twin) and _has_left(twin):
                    raise Conflict(
                        f"{file.origin} may be a copy of {twin.origin}, which the dataset has with the same "
                        "content; leave it out or, to store both, rename it"
                    )

    def _untouched(self, source: SourceFile) -> list[StoredFile]:
        return [file for file in self.from_origin(source.origin) if file.stamp == source.stamp]

    def _linked(self, source: SourceFile) -> list[StoredFile]:
        return self._with(stamp_key(source.stamp)) if source.stamp else []

    def _moved(self, source: SourceFile) -> list[StoredFile]:
        return list(filter(_has_left, self._linked(source)))

    def _aliases(self, source: SourceFile) -> list[StoredFile]:
        """Those of which it may be a hard link, or a compressed or decompressed copy."""
        beside = [file for file in self._with(origin_key(source.origin))[-1:] if file.origin != source.origin]
        return [*self._linked(source), *beside]

    def _latest(self, source: SourceFile) -> list[StoredFile]:
        return self.from_origin(source.origin)[-1:]

    def _rotated(self, source: SourceFile) -> list[StoredFile]:
        names = _earlier_names(source.origin)
        earlier = (file for name in names for file in reversed(self._with(origin_key(name))))
        return [file for file in earlier if file.origin != source.origin and _has_left(file)]

    def _untraced(self, source: SourceFile) -> list[StoredFile]:
        """Files with no origin, whose path the source would have below some root."""
        files = map(self.at, _endings(source))
        return [file for file in files if file and not (file.origin or file.is_output)]

    def _has_content(self, source: SourceFile, file: StoredFile) -> bool:
        if self.checksum(source) == file.checksum:
            return True
        # In manifests of `ringmr 1`, the size and checksum of a Parquet file count its end twice.
        repeated = file.size - source.size
        if file.origin or not 0 < repeated <= source.size or not source.stamp:
            return False
        with opened(source, "file", None) as content:
            content.finish()
            content.file.seek(source.size - repeated)
            return content.finish().checksum == file.checksum

    def checksum(self, source: SourceFile, size: int | None = None) -> int:
        """Of its content, or of the first `size` bytes of that."""
        if (key := (source.origin, size)) not in self._checksums:
            format = format_of(source.path, self.options.get("format"))
            with opened(source, format, self.options.get("encoding")) as content:
                while content.read(_STEP_BYTES if size is None else min(_STEP_BYTES, size - content.size)):
                    pass
                self._checksums[key] = content.checksum
        return self._checksums[key]


def _has_left(file: StoredFile) -> bool:
    """Whether a local file is no longer where it was stored from, as it was then."""
    return bool(file.stamp) and stamp_at(file.origin) != file.stamp
