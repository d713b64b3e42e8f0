"""Which space holds each bucket's keys, and which jobs are writing them.

Dropping or replacing a bucket points its name elsewhere, in one register. A space is a segment, so the
collector deletes it once neither a name nor a job refers to it.

Replicas and learners remember a name's space until the epoch ends, and so spare each operation a read.
In return a change counts only once all of them, in one epoch, have been told to forget the name.
Whoever finds a change that is not yet announced announces it, so nobody sees it any earlier.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import Conflict, NotFound
from ringmr.model.buckets import check_bucket
from ringmr.model.sinks import BucketTarget
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.store.applied import Archive, Resendable
from ringmr_node.store.leases import Leases
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.replica import Replica
from ringmr_node.store.registers.storage import Entry, Register

SPACE = "bucket"


class Writer(Struct, frozen=True):
    number: int
    digest: int  # Of all that the job is to write.
    segment: str
    published: bool = False  # Whether its replacement has been the bucket.


class BucketHead(Struct, frozen=True):
    segment: str | None = None  # None while there is no such bucket.
    numbered: int = 0  # The highest number given to a drop or a writer.
    generation: int = 0  # The number of the latest drop or replacement.
    announced: int = 0  # The latest generation that counts.
    writers: dict[str, Writer] = {}  # By job.
    drops: list[str] = []  # The latest requests, so that a resend drops nothing newer.
    archived: int = 0  # The number of those before them.


class ForgetBuckets(Request[None], frozen=True):
    epoch: int


def head_of(entry: Entry | None) -> BucketHead:
    return msgspec.msgpack.decode(entry.head or entry.body, type=BucketHead) if entry else BucketHead()


def _entry(head: BucketHead) -> Entry:
    data = msgspec.msgpack.encode(head)
    if head.segment:
        return Entry(data, b"", [head.segment])
    # Once a drop counts, listings need not read it.
    return Entry(data) if head.announced < head.generation else Entry(b"", data)


def no_such_bucket(name: str) -> NotFound:
    return NotFound(f"there is no bucket {name!r}")


def bucket_taken(name: str) -> Conflict:
    return Conflict(f"the bucket {name!r} exists; say whether to replace it, merge into it or reduce with it")


class Catalog:
    def __init__(self, ring: Ring, replica: Replica, registers: Registers, leases: Leases) -> None:
        self._ring = ring
        self._registers = registers
        self._leases = leases
        self._archive = Archive(registers, SPACE)
        self._known: dict[str, str] = {}
        ring.agreement.listeners.append(self._forget)
        replica.serve(ForgetBuckets, lambda request: self._forget())

    def _forget(self) -> None:
        self._known = {}  # A new dict, so that a read under way adds its result to the old one.

    async def segment(self, name: str, *, create: bool = False) -> str | None:
        """The segment of the bucket's space."""
        if segment := self._known.get(name):
            return segment
        known, layout = self._known, self._ring.layout
        head = await self._update(name, lambda head: self._created(head) if create else head)
        if head.segment and self._ring.me in layout.participants():
            known[name] = head.segment
        return head.segment

    async def create(self, name: str) -> bool:
        """False if the bucket exists."""
        segment = self._ring.new_id()
        head = await self._update(name, lambda head: head if head.segment else replace(head, segment=segment))
        return head.segment == segment

    async def segments(self) -> dict[str, str]:
        """Of every bucket."""
        heads = {name: head_of(Entry(head)) for name, head in (await self._registers.heads(SPACE)).items()}
        for name, head in heads.items():
            if head.announced < head.generation:
                heads[name] = await self._update(name, lambda head: head)
        return {name: head.segment for name, head in heads.items() if head.segment}

    def _created(self, head: BucketHead) -> BucketHead:
        return head if head.segment else replace(head, segment=self._ring.new_id())

    async def _update(self, name: str, change: Callable[[BucketHead], BucketHead]) -> BucketHead:
        """Returns the head afterwards, once it counts."""

        async def apply(change: Callable[[BucketHead], BucketHead]) -> BucketHead:
            def on_register(register: Register) -> Entry | None:
                if (after := change(before := head_of(register.entry))) == before:
                    return register.entry
                return _entry(after)

            return head_of(await self._registers.update(SPACE, check_bucket(name), on_register))

        found = await apply(change)
        if found.announced < found.generation:
            await self._registers.retrying(
                lambda layout, tries: self._registers.ask_participants(layout, ForgetBuckets(layout.epoch))
            )
            await apply(lambda head: replace(head, announced=max(head.announced, found.generation)))
            self._leases.release()
        return found

    async def drop(self, name: str, request: str) -> None:
        send = Resendable(self._archive, name, request)

        def change(head: BucketHead) -> BucketHead:
            if send.was_applied(head.drops, head.archived):
                return head
            if head.segment is None:
                raise no_such_bucket(name)
            number, (drops, archived) = head.numbered + 1, send.added_to(head.drops, head.archived)
            return replace(
                head, segment=None, numbered=number, generation=number, drops=drops, archived=archived
            )

        await send.run(lambda: self._update(name, change))

    async def add_writer(self, job: str, output: BucketTarget, digest: int) -> dict[str, Writer]:
        """Make the job one of the bucket's writers unless it is one, and return them all."""

        def change(head: BucketHead) -> BucketHead:
            if job in head.writers:
                return head
            if output.mode == "create" and head.segment:
                raise bucket_taken(output.name)
            head = head if output.mode == "replace" else self._created(head)
            segment = output.segment if output.mode == "replace" else head.segment
            assert segment
            writer = Writer(head.numbered + 1, digest, segment)
            return replace(head, numbered=writer.number, writers={**head.writers, job: writer})

        return (await self._update(output.name, change)).writers

    async def remove_writers(self, name: str, ended: list[str]) -> None:
        await self._update(
            name,
            lambda head: replace(head, writers={j: w for j, w in head.writers.items() if j not in ended}),
        )

    async def publish(self, job: str, output: BucketTarget) -> str:
        """Make what the job wrote count, once, and give its segment. Raises Conflict if that is gone."""

        def change(head: BucketHead) -> BucketHead:
            writer = head.writers.get(job)
            if writer is None:  # It is removed only after its job has ended.
                return head
            if writer.published or writer.number == head.generation:
                return head
            if output.mode != "replace":
                is_stale = writer.segment != head.segment
            else:
                is_stale = writer.number < head.generation or output.base not in (None, head.segment or "")
            if is_stale:
                raise Conflict(
                    f"the bucket {output.name!r} was dropped or replaced while this job ran, so "
                    "the job's output is not there; run it again, or give it another output"
                )
            if output.mode != "replace":
                return head
            writers = {**head.writers, job: replace(writer, published=True)}
            return replace(head, segment=writer.segment, generation=writer.number, writers=writers)

        writer = (await self._update(output.name, change)).writers.get(job)
        return writer.segment if writer else ""
