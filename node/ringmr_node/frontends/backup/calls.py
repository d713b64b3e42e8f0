"""What a node has its workers do in a backup's folder, since it never waits for a user's files itself."""

from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import BadInput, Changed, Conflict, NotFound
from ringmr.model.files import Access
from ringmr.model.limits import BATCH_CALL_SECONDS_MAX
from ringmr_node.frontends.backup import layout
from ringmr_node.frontends.backup.folder import BackupFolder
from ringmr_node.frontends.backup.layout import DATA, HEADS, Catalog, Copied, File, Files, Head
from ringmr_node.worker.protocol import R, WorkerCall


class Place(Struct, frozen=True):
    path: str
    access: Access | None
    is_first_contact: bool = False  # Then a server that is out of reach is reported at once.


class _Call(WorkerCall[R], frozen=True):
    seconds = BATCH_CALL_SECONDS_MAX
    doing = "the work in the backup's folder"
    place: Place

    def run(self) -> R:
        return self.on(BackupFolder(self.place.path, self.place.access, self.place.is_first_contact))

    def on(self, folder: BackupFolder) -> R:
        raise NotImplementedError


class LookFor(_Call[None], frozen=True):
    path: str

    def on(self, folder: BackupFolder) -> None:
        if not folder.files.has(self.path):
            raise BadInput(f"it does not see {folder.root}/{self.path}; use a shared disk, or s3://")


class Begun(Struct, frozen=True):
    number: int
    draft: str
    uncopied: dict[str, str]


class Begin(_Call[Begun], frozen=True):
    """Writes the draft, with what can be kept of the backup before."""

    contents: Catalog
    ring: str
    losses: int
    restored: str  # The job whose backup the ring was restored from. It may go on from that one.
    overwrite: bool

    def on(self, folder: BackupFolder) -> Begun:
        number, before = layout.latest_number(folder.files.listing(HEADS)), Catalog()
        if number and not self.overwrite:
            head = self._own_head(folder, number)
            with suppress(BadInput):  # Then everything is written anew.
                before = folder.read_catalog(head.catalog, Catalog)
        listed = folder.files.listing(DATA)
        files = {
            digest: file
            for digest, file in before.files.items()
            if listed.get(file.path) == (file.size, file.version)
        }
        blocks = {name: digest for name, digest in before.blocks.items() if digest in files}
        draft = replace(self.contents, files=files, blocks=blocks)
        return Begun(number + 1, folder.write_catalog(number + 1, draft), draft.uncopied())

    def _own_head(self, folder: BackupFolder, number: int) -> Head:
        advice = "choose another folder, or overwrite it with --overwrite"
        try:
            head = folder.read_head(number)
        except BadInput as error:
            raise BadInput(f"{error}; {advice}") from None
        if head.job == self.restored:
            return head
        if head.ring != self.ring:
            raise Conflict(f"{folder.root} holds the backup of another ring, made {head.made}; {advice}")
        if head.losses != self.losses:
            raise Conflict(
                f"the backup in {folder.root}, made {head.made}, may have the only copy of names and keys "
                f"that the ring lost when dead nodes were forgotten; restore it first, {advice}"
            )
        return head


class Finish(_Call[str], frozen=True):
    """Writes the catalog, if every file that it needs is there."""

    number: int
    draft: str
    copied: list[Copied]

    def on(self, folder: BackupFolder) -> str:
        catalog = folder.read_catalog(self.draft, Catalog)
        blocks = (each.digest for each in self.copied if each.bucket is None)
        catalog.blocks.update(zip(catalog.uncopied(), blocks, strict=True))
        for each in self.copied:
            if each.bucket is not None:
                chunks = catalog.buckets[each.bucket].chunks
                assert chunks is not None
                chunks.append(each.digest)
        sizes, listed, files = (
            {each.digest: each.size for each in self.copied},
            folder.files.listing(DATA),
            {},
        )
        for digest, owner in catalog.needed().items():
            kept = catalog.files.get(digest)
            path, size = (
                (kept.path, kept.size) if kept else (layout.data_path(self.number, digest), sizes[digest])
            )
            if path not in listed or listed[path].size != size:
                raise Conflict(f"{folder.root}/{path}, a part of {owner}, changed while the backup was made")
            files[digest] = kept or File(path, size, listed[path].version)
        names = (block for name in catalog.datasets for block in catalog.stored_blocks(name))
        catalog = replace(catalog, files=files, blocks={name: catalog.blocks[name] for name in names})
        return folder.write_catalog(self.number, catalog)


class Publish(_Call[None], frozen=True):
    """The one write that makes the new backup the folder's."""

    number: int
    head: Head

    def on(self, folder: BackupFolder) -> None:
        LookFor(self.place, self.head.catalog).on(folder)
        text = msgspec.json.format(msgspec.json.encode(self.head)) + b"\n"
        try:
            folder.files.put(layout.head_path(self.number), text, if_absent=True)
        except Changed:
            if folder.read_head(self.number) != self.head:
                raise Conflict(f"another ring has put its backup into {folder.root} meanwhile") from None


class Prune(_Call[None], frozen=True):
    number: int
    head: Head

    def on(self, folder: BackupFolder) -> None:
        needed = {file.path for file in folder.read_catalog(self.head.catalog, Files).files.values()}
        needed |= {self.head.catalog, layout.head_path(self.number)}
        for prefix in HEADS, DATA:
            folder.files.delete(layout.superseded(folder.files.listing(prefix), self.number, needed))


def _chosen(folder: BackupFolder, path: str, names: list[str]) -> Catalog:
    catalog = folder.read_catalog(path, Catalog)
    if not names:
        return catalog
    datasets, buckets = {}, {}
    for name in names:
        if name.startswith("bucket:") and (bare := name.removeprefix("bucket:")) in catalog.buckets:
            buckets[bare] = catalog.buckets[bare]
        elif (bare := name.removeprefix("dataset:")) in catalog.datasets:
            datasets[bare] = catalog.datasets[bare]
        else:
            known = ", ".join([*catalog.datasets, *(f"bucket:{each}" for each in catalog.buckets)])
            raise NotFound(f"the backup has no {name!r:.200}; it has {known or 'nothing':.500}")
    return replace(catalog, datasets=datasets, buckets=buckets)


class Open(_Call[tuple[Head, Catalog]], frozen=True):
    """The latest backup, if the files of those names are all there."""

    names: list[str]

    def on(self, folder: BackupFolder) -> tuple[Head, Catalog]:
        if not (number := layout.latest_number(folder.files.listing(HEADS))):
            raise NotFound(f"the nodes see no finished backup in {folder.root}: it has no {HEADS}*.json")
        head = folder.read_head(number)
        catalog, listed = _chosen(folder, head.catalog, self.names), folder.files.listing(DATA)
        for digest, owner in catalog.needed().items():
            file = catalog.files[digest]
            if file.path not in listed:
                raise folder.damaged(file.path, "is missing", owner)
            if (size := listed[file.path].size) != file.size:
                raise folder.damaged(file.path, f"has {size:,} bytes, not {file.size:,}", owner)
        return head, catalog


class Reopen(_Call[Catalog], frozen=True):
    catalog: str
    names: list[str]

    def on(self, folder: BackupFolder) -> Catalog:
        return _chosen(folder, self.catalog, self.names)
