"""A dataset's register: its head, which listings show, and the root of its manifest."""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import Conflict, DataLost, NotFound, Unavailable
from ringmr.model.dataset_files import origin_key, path_key
from ringmr.model.manifest import DatasetInfo, Manifest, StoredFile, check_name
from ringmr_node.cluster.ring import Ring
from ringmr_node.store.applied import Archive, Resendable
from ringmr_node.store.manifests import index, tree
from ringmr_node.store.manifests.pages import Pages
from ringmr_node.store.manifests.root import Root, labelled, root_of
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.storage import Entry, Register

SPACE = "dataset"
_EARLY_OUTPUT = "output"  # The file name of a job's output or of pairs, if `ringmr 1` stored them.


class DatasetHead(Struct, frozen=True):
    info: DatasetInfo | None = None  # None while the name is free.
    generation: int = 0  # Of the latest contents.
    reserved: int = 0  # The highest generation handed out.
    writer: str | None = None  # The job that it was handed to.
    uploads: list[str] = []  # The latest requests that took effect, so that a resend changes nothing.
    archived: int = 0  # The number of those before them.


Change = Callable[[DatasetHead, Entry | None], Entry | None]


class Outdated(Exception):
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


def absent(name: str) -> NotFound:
    return NotFound(f"there is no dataset {name!r}")


def check_new(files: list[StoredFile], present: list[StoredFile]) -> None:
    """Whoever sends `files` left out those that the dataset had then. Raises if one has come since."""
    paths = {file.path for file in present}
    origins = {(file.origin, file.generation) for file in present if file.origin}
    for file in files:
        if file.path in paths or (file.origin, file.generation) in origins:
            raise Conflict(f"the dataset has a file {file.path!r} already")


def entry_of(head: DatasetHead, root: Root | None) -> Entry:
    if root is None:
        return Entry(b"", msgspec.msgpack.encode(replace(head, info=None)))  # Listings do not read it.
    return Entry(msgspec.msgpack.encode(head), msgspec.msgpack.encode(root), root.holds)


def next_generation(head: DatasetHead) -> DatasetHead:
    return replace(head, generation=head.reserved + 1, reserved=head.reserved + 1, writer=None)


class Heads:
    def __init__(self, ring: Ring, registers: Registers, pages: Pages) -> None:
        self.pages = pages
        self.on_long_tail: Callable[[str], None] = lambda name: None
        self._ring = ring
        self._registers = registers
        self._archive = Archive(registers, SPACE)

    async def head(self, name: str) -> DatasetHead:
        return head_of(await self._registers.read(SPACE, check_name(name)))

    async def root(self, name: str) -> Root | None:
        return root_in(await self._registers.read(SPACE, check_name(name)))

    async def indexed(self, name: str, root: Root, keys: list[str]) -> list[StoredFile]:
        try:
            return await index.find(self.pages, root.index, keys)
        except DataLost:
            if (now := await self.root(name)) and now.index == root.index:
                raise
            raise Unavailable(f"the dataset {name!r} changed while it was searched; ask again") from None

    async def present(self, name: str, root: Root, files: list[StoredFile]) -> list[StoredFile]:
        """The files of the index that `files` may clash with."""
        keys = [path_key(file.path) for file in files] + [
            origin_key(file.origin) for file in files if file.origin
        ]
        return await self.indexed(name, root, keys)

    def info(
        self, name: str, root: Manifest, *parts: Manifest, before: DatasetInfo | None = None
    ) -> DatasetInfo:
        size, records, files = (before.size, before.records, before.files) if before else (0, 0, 0)
        for part in parts:
            size, records, files = size + part.size, records + part.records, files + len(part.files)
        return DatasetInfo(name, root.format, size, records, files, self._ring.wall())

    def anew(self, name: str, head: DatasetHead, root: Root) -> Entry:
        return entry_of(replace(head, info=self.info(name, root, root)), root)

    async def update(self, name: str, change: Change) -> DatasetHead:
        def apply(register: Register) -> Entry | None:
            return change(head_of(register.entry), register.entry)

        entry = await self._registers.update(SPACE, check_name(name), apply)
        if entry and entry.head and len(entry.body) > tree.TAIL_BYTES_MAX:
            self.on_long_tail(name)
        return head_of(entry)

    async def update_once(self, name: str, request: str, change: Change) -> DatasetHead:
        """`change` gets a head that lists the request. It is not called if an earlier send took effect."""
        send = Resendable(self._archive, name, request)

        def apply(head: DatasetHead, entry: Entry | None) -> Entry | None:
            if send.was_applied(head.uploads, head.archived):
                return entry
            uploads, archived = send.added_to(head.uploads, head.archived)
            return change(replace(head, uploads=uploads, archived=archived), entry)

        return await send.run(lambda: self.update(name, apply))
