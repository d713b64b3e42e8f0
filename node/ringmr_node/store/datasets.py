"""Datasets: names whose record holds a manifest, so that they appear and change atomically."""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict, NotFound, Unavailable
from ringmr.plan import Output
from ringmr.protocol.manifest import Commit, DatasetInfo, Manifest, appended, check_name, name_taken
from ringmr_node.ring.ring import Ring
from ringmr_node.ring.tasks import now
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.leases import LEASE_SECONDS, Leases
from ringmr_node.store.records.records import Records
from ringmr_node.store.records.shelves import Entry, Record

SPACE = "dataset"
_UPLOADS_KEPT = 32


class Head(Struct, frozen=True):
    info: DatasetInfo | None = None  # None while the name is free.
    generation: int = 0  # Of the latest contents.
    reserved: int = 0  # The highest generation handed out.
    writer: str | None = None  # The job that it was handed to.
    uploads: list[str] = []  # The latest to be committed, so that a resend changes nothing.


def _head(entry: Entry | None) -> Head:
    return msgspec.msgpack.decode(entry.head or entry.body, type=Head) if entry else Head()


def _manifest(entry: Entry) -> Manifest:
    return msgspec.msgpack.decode(entry.body, type=Manifest)


def manifest_in(entry: Entry) -> Manifest | None:
    return _manifest(entry) if _head(entry).info else None


def _absent(name: str) -> NotFound:
    return NotFound(f"there is no dataset {name!r}")


class Datasets:
    def __init__(self, ring: Ring, records: Records, blocks: Blocks, leases: Leases) -> None:
        self._ring = ring
        self._records = records
        self._blocks = blocks
        self._leases = leases

    async def head(self, name: str) -> Head:
        return _head(await self._records.read(SPACE, check_name(name)))

    async def manifest(self, name: str) -> Manifest:
        entry = await self._records.read(SPACE, check_name(name))
        if entry and (manifest := manifest_in(entry)):
            return manifest
        raise _absent(name)

    async def all(self) -> list[DatasetInfo]:
        heads = (_head(Entry(head)) for head in (await self._records.heads(SPACE)).values())
        return [head.info for head in heads if head.info]

    def _entry(self, name: str, head: Head, manifest: Manifest | None) -> Entry:
        if manifest is None:
            return Entry(b"", msgspec.msgpack.encode(replace(head, info=None)))  # Listings do not read it.
        info = DatasetInfo(
            name, manifest.format, manifest.size, manifest.records, len(manifest.files), self._ring.wall()
        )
        return Entry(
            msgspec.msgpack.encode(replace(head, info=info)),
            msgspec.msgpack.encode(manifest),
            manifest.segments,
        )

    async def _update(self, name: str, change: Callable[[Head, Entry | None], Entry | None]) -> Head:
        def apply(record: Record) -> Entry | None:
            return change(_head(record.entry), record.entry)

        return _head(await self._records.update(SPACE, check_name(name), apply))

    async def commit(self, commit: Commit) -> DatasetInfo:
        def change(head: Head, entry: Entry | None) -> Entry | None:
            if commit.upload in head.uploads:
                return entry
            if now() > deadline:  # This node was frozen or cut off, and the blocks may be gone by now.
                raise Unavailable("the upload's lease ran out before it got its name")
            manifest = commit.manifest
            if entry and head.info and commit.mode == "create":
                raise name_taken(commit.name)
            if entry and head.info and commit.mode == "append":
                manifest = appended(commit.name, _manifest(entry), manifest)
            uploads = [*head.uploads, commit.upload][-_UPLOADS_KEPT:]
            return self._entry(
                commit.name, Head(None, head.reserved + 1, head.reserved + 1, None, uploads), manifest
            )

        # The client's lease ends when it gives up, but this write may take effect even then.
        lease, deadline = self._ring.new_id(), now() + LEASE_SECONDS / 2
        self._leases.hold(lease, commit.manifest.segments)
        if missing := await self._blocks.confirm(commit.manifest.blocks, lease):
            self._leases.release(lease)
            raise Unavailable(
                f"block {missing[0].name} of the upload was lost before it ended; upload it again"
            )
        try:
            head = await self._update(commit.name, change)
        except (BadInput, Conflict):
            self._leases.release(lease)
            raise
        self._leases.release(lease)
        if head.info is None:
            raise _absent(commit.name)
        return head.info

    async def remove(self, name: str, request: str = "") -> None:
        """A resend with the same `request` id succeeds, and removes nothing newer."""

        def change(head: Head, entry: Entry | None) -> Entry | None:
            if request and request in head.uploads:
                return entry
            if head.info is None:
                raise _absent(name)
            uploads = [*head.uploads, request][-_UPLOADS_KEPT:]
            return self._entry(name, replace(head, uploads=uploads), None)

        await self._update(name, change)
        self._leases.release()

    async def reserve(self, name: str, job: str, overwrite: bool, after: str | None) -> Output:
        """Hand a job the next generation. Without `overwrite`, the last writer must be `after`."""

        def change(head: Head, entry: Entry | None) -> Entry | None:
            if head.writer == job:
                return entry
            if not overwrite and (head.info or head.writer != after):
                raise name_taken(name)
            head = replace(head, reserved=head.reserved + 1, writer=job)
            return replace(entry or Entry(b""), head=msgspec.msgpack.encode(head))

        return Output(name, (await self._update(name, change)).reserved, overwrite)

    async def publish(self, output: Output, manifest: Manifest) -> None:
        """Late or repeated, this overwrites nothing newer."""

        def change(head: Head, entry: Entry | None) -> Entry | None:
            if head.generation >= output.generation or (head.info and not output.overwrite):
                return entry
            return self._entry(output.name, replace(head, generation=output.generation), manifest)

        await self._update(output.name, change)
