"""Datasets: names whose register holds the root of a manifest, so that they appear and change atomically."""

from collections.abc import Callable
from functools import partial
from itertools import compress

import msgspec
from msgspec.structs import replace

from ringmr.errors import Conflict
from ringmr.model.dataset_files import DatasetFile, Present, keys_of, readings
from ringmr.model.manifest import Commit, DatasetInfo, Manifest, StoredFile, check_name, is_name, name_taken
from ringmr.model.sinks import DatasetTarget
from ringmr_node.cluster.ring import Ring
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.leases import Leases
from ringmr_node.store.manifests import index, removal, tree
from ringmr_node.store.manifests.heads import (
    SPACE,
    DatasetHead,
    Heads,
    Outdated,
    absent,
    check_new,
    entry_of,
    head_of,
    next_generation,
    root_in,
)
from ringmr_node.store.manifests.indirect import IndirectBlocks
from ringmr_node.store.manifests.pages import Pages
from ringmr_node.store.manifests.root import Root, absorbing, extended, labelled, root_of
from ringmr_node.store.manifests.sealing import Sealer
from ringmr_node.store.manifests.slicing import Slicer, divided
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.storage import Entry

_BY_JOB = "job "  # Begins the id under which a job's output is listed among the requests.
# An upload of more files and blocks waits so long for its seal, or the next appends would rewrite them all.
_LONG_TAIL_ITEMS, _SEAL_SECONDS = 1000, 60.0


def output_path(job: str) -> str:
    """Of a job's output among a dataset's files."""
    return f"job-{job}"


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


def _is_mixed(root: Root, found: Manifest) -> bool:
    """Whether the dataset holds anything but the rows of queries."""
    return root.format != "arrow" or not all(file.is_output for file in found.files)


class Datasets:
    def __init__(self, ring: Ring, registers: Registers, blocks: Blocks, leases: Leases) -> None:
        self.pages = Pages(ring, blocks, leases)
        self.indirect = IndirectBlocks(ring, self.pages)
        self._ring = ring
        self._registers = registers
        self._leases = leases
        self._heads = Heads(ring, registers, self.pages)
        self._sealer = Sealer(ring, self._heads)
        self.head, self.root = self._heads.head, self._heads.root

    async def all(self) -> list[DatasetInfo]:
        heads = (head_of(Entry(head)) for head in (await self._registers.heads(SPACE)).values())
        return [head.info for head in heads if head.info]

    async def resolve(self, reference: str) -> tuple[str, Root, str | None]:
        """The name, root and glob of `NAME` or `NAME?files=GLOB`. The longest name that exists is meant."""
        meanings = [each for each in readings(reference) if is_name(each[0])]
        for name, glob in sorted(meanings, key=lambda each: -len(each[0])):
            if root := await self.root(name):
                return name, root, glob
        raise absent(check_name(min((name for name, _ in readings(reference)), key=len)))

    async def _whole(self, root: Root) -> Manifest:
        with self._leases.holding(root.holds if root.is_paged else []):
            return await self.indirect.expanded((await tree.load(self.pages, root)).manifest())

    async def _compact(self, root: Root) -> Manifest:
        with self._leases.holding(root.holds if root.pages else []):
            return await self.indirect.load(root)

    async def contents(self, root: Root) -> tuple[Manifest, list[StoredFile]]:
        """All that its pages hold: its manifest as it is stored, and the files that a job has absorbed."""
        whole = await self._whole(root)
        indexed, own = await index.files_in(self.pages, root.index) if root.absorber else [], set(whole.files)
        return whole, [file for file in (*indexed, *root.unindexed) if file not in own]

    async def manifest(self, reference: str, glob: str | None = None, *, compact: bool = False) -> Manifest:
        """Of a dataset, or of the files that a glob chooses. Their blocks last as long as a lease does.

        A `compact` one may have indirect blocks.
        """
        name, root, glob = await self._chosen(reference, glob)
        load = self._compact if compact else self._whole
        if glob is None:
            found = await load(root)
        else:
            async with self.pages.drafting(root.holds) as draft:
                whole, slicer = await load(root), Slicer(draft)
                kept = removal.matching(name, whole.files, glob)
                whole = await self.indirect.expanded(whole, only=divided(whole, kept))
                found = slicer.manifest_of(whole, await slicer.blocks_of(whole, kept), kept)
                if draft.written:
                    self._leases.share(self._ring.new_id(), [block.segment for block in draft.written])
        if found.is_partial and "arrow" in found.formats and _is_mixed(root, found):
            found = replace(found, blocks=[replace(block, is_mixed=True) for block in found.blocks])
        if all(file.is_output for file in found.files):  # They are read as one job's result is.
            return replace(found, files=[], is_partial=found.is_partial and bool(found.schema))
        return found

    async def _chosen(self, reference: str, glob: str | None) -> tuple[str, Root, str | None]:
        if glob is None:
            return await self.resolve(reference)
        if root := await self.root(reference):
            return reference, root, glob
        raise absent(reference)

    async def files(self, reference: str, glob: str | None = None) -> list[DatasetFile]:
        name, root, glob = await self._chosen(reference, glob)
        files = (await self._compact(root)).files
        return list(
            map(
                DatasetFile.of,
                files if glob is None else compress(files, removal.matching(name, files, glob)),
            )
        )

    async def lookup(self, name: str, keys: list[str]) -> Present:
        """The dataset's format and columns, and its files that have any of these keys."""
        if not (root := await self.root(name)):
            raise absent(name)
        wanted = set(keys)
        files = [*await self._heads.indexed(name, root, keys), *root.unindexed, *root.files]
        found = [file for file in files if not wanted.isdisjoint(keys_of(file))]
        partitions = None if root.is_empty else root.partitions
        return Present(root.format, [], found, root.schema, is_partial=root.is_partial, partitions=partitions)

    async def names_in(self, entry: Entry) -> list[str]:
        """Of every stored block and page that a register's dataset needs. Raises if a page cannot be read."""
        if not (root := root_in(entry)):
            return []
        loaded = await tree.load(self.pages, root)
        blocks = await self.indirect.names_of(loaded.manifest().blocks)
        return [*loaded.pages, *await index.names_in(self.pages, root.index), *blocks]

    async def commit(self, commit: Commit) -> DatasetInfo:
        name, manifest = commit.name, labelled(commit.manifest, f"records-{commit.upload}")

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            stored.check()
            if head.info and commit.mode == "create":
                raise name_taken(name)
            return self._heads.anew(name, next_generation(head), root_of(manifest, edition))

        edition = self._ring.new_id()
        if commit.replaces:
            head, _ = await removal.remove_files(
                self._ring,
                self._heads,
                name,
                commit.upload,
                partial(removal.replaced, commit.replaces),
                manifest,
            )
        else:
            # The client's lease ends when it gives up, but this write may take effect even then.
            async with self.pages.confirmation().of(manifest.blocks) as stored:
                if commit.mode == "append":
                    head = await self._append(name, commit.upload, manifest, stored.check)
                else:
                    head = await self._heads.update_once(name, commit.upload, change)
                    self._leases.release()
        if len(manifest.files) + len(manifest.blocks) > _LONG_TAIL_ITEMS:
            await self._sealer.wait(name, _SEAL_SECONDS)
        return head.info or self._heads.info(name, manifest, manifest)  # A resend, after a removal.

    async def _append(
        self, name: str, request: str, more: Manifest, check: Callable[[], None]
    ) -> DatasetHead:
        searched, indexed, edition = "", list[StoredFile](), self._ring.new_id()
        new = [file for file in more.files if not file.is_output]  # An output's path is its own.

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            check()
            if not (root := root_in(entry)):
                return self._heads.anew(name, next_generation(head), root_of(more, edition))
            if not (new or more.records):  # The generation stays, so a job that is to replace it still may.
                return entry_of(head, root)
            if new and root.index != searched:
                raise Outdated(root)
            check_new(new, [*indexed, *root.unindexed, *root.files])
            root = extended(root, more)
            return entry_of(
                replace(next_generation(head), info=self._heads.info(name, root, more, before=head.info)),
                root,
            )

        while True:
            try:
                return await self._heads.update_once(name, request, change)
            except Outdated as outdated:
                assert outdated.root
                searched, indexed = outdated.root.index, await self._heads.present(name, outdated.root, new)

    async def append_output(self, job: str, name: str, result: Manifest) -> None:
        """Add a job's result to whatever the dataset holds by now, once. Nothing makes this refuse."""
        await self._append(name, _BY_JOB + job, labelled(result, output_path(job)), lambda: None)

    async def has_output(self, job: str, name: str) -> bool:
        if not (root := await self.root(name)):
            return False
        path = output_path(job)
        is_new = any(file.path == path for file in root.files)
        return is_new or any(file.path == path for file in (await self._compact(root)).files)

    async def remove_files(self, name: str, glob: str, request: str = "") -> list[DatasetFile]:
        """A resend with the same `request` id succeeds, and removes and lists nothing."""
        choose = partial(removal.matching, name, glob=glob)
        _, gone = await removal.remove_files(
            self._ring, self._heads, name, request or self._ring.new_id(), choose, Manifest("")
        )
        return list(map(DatasetFile.of, gone))

    async def remove(self, name: str, request: str = "") -> None:
        """A resend with the same `request` id succeeds, and removes nothing newer."""

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if head.info is None:
                raise absent(name)
            return entry_of(head, None)

        await self._heads.update_once(name, request or self._ring.new_id(), change)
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

        return (await self._heads.update(name, change)).reserved

    async def publish(self, job: str, output: DatasetTarget, manifest: Manifest) -> None:
        """Give a job's result its name, once. Raises Conflict if that would undo a write made meanwhile."""
        edition = self._ring.new_id()

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if head.generation == output.generation:
                return entry
            _check_publishable(head_of(entry), output)
            root = root_of(labelled(manifest, output_path(job)), edition)
            if output.base is not None and (old := root_in(entry)):
                root = absorbing(old, root, output_path(job))
            return self._heads.anew(output.name, replace(head, generation=output.generation), root)

        await self._heads.update_once(output.name, _BY_JOB + job, change)
