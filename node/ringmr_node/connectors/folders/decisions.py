"""Whether a job may write a folder, and what its commit does there. Pure."""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

from msgspec import Struct

from ringmr.data.filesystems.listing import is_hidden, is_marker
from ringmr.data.formats.options import extension_of, format_of
from ringmr.data.formats.partitions import folder_fields
from ringmr.errors import Conflict
from ringmr.model.folders import EMPTY_STEM, PROOF_PREFIX, SUCCESS, Leftover, Listed, Staged
from ringmr.model.sinks import FolderTarget

_DATA = (".parquet", ".pq", ".orc", ".avro", ".arrow", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt")
_OTHERS_OUTPUT = re.compile(r"part-.*|\d+_\d+|\..*\.crc|\.DS_Store")
_TABLE_LOGS = ("_delta_log/", ".hoodie/", "_spark_metadata/", "metadata/")


class Decision(Struct, frozen=True):
    """All that a commit does. It is part of the job's outcome, so one conditional write fixes it."""

    old_marker: str | None  # The version of the _SUCCESS that is there.
    publish: list[Staged]
    delete: list[str]
    marker: Staged


def counted(listing: Iterable[Listed]) -> Iterable[Listed]:
    """Without the files by which clients prove that they see the folder."""
    return (each for each in listing if not posixpath.basename(each.path).startswith(PROOF_PREFIX))


def _is_empty_file(path: str) -> bool:
    return path.startswith(f"{EMPTY_STEM}-")


def data_files(listing: list[Listed]) -> list[str]:
    names = ((each.path, posixpath.basename(each.path)) for each in listing)
    return [path for path, name in names if name and not (is_hidden(name, False) or _is_empty_file(path))]


def _is_output(path: str) -> bool:
    name = posixpath.basename(path)
    return bool(name) and (
        is_marker(name) or extension_of(name) in _DATA or bool(_OTHERS_OUTPUT.fullmatch(name))
    )


def _check_deletable(target: FolderTarget, paths: Iterable[str]) -> None:
    for path in paths:
        if not _is_output(path):
            raise Conflict(
                f"{target.path} holds {path!r}, which is no part of a job's output, so it is not "
                "overwritten; move that away, or choose another folder"
            )


def check_contents(target: FolderTarget, listing: list[Listed]) -> None:
    """Before the job runs, and again before its commit."""
    paths = [each.path for each in listing]
    if target.mode == "error" and paths:
        advice = "" if target.is_hadoop else "; give the mode overwrite or append, or choose another folder"
        raise Conflict(f"the output {target.path} already exists{advice}")
    if log := next((path for path in paths if path in _TABLE_LOGS), None):
        raise Conflict(f"{target.path} is a table with a log, {log}, which only its own library can write")
    if target.mode == "overwrite":
        return _check_deletable(target, paths)
    for path in data_files(listing):
        if format_of(path) != target.format:
            raise Conflict(f"{target.path} holds {path!r}, so {target.format} cannot be added to it")
        if (
            names := [unquote(each.partition("=")[0]) for each in path.split("/")[:-1]]
        ) != target.partition_by:
            raise Conflict(
                f"{target.path} is partitioned by {names or 'nothing'}, and the job by "
                f"{target.partition_by or 'nothing'}"
            )


def _partition(path: str) -> tuple[tuple[str, str | None], ...]:
    """Writers differ in what they escape, so `New%20York` and `New York` are one partition."""
    return tuple(folder_fields(path).items())


def decide(target: FolderTarget, staged: list[Staged], listing: list[Listed], marker: Staged) -> Decision:
    check_contents(target, listing)
    assert len({file.path for file in staged}) == len(staged), "each file has a name of its own"
    old = [each.path for each in listing if each.path != SUCCESS]
    if target.mode != "overwrite":
        if data_files(listing):
            staged = [file for file in staged if not _is_empty_file(file.path)]
        replaced = {_partition(file.path) for file in staged if target.mode == "replace_partitions"} - {()}
        old = [path for path in old if _is_empty_file(path) or _partition(path) in replaced]
        _check_deletable(target, old)
    # Only a job that has the id of a deleted one can meet its own names.
    if clashes := {file.path for file in staged} & {each.path for each in listing}:
        raise Conflict(f"{target.path} has a file {min(clashes)!r} already; use another Idempotency-Key")
    version = next((each.version for each in listing if each.path == SUCCESS), None)
    return Decision(version, staged, old, marker)


def discardable(job: str, leftovers: list[Leftover], has_rival: bool) -> list[Leftover]:
    """`has_rival` says whether another job claimed the folder, as read after the leftovers were listed."""
    return [each for each in leftovers if job in each.path or not has_rival]
