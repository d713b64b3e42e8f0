"""A folder as a job's output: how it is asked for, and how its files are named."""

import re
from typing import Literal

from msgspec import Struct

from ringmr.model.files import Access

FolderMode = Literal["error", "overwrite", "append", "replace_partitions"]

SUCCESS = "_SUCCESS"
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"  # Stands for null in the name of a partition.
STAGING_PREFIX = "_ringmr-"  # Of the folder, within the output, that holds what a job has not committed.
PROOF_PREFIX = ".ringmr-proof-"
EMPTY_STEM = "part-00000-empty"  # Of the one file of a result with no records.


class Write(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The part of a request that sends the output to a folder."""

    path: str  # Absolute, or s3://BUCKET/PREFIX.
    format: str | None = None
    partition_by: list[str] = []
    mode: FolderMode = "error"
    compression: str | None = None
    access: Access | None = None
    proof: str = ""  # A file that the client made near the folder, and that every node must see.


class Staged(Struct, frozen=True, array_like=True, gc=False):
    """A complete file that no reader sees yet."""

    path: str  # What it will be called, below the folder.
    size: int
    token: str  # By which its file system finds it. Publishing uses it up.


class Listed(Struct, frozen=True, array_like=True, gc=False):
    """A file below the folder or, with a slash at its end, a subfolder that is no partition."""

    path: str
    version: str = ""


class Leftover(Struct, frozen=True, array_like=True, gc=False):
    """What some job has staged: a staging folder, a file in one, or an upload."""

    path: str
    upload: str = ""


def is_partition(name: str) -> bool:
    return "=" in name[1:] and not name.startswith(".")


def is_part(path: str) -> bool:
    """Whether a job could publish a file there."""
    named = r"([^/]+=[^/]*/)*part-[^/]*-[0-9a-f]{16,32}\.[^/]+"
    return bool(re.fullmatch(rf"{named}|part-\d+(\.\w+)?|{SUCCESS}", path))


def is_own_part(path: str) -> bool:
    """Whether a job wrote the file, by its name. Such CSV has the plain dialect, and no guarded formulas."""
    return bool(re.search(r"(?:^|/)part-[\d-]+-\w+-[0-9a-f]{16,32}\.[^/]+$", path))


def stem_of(stage: tuple[int, int], unit: tuple[int, int], start: int, number: int) -> str:
    """Stems sort as their records do. `stage` and `unit` each say which of how many."""
    branch = f"{stage[0]:0{len(str(stage[1]))}}-" if stage[1] > 1 else ""
    return f"part-{branch}{unit[0]:0{max(5, len(str(unit[1])))}}-{_sortable(start)}{_sortable(number)}"


def _sortable(number: int) -> str:
    """A letter for the number of digits, and then the digits."""
    return f"{chr(ord('a') + len(str(number)) - 1)}{number}"
