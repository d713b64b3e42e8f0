"""What a node has its workers do in an output folder, since it never waits for a user's files itself."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from ringmr.data.filesystems.compression import compression_of
from ringmr.data.folders.interface import Folder
from ringmr.data.folders.local import LocalFolder
from ringmr.data.folders.places import check_unprotected
from ringmr.errors import BadInput, Conflict, Unavailable
from ringmr.model.files import Access
from ringmr.model.folders import Leftover, Listed, Staged
from ringmr.model.limits import BATCH_CALL_SECONDS_MAX
from ringmr.model.schema import Schema
from ringmr.model.sinks import FolderTarget
from ringmr.urls import is_url
from ringmr_node.connectors.folders import decisions
from ringmr_node.connectors.folders.decisions import Decision
from ringmr_node.worker.protocol import R, WorkerCall


def folder_of(target: FolderTarget, access: Access | None, is_first_contact: bool = False) -> Folder:
    if not is_url(target.path):
        return LocalFolder(target.path, target.staging)
    from ringmr.data.folders.s3 import S3Folder

    return S3Folder(target.path, target.staging, access or Access(), is_first_contact)


class Place(Struct, frozen=True):
    target: FolderTarget
    access: Access | None


class FolderCall(WorkerCall[R], frozen=True):
    seconds = BATCH_CALL_SECONDS_MAX
    doing = "the work in the output folder"
    is_before_job: ClassVar[bool] = False  # Then the user hears of any trouble at once.
    place: Place

    def run(self) -> R:
        folder = folder_of(self.place.target, self.place.access, self.is_before_job)
        try:
            with folder.guarded():
                return self.on(folder)
        except Unavailable as error:
            raise (BadInput(str(error)) if self.is_before_job else error) from None

    def on(self, folder: Folder) -> R:
        raise NotImplementedError


class Locate(FolderCall[str], frozen=True):
    """The folder's one true path. Raises unless this node sees what the client does, and may write there."""

    data_directory: str

    def on(self, folder: Folder) -> str:
        target = self.place.target
        if target.proof and not os.path.lexists(target.proof):
            raise BadInput(
                f"{target.path} is not the folder that the client sees; use a shared disk, or s3://"
            )
        path, data = os.path.realpath(target.path), os.path.realpath(self.data_directory)
        if any(map(_is_data_directory, [Path(path), *Path(path).parents])):
            raise BadInput(f"{path} is in a node's data directory, so it is no folder for a job's output")
        if target.mode != "error":
            check_unprotected(path, [(os.path.expanduser("~"), "a home"), (data, "a node's data directory")])
        return path


def _is_data_directory(folder: Path) -> bool:
    """By its stamp, since it may be that of another node on this machine."""
    with suppress(OSError):
        if (stamp := folder / "format").is_file():
            with stamp.open("rb") as file:
                return re.fullmatch(rb"ringmr \d+\n", file.read(32)) is not None
    return False


def _contents(target: FolderTarget, folder: Folder) -> tuple[list[Listed], Schema]:
    """And the schema that new files must have, if the folder has one and keeps it."""
    listing = list(islice(decisions.counted(folder.listing()), 1 if target.mode == "error" else None))
    decisions.check_contents(target, listing)
    files = decisions.data_files(listing)
    if target.mode == "overwrite" or target.format in ("jsonl", "text") or not files:
        return listing, {}
    from ringmr.data.folders.part_files import schema_in

    with folder.open(files[0]) as file:
        schema = schema_in(file, f"{target.path}/{files[0]}", target.format, compression_of(files[0]))
    return listing, {name: kind for name, kind in schema.items() if name not in target.partition_by}


class Begin(FolderCall[tuple[bool, Schema]], frozen=True):
    """Gives whether the folder is new, and its schema."""

    is_before_job = True

    def on(self, folder: Folder) -> tuple[bool, Schema]:
        schema = _contents(self.place.target, folder)[1]
        return folder.begin(), schema


class CheckBegun(FolderCall[None], frozen=True):
    is_before_job = True

    def on(self, folder: Folder) -> None:
        folder.check_begun()


class Decide(FolderCall[Decision], frozen=True):
    staged: list[Staged]

    def on(self, folder: Folder) -> Decision:
        target = self.place.target
        folder.check_begun()
        listing, schema = _contents(target, folder)
        if schema and schema != target.schema:
            raise Conflict(f"the columns of {target.path} changed while the job ran")
        marker = folder.stage_marker(b"" if target.is_hadoop else f"{target.staging}\n".encode())
        decision = decisions.decide(target, self.staged, listing, marker)
        folder.check_changes(decision.publish, decision.delete)
        return decision


class RetireMarker(FolderCall[None], frozen=True):
    version: str | None

    def on(self, folder: Folder) -> None:
        folder.retire_marker(self.version)


class Publish(FolderCall[None], frozen=True):
    files: list[Staged]

    def on(self, folder: Folder) -> None:
        folder.publish(self.files)


class Delete(FolderCall[None], frozen=True):
    paths: list[str]

    def on(self, folder: Folder) -> None:
        folder.delete(self.paths)


class ListLeftovers(FolderCall[list[Leftover]], frozen=True):
    def on(self, folder: Folder) -> list[Leftover]:
        return folder.leftovers()


class Discard(FolderCall[None], frozen=True):
    leftovers: list[Leftover]
    if_empty_too: bool

    def on(self, folder: Folder) -> None:
        folder.discard(self.leftovers, self.if_empty_too)


FILES_PER_CALL = 256  # Other requests wait for a call, and get their turn between two.


def steps_of(place: Place, decision: Decision) -> list[FolderCall[None]]:
    """New files come before old ones go, so a folder that is left halfway has lost nothing."""
    publish, delete, step = decision.publish, decision.delete, FILES_PER_CALL
    return [
        RetireMarker(place, decision.old_marker),
        *(Publish(place, publish[at : at + step]) for at in range(0, len(publish), step)),
        *(Delete(place, delete[at : at + step]) for at in range(0, len(delete), step)),
        Publish(place, [decision.marker]),
    ]
