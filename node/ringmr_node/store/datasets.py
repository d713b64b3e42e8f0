"""Datasets: names whose register holds a manifest, so that they appear and change atomically."""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import Conflict, NotFound, RingError, Unavailable
from ringmr.model.manifest import Commit, DatasetInfo, Manifest, appended, check_name, name_taken
from ringmr.model.sinks import DatasetTarget
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now
from ringmr_node.store.applied import Archive, Resendable
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.leases import LEASE_SECONDS, Leases
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.storage import Entry, Register

SPACE = "dataset"
_BY_JOB = "job "  # Begins the id under which a job's output is listed among the requests.


class DatasetHead(Struct, frozen=True):
    info: DatasetInfo | None = None  # None while the name is free.
    generation: int = 0  # Of the latest contents.
    reserved: int = 0  # The highest generation handed out.
    writer: str | None = None  # The job that it was handed to.
    uploads: list[str] = []  # The latest requests that took effect, so that a resend changes nothing.
    archived: int = 0  # The number of those before them.


_Change = Callable[[DatasetHead, Entry | None], Entry | None]


def head_of(entry: Entry | None) -> DatasetHead:
    return msgspec.msgpack.decode(entry.head or entry.body, type=DatasetHead) if entry else DatasetHead()


def _manifest(entry: Entry) -> Manifest:
    return msgspec.msgpack.decode(entry.body, type=Manifest)


def manifest_in(entry: Entry) -> Manifest | None:
    return _manifest(entry) if head_of(entry).info else None


def _absent(name: str) -> NotFound:
    return NotFound(f"there is no dataset {name!r}")


def _check_publishable(head: DatasetHead, output: DatasetTarget) -> None:
    """Once this refuses, it always will, so every node comes to the same outcome for the job."""
    if head.generation > output.generation or output.base not in (None, head.generation):
        last = head.uploads[-1] if head.uploads else ""
        change = f"was written by {last if last.startswith(_BY_JOB) else 'another request'}"
    elif head.info and not output.overwrite:
        change = "was created by another job"
    elif output.base is not None and output.overwrite and not head.info:
        change = "was removed"
    else:
        return
    raise Conflict(
        f"the dataset {output.name!r} {change} while this job ran, so the job's output was not stored; "
        "run it again, or give it another output"
    )


class Datasets:
    def __init__(self, ring: Ring, registers: Registers, blocks: Blocks, leases: Leases) -> None:
        self._ring = ring
        self._registers = registers
        self._blocks = blocks
        self._leases = leases
        self._archive = Archive(registers, SPACE)

    async def head(self, name: str) -> DatasetHead:
        return head_of(await self._registers.read(SPACE, check_name(name)))

    async def manifest(self, name: str) -> Manifest:
        entry = await self._registers.read(SPACE, check_name(name))
        if entry and (manifest := manifest_in(entry)):
            return manifest
        raise _absent(name)

    async def all(self) -> list[DatasetInfo]:
        heads = (head_of(Entry(head)) for head in (await self._registers.heads(SPACE)).values())
        return [head.info for head in heads if head.info]

    def _info(self, name: str, manifest: Manifest) -> DatasetInfo:
        return DatasetInfo(
            name, manifest.format, manifest.size, manifest.records, len(manifest.files), self._ring.wall()
        )

    def _entry(self, name: str, head: DatasetHead, manifest: Manifest | None) -> Entry:
        if manifest is None:
            return Entry(b"", msgspec.msgpack.encode(replace(head, info=None)))  # Listings do not read it.
        return Entry(
            msgspec.msgpack.encode(replace(head, info=self._info(name, manifest))),
            msgspec.msgpack.encode(manifest),
            manifest.segments,
        )

    async def _update(self, name: str, change: _Change) -> DatasetHead:
        def apply(register: Register) -> Entry | None:
            return change(head_of(register.entry), register.entry)

        return head_of(await self._registers.update(SPACE, check_name(name), apply))

    async def _update_once(self, name: str, request: str, change: _Change) -> DatasetHead:
        """`change` gets a head that lists the request. It is not called if an earlier send took effect."""
        send = Resendable(self._archive, name, request)

        def apply(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if send.was_applied(head.uploads, head.archived):
                return entry
            uploads, archived = send.added_to(head.uploads, head.archived)
            return change(replace(head, uploads=uploads, archived=archived), entry)

        return await send.run(lambda: self._update(name, apply))

    async def commit(self, commit: Commit) -> DatasetInfo:
        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if missing:
                raise Unavailable(
                    f"block {missing[0].name} of the upload was lost before it ended; upload it again"
                )
            if now() > deadline:  # This node was frozen or cut off, and the blocks may be gone by now.
                raise Unavailable("the upload's lease ran out before it got its name")
            manifest = commit.manifest
            if entry and head.info and commit.mode == "create":
                raise name_taken(commit.name)
            if entry and head.info and commit.mode == "append":
                manifest = appended(commit.name, old := _manifest(entry), manifest)
                if manifest == old:  # The generation stays, so a job that is to replace it still may.
                    return self._entry(commit.name, head, old)
            head = replace(head, generation=head.reserved + 1, reserved=head.reserved + 1, writer=None)
            return self._entry(commit.name, head, manifest)

        # The client's lease ends when it gives up, but this write may take effect even then.
        lease, deadline = self._ring.new_id(), now() + LEASE_SECONDS / 2
        self._leases.hold(lease, commit.manifest.segments)
        missing = await self._blocks.confirm(commit.manifest.blocks, lease)
        try:
            head = await self._update_once(commit.name, commit.upload, change)
        except RingError as error:
            if missing or not isinstance(error, Unavailable):
                self._leases.release(lease)
            raise
        self._leases.release(lease)
        return head.info or self._info(commit.name, commit.manifest)  # A resend, after a removal.

    async def remove(self, name: str, request: str = "") -> None:
        """A resend with the same `request` id succeeds, and removes nothing newer."""

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if head.info is None:
                raise _absent(name)
            return self._entry(name, head, None)

        await self._update_once(name, request or self._ring.new_id(), change)
        self._leases.release()

    async def reserve(self, name: str, job: str, overwrite: bool, after: str | None) -> int:
        """Hand a job the next generation. Without `overwrite`, the last writer must be `after`."""

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if head.writer == job:
                return entry
            if not overwrite and (head.info or head.writer != after):
                raise name_taken(name)
            head = replace(head, reserved=head.reserved + 1, writer=job)
            return replace(entry or Entry(b""), head=msgspec.msgpack.encode(head))

        return (await self._update(name, change)).reserved

    async def publish(self, job: str, output: DatasetTarget, manifest: Manifest) -> None:
        """Give a job's result its name, once. Raises Conflict if that would undo a write made meanwhile."""

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if head.generation == output.generation:
                return entry
            _check_publishable(head_of(entry), output)
            return self._entry(output.name, replace(head, generation=output.generation), manifest)

        await self._update_once(output.name, _BY_JOB + job, change)
