"""Datasets: names whose register holds the root of a manifest, so that they appear and change atomically."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import compress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import Conflict, DataLost, NotFound, Unavailable
from ringmr.model.dataset_files import DatasetFile, Present, keys_of, matcher, origin_key, path_key, readings
from ringmr.model.manifest import Commit, DatasetInfo, Manifest, StoredFile, check_name, is_name, name_taken
from ringmr.model.sinks import DatasetTarget
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import quietly
from ringmr_node.store.applied import Archive, Resendable
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.leases import Leases
from ringmr_node.store.manifests import index, tree
from ringmr_node.store.manifests.pages import Confirmation, Pages
from ringmr_node.store.manifests.root import Root, absorbing, extended, labelled, root_of
from ringmr_node.store.manifests.slicing import Slicer
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.storage import Entry, Register

SPACE = "dataset"
_BY_JOB = "job "  # Begins the id under which a job's output is listed among the requests.
_EARLY_OUTPUT = "output"  # The file name of a job's output or of pairs, if `ringmr 1` stored them.
_PATIENCE_MAX = 1024
# An upload of more files and blocks waits so long for its seal, or the next appends would rewrite them all.
_LONG_TAIL_ITEMS, _SEAL_SECONDS = 1000, 60.0


class DatasetHead(Struct, frozen=True):
    info: DatasetInfo | None = None  # None while the name is free.
    generation: int = 0  # Of the latest contents.
    reserved: int = 0  # The highest generation handed out.
    writer: str | None = None  # The job that it was handed to.
    uploads: list[str] = []  # The latest requests that took effect, so that a resend changes nothing.
    archived: int = 0  # The number of those before them.


_Change = Callable[[DatasetHead, Entry | None], Entry | None]


class _Outdated(Exception):
    """A change was prepared for another root than the register has."""

    def __init__(self, root: Root | None) -> None:
        self.root = root


def head_of(entry: Entry | None) -> DatasetHead:
    return msgspec.msgpack.decode(entry.head or entry.body, type=DatasetHead) if entry else DatasetHead()


def root_in(entry: Entry | None) -> Root | None:
    if not (entry and head_of(entry).info):
        return None
    root = msgspec.msgpack.decode(entry.body, type=Root)
    return root if root.edition else root_of(labelled(root, _EARLY_OUTPUT), "first")


def output_path(job: str) -> str:
    """Of a job's output among a dataset's files."""
    return f"job-{job}"


def _absent(name: str) -> NotFound:
    return NotFound(f"there is no dataset {name!r}")


def _matching(name: str, files: list[StoredFile], glob: str) -> list[bool]:
    matches = matcher(glob)
    if not any(chosen := [matches(file.path) for file in files]):
        example = (
            f", such as {files[0].path!r}; `*` stays within a folder, and `**` does not" if files else ""
        )
        raise NotFound(
            f"no file of the dataset {name!r} matches {glob!r:.200}; it has {len(files):,}{example}"
        )
    return chosen


def _check_new(files: list[StoredFile], present: list[StoredFile]) -> None:
    """Whoever sends `files` left out those that the dataset had then. Raises if one has come since."""
    paths = {file.path for file in present}
    origins = {(file.origin, file.generation) for file in present if file.origin}
    for file in files:
        if file.path in paths or (file.origin, file.generation) in origins:
            raise Conflict(f"the dataset has a file {file.path!r} already")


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


def _entry(head: DatasetHead, root: Root | None) -> Entry:
    if root is None:
        return Entry(b"", msgspec.msgpack.encode(replace(head, info=None)))  # Listings do not read it.
    return Entry(msgspec.msgpack.encode(head), msgspec.msgpack.encode(root), root.holds)


def _next_generation(head: DatasetHead) -> DatasetHead:
    return replace(head, generation=head.reserved + 1, reserved=head.reserved + 1, writer=None)


class Datasets:
    def __init__(self, ring: Ring, registers: Registers, blocks: Blocks, leases: Leases) -> None:
        self.pages = Pages(ring, blocks, leases)
        self._ring = ring
        self._registers = registers
        self._blocks = blocks
        self._leases = leases
        self._archive = Archive(registers, SPACE)
        self._sealing: dict[str, asyncio.Task[None]] = {}

    async def head(self, name: str) -> DatasetHead:
        return head_of(await self._registers.read(SPACE, check_name(name)))

    async def root(self, name: str) -> Root | None:
        return root_in(await self._registers.read(SPACE, check_name(name)))

    async def all(self) -> list[DatasetInfo]:
        heads = (head_of(Entry(head)) for head in (await self._registers.heads(SPACE)).values())
        return [head.info for head in heads if head.info]

    async def resolve(self, reference: str) -> tuple[str, Root, str | None]:
        """The name, root and glob of `NAME` or `NAME?files=GLOB`. The longest name that exists is meant."""
        meanings = [each for each in readings(reference) if is_name(each[0])]
        for name, glob in sorted(meanings, key=lambda each: -len(each[0])):
            if root := await self.root(name):
                return name, root, glob
        raise _absent(check_name(min((name for name, _ in readings(reference)), key=len)))

    async def _whole(self, root: Root) -> Manifest:
        with self._leases.holding(root.holds if root.pages else []):
            return (await tree.load(self.pages, root)).manifest()

    async def manifest(self, reference: str, glob: str | None = None) -> Manifest:
        """Of a dataset, or of the files that a glob chooses. Their blocks last as long as a lease does."""
        name, root, glob = await self._chosen(reference, glob)
        if glob is None:
            found = await self._whole(root)
        else:
            async with self.pages.drafting(root.holds) as draft:
                whole, slicer = await self._whole(root), Slicer(draft)
                kept = _matching(name, whole.files, glob)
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
        raise _absent(reference)

    async def files(self, reference: str, glob: str | None = None) -> list[DatasetFile]:
        name, root, glob = await self._chosen(reference, glob)
        files = (await self._whole(root)).files
        return list(
            map(DatasetFile.of, files if glob is None else compress(files, _matching(name, files, glob)))
        )

    async def lookup(self, name: str, keys: list[str]) -> Present:
        """The dataset's format and columns, and its files that have any of these keys."""
        if not (root := await self.root(name)):
            raise _absent(name)
        wanted = set(keys)
        files = [*await self._indexed(name, root, keys), *root.unindexed, *root.files]
        found = [file for file in files if not wanted.isdisjoint(keys_of(file))]
        partitions = None if root.is_empty else root.partitions
        return Present(root.format, [], found, root.schema, is_partial=root.is_partial, partitions=partitions)

    async def _indexed(self, name: str, root: Root, keys: list[str]) -> list[StoredFile]:
        try:
            return await index.find(self.pages, root.index, keys)
        except DataLost:
            if (now := await self.root(name)) and now.index == root.index:
                raise
            raise Unavailable(f"the dataset {name!r} changed while it was searched; ask again") from None

    async def names_in(self, entry: Entry) -> list[str]:
        """Of every stored block and page that a register's dataset needs. Raises if a page cannot be read."""
        if not (root := root_in(entry)):
            return []
        loaded = await tree.load(self.pages, root)
        blocks = [block.name for block in loaded.manifest().blocks if block.inline is None]
        return [*loaded.pages, *await index.names_in(self.pages, root.index), *blocks]

    def _info(
        self, name: str, root: Manifest, *parts: Manifest, before: DatasetInfo | None = None
    ) -> DatasetInfo:
        size, records, files = (before.size, before.records, before.files) if before else (0, 0, 0)
        for part in parts:
            size, records, files = size + part.size, records + part.records, files + len(part.files)
        return DatasetInfo(name, root.format, size, records, files, self._ring.wall())

    def _anew(self, name: str, head: DatasetHead, root: Root) -> Entry:
        return _entry(replace(head, info=self._info(name, root, root)), root)

    async def _update(self, name: str, change: _Change) -> DatasetHead:
        def apply(register: Register) -> Entry | None:
            return change(head_of(register.entry), register.entry)

        entry = await self._registers.update(SPACE, check_name(name), apply)
        is_long = entry and entry.head and len(entry.body) > tree.TAIL_BYTES_MAX
        if is_long and name not in self._sealing:
            self._sealing[name] = self._ring.supervisor.spawn(quietly(self._seal(name)))
            self._sealing[name].add_done_callback(lambda _: self._sealing.pop(name))
        return head_of(entry)

    async def _update_once(self, name: str, request: str, change: _Change) -> DatasetHead:
        """`change` gets a head that lists the request. It is not called if an earlier send took effect."""
        send = Resendable(self._archive, name, request)

        def apply(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if send.was_applied(head.uploads, head.archived):
                return entry
            uploads, archived = send.added_to(head.uploads, head.archived)
            return change(replace(head, uploads=uploads, archived=archived), entry)

        return await send.run(lambda: self._update(name, apply))

    def _confirmation(self) -> Confirmation:
        return Confirmation(self._ring, self._blocks, self._leases)

    async def _seal(self, name: str) -> None:
        while (before := await self.root(name)) and tree.needs_seal(before):
            async with self.pages.drafting(before.holds) as draft:
                sealed = await tree.sealed(draft, before, self._ring.new_id())
                async with self._confirmation().of(draft.written) as stored:
                    await self._update(name, partial(_with_seal, before, sealed, stored))

    async def commit(self, commit: Commit) -> DatasetInfo:
        name, manifest = commit.name, labelled(commit.manifest, f"records-{commit.upload}")

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            stored.check()
            if head.info and commit.mode == "create":
                raise name_taken(name)
            return self._anew(name, _next_generation(head), root_of(manifest, edition))

        edition = self._ring.new_id()
        if commit.replaces:
            head, _ = await self._edit(name, commit.upload, partial(_replaced, commit.replaces), manifest)
        else:
            # The client's lease ends when it gives up, but this write may take effect even then.
            async with self._confirmation().of(manifest.blocks) as stored:
                if commit.mode == "append":
                    head = await self._append(name, commit.upload, manifest, stored.check)
                else:
                    head = await self._update_once(name, commit.upload, change)
                    self._leases.release()
        if len(manifest.files) + len(manifest.blocks) > _LONG_TAIL_ITEMS and name in self._sealing:
            await asyncio.wait([self._sealing[name]], timeout=_SEAL_SECONDS)
        return head.info or self._info(name, manifest, manifest)  # A resend, after a removal.

    async def _present(self, name: str, root: Root, files: list[StoredFile]) -> list[StoredFile]:
        """The files of the index that `files` may clash with."""
        keys = [path_key(file.path) for file in files] + [
            origin_key(file.origin) for file in files if file.origin
        ]
        return await self._indexed(name, root, keys)

    async def _append(
        self, name: str, request: str, more: Manifest, check: Callable[[], None]
    ) -> DatasetHead:
        searched, indexed, edition = "", list[StoredFile](), self._ring.new_id()
        new = [file for file in more.files if not file.is_output]  # An output's path is its own.

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            check()
            if not (root := root_in(entry)):
                return self._anew(name, _next_generation(head), root_of(more, edition))
            if not (new or more.records):  # The generation stays, so a job that is to replace it still may.
                return _entry(head, root)
            if new and root.index != searched:
                raise _Outdated(root)
            _check_new(new, [*indexed, *root.unindexed, *root.files])
            root = extended(root, more)
            return _entry(
                replace(_next_generation(head), info=self._info(name, root, more, before=head.info)), root
            )

        while True:
            try:
                return await self._update_once(name, request, change)
            except _Outdated as outdated:
                assert outdated.root
                searched, indexed = outdated.root.index, await self._present(name, outdated.root, new)

    async def append_output(self, job: str, name: str, result: Manifest) -> None:
        """Add a job's result to whatever the dataset holds by now, once. Nothing makes this refuse."""
        await self._append(name, _BY_JOB + job, labelled(result, output_path(job)), lambda: None)

    async def has_output(self, job: str, name: str) -> bool:
        if not (root := await self.root(name)):
            return False
        path = output_path(job)
        is_new = any(file.path == path for file in root.files)
        return is_new or any(file.path == path for file in (await self._whole(root)).files)

    async def remove_files(self, name: str, glob: str, request: str = "") -> list[DatasetFile]:
        """A resend with the same `request` id succeeds, and removes and lists nothing."""
        choose = partial(_matching, name, glob=glob)
        _, gone = await self._edit(name, request or self._ring.new_id(), choose, Manifest(""))
        return list(map(DatasetFile.of, gone))

    async def _edit(
        self, name: str, request: str, choose: Callable[[list[StoredFile]], list[bool]], more: Manifest
    ) -> tuple[DatasetHead, list[StoredFile]]:
        """Take the chosen files out and add `more`, in one write. What is appended meanwhile stays."""

        def look(head: DatasetHead, entry: Entry | None) -> Entry | None:
            raise _Outdated(root_in(entry))

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            stored.check()
            if not (now := root_in(entry)) or now.edition != before.edition:
                raise _Outdated(now)
            root = tree.with_later_appends(rest, before, now)
            _check_new(more.files, [*indexed, *root.unindexed, *root.files])
            root = extended(root, more) if more.files else root
            info = self._info(name, root, more, before=head.info)
            size, records = sum(file.size for file in gone), sum(file.records for file in gone)
            info = replace(
                info, size=info.size - size, records=info.records - records, files=info.files - len(gone)
            )
            return _entry(replace(_next_generation(head), info=info), root)

        async with self.pages.drafting(more.segments) as draft:
            slicer = Slicer(draft)
            while True:
                try:
                    return await self._update_once(name, request, look), []
                except _Outdated as outdated:
                    if outdated.root is None:
                        raise _absent(name) from None
                    before = outdated.root
                draft.holds += before.holds
                loaded = await tree.load(self.pages, before)
                files = loaded.manifest().files
                gone = list(compress(files, chosen := choose(files)))
                kept = [not each for each in chosen]
                rest = await tree.without(draft, loaded, kept, slicer, self._ring.new_id())
                indexed = await self._present(name, rest, more.files)
                try:
                    async with self._confirmation().of(draft.written + more.blocks) as stored:
                        return await self._update_once(name, request, change), gone
                except _Outdated:
                    await self._update(name, _with_more_patience)

    async def remove(self, name: str, request: str = "") -> None:
        """A resend with the same `request` id succeeds, and removes nothing newer."""

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if head.info is None:
                raise _absent(name)
            return _entry(head, None)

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
        edition = self._ring.new_id()

        def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if head.generation == output.generation:
                return entry
            _check_publishable(head_of(entry), output)
            root = root_of(labelled(manifest, output_path(job)), edition)
            if output.base is not None and (old := root_in(entry)):
                root = absorbing(old, root, output_path(job))
            return self._anew(output.name, replace(head, generation=output.generation), root)

        await self._update_once(output.name, _BY_JOB + job, change)


def _with_seal(
    before: Root, sealed: Root, stored: Confirmation, head: DatasetHead, entry: Entry | None
) -> Entry | None:
    stored.check()
    if not (now := root_in(entry)) or (now.edition, now.patience) != (before.edition, before.patience):
        return entry
    return _entry(head, tree.with_later_appends(sealed, before, now))


def _with_more_patience(head: DatasetHead, entry: Entry | None) -> Entry | None:
    root = root_in(entry)
    return _entry(head, replace(root, patience=min(_PATIENCE_MAX, 4 * root.patience))) if root else entry


def _replaced(replaced: list[StoredFile], files: list[StoredFile]) -> list[bool]:
    wanted = {(file.path, file.checksum, file.generation) for file in replaced}
    if missing := wanted - {(file.path, file.checksum, file.generation) for file in files}:
        raise Conflict(
            f"the file {min(missing)[0]!r} cannot be replaced: another request has changed it, or a job that "
            "rewrote the dataset has mixed its records with others"
        )
    return [(file.path, file.checksum, file.generation) in wanted for file in files]
