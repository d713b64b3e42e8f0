"""What a backup's folder holds. Pure.

    backup-00000007.json      The head. That with the highest number is the backup, and names its catalog.
    data/00000005/3f/3f9a...  A block, a chunk of keys or a catalog that backup 5 wrote, by its SHA-256.

A backup refers only to files that it wrote and to files of the backup before it. So a file that backup 7
does not need is never needed again, and may be deleted however late, even while backup 8 runs.
"""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated

from msgspec import Meta, Struct, field

from ringmr.data.encoding.blocks import Bytes
from ringmr.model.manifest import Manifest, StoredFile

FORMAT = "ringmr backup 1"  # The version of everything here, and of the blocks and registers that it holds.
HEADS, DATA = "backup-", "data/"
_HEAD = r"backup-(\d{8})\.json"
_FILE = r"data/(\d{8})/[0-9a-f]{2}/[0-9a-f]{64}"
_OWN = re.compile(rf"(?:{_HEAD}|{_FILE})(\.[0-9a-f]+\.new)?")

Digest = str
DataPath = Annotated[str, Meta(pattern=rf"\A{_FILE}\Z")]


class Head(Struct, frozen=True):
    format: str
    ring: str
    job: str
    made: str
    catalog: DataPath
    losses: int = 0  # How often that ring had lost names and keys by then.


class File(Struct, frozen=True, array_like=True, gc=False):
    path: DataPath
    size: int
    version: str  # As it was listed. A file that has been touched since is written anew.


class SavedDataset(Struct, frozen=True):
    manifest: Manifest
    # The rest is what appends go by, as in a Root.
    absorber: str
    absorbed: list[StoredFile]
    partitions: tuple[str, ...]


class Definition(Struct, frozen=True):
    """A register that a front end keeps for a bucket, such as a design document."""

    space: str
    key: str
    head: bytes
    body: bytes


class SavedBucket(Struct):
    chunks: list[Digest] | None = (
        None  # Each is a list of [key, head, body]. None if it has only definitions.
    )
    definitions: list[Definition] = field(default_factory=list)


class Files(Struct):
    """The part of a catalog that tasks need."""

    files: dict[Digest, File] = field(default_factory=dict)


class Catalog(Files):
    """Until the tasks have run it is a draft, whose files and blocks are those of the backup before."""

    blocks: dict[str, Digest] = field(default_factory=dict)  # By their names in the manifests.
    datasets: dict[str, SavedDataset] = field(default_factory=dict)
    buckets: dict[str, SavedBucket] = field(default_factory=dict)

    def stored_blocks(self, dataset: str) -> list[str]:
        return [block.name for block in self.datasets[dataset].manifest.blocks if block.inline is None]

    def uncopied(self) -> dict[str, str]:
        """The blocks that have no file yet, in the order that tasks copy them, each with a dataset of its."""
        blocks = {block: name for name in self.datasets for block in self.stored_blocks(name)}
        return {block: name for block, name in blocks.items() if block not in self.blocks}

    def needed(self) -> dict[Digest, str]:
        """Each file, with what to call something that needs it."""
        needed = {
            self.blocks[block]: f"the dataset {name!r}"
            for name in self.datasets
            for block in self.stored_blocks(name)
        }
        for name, bucket in self.buckets.items():
            needed |= dict.fromkeys(bucket.chunks or (), f"the bucket {name!r}")
        return needed


class Copied(Struct, frozen=True, array_like=True):
    """What a backup's task reports of each block or chunk."""

    digest: Digest
    size: int
    bucket: str | None = None


class Wanted(Struct, frozen=True, array_like=True):
    """What a restore's task is told of each block or chunk."""

    path: str  # Empty for the one chunk of an empty bucket.
    owner: str  # What an error calls it.
    bucket: int | None = None  # Which of the target's.


def digest_of(data: Bytes) -> Digest:
    return sha256(data).hexdigest()


def head_path(number: int) -> str:
    return f"{HEADS}{number:08}.json"


def data_path(number: int, digest: Digest) -> str:
    return f"{DATA}{number:08}/{digest[:2]}/{digest}"


def latest_number(paths: Iterable[str]) -> int:
    """0 if there is no head."""
    return max((int(found[1]) for path in paths if (found := re.fullmatch(_HEAD, path))), default=0)


def superseded(paths: Iterable[str], number: int, needed: set[str]) -> list[str]:
    """What can go once that backup stands. A later backup's files stay, and so does what is no backup's."""
    own = ((path, _OWN.fullmatch(path)) for path in paths if path not in needed)
    return [path for path, found in own if found and int(found[1] or found[2]) <= number]
