"""Choosing files of a dataset, and taking them out while others append."""

from collections.abc import Callable
from itertools import compress

from msgspec.structs import replace

from ringmr.errors import Conflict, NotFound
from ringmr.model.dataset_files import matcher
from ringmr.model.manifest import Manifest, StoredFile
from ringmr_node.cluster.ring import Ring
from ringmr_node.store.manifests import tree
from ringmr_node.store.manifests.heads import (
    DatasetHead,
    Heads,
    Outdated,
    absent,
    check_new,
    entry_of,
    next_generation,
    root_in,
)
from ringmr_node.store.manifests.root import extended
from ringmr_node.store.manifests.slicing import Slicer
from ringmr_node.store.registers.storage import Entry

_PATIENCE_MAX = 1024


def matching(name: str, files: list[StoredFile], glob: str) -> list[bool]:
    matches = matcher(glob)
    if not any(chosen := [matches(file.path) for file in files]):
        example = (
            f", such as {files[0].path!r}; `*` stays within a folder, and `**` does not" if files else ""
        )
        raise NotFound(
            f"no file of the dataset {name!r} matches {glob!r:.200}; it has {len(files):,}{example}"
        )
    return chosen


async def remove_files(
    ring: Ring,
    heads: Heads,
    name: str,
    request: str,
    choose: Callable[[list[StoredFile]], list[bool]],
    more: Manifest,
) -> tuple[DatasetHead, list[StoredFile]]:
    """Take the chosen files out and add `more`, in one write. What is appended meanwhile stays."""

    def look(head: DatasetHead, entry: Entry | None) -> Entry | None:
        raise Outdated(root_in(entry))

    def change(head: DatasetHead, entry: Entry | None) -> Entry | None:
        stored.check()
        if not (now := root_in(entry)) or now.edition != before.edition:
            raise Outdated(now)
        root = tree.with_later_appends(rest, before, now)
        check_new(more.files, [*indexed, *root.unindexed, *root.files])
        root = extended(root, more) if more.files else root
        info = heads.info(name, root, more, before=head.info)
        size, records = sum(file.size for file in gone), sum(file.records for file in gone)
        info = replace(
            info, size=info.size - size, records=info.records - records, files=info.files - len(gone)
        )
        return entry_of(replace(next_generation(head), info=info), root)

    async with heads.pages.drafting(more.segments) as draft:
        slicer = Slicer(draft)
        while True:
            try:
                return await heads.update_once(name, request, look), []
            except Outdated as outdated:
                if outdated.root is None:
                    raise absent(name) from None
                before = outdated.root
            draft.holds += before.holds
            loaded = await tree.load(heads.pages, before)
            files = loaded.manifest().files
            gone = list(compress(files, chosen := choose(files)))
            kept = [not each for each in chosen]
            rest = await tree.without(draft, loaded, kept, slicer, ring.new_id())
            indexed = await heads.present(name, rest, more.files)
            try:
                async with heads.pages.confirmation().of(draft.written + more.blocks) as stored:
                    return await heads.update_once(name, request, change), gone
            except Outdated:
                await heads.update(name, _with_more_patience)


def _with_more_patience(head: DatasetHead, entry: Entry | None) -> Entry | None:
    root = root_in(entry)
    return entry_of(head, replace(root, patience=min(_PATIENCE_MAX, 4 * root.patience))) if root else entry


def replaced(old: list[StoredFile], files: list[StoredFile]) -> list[bool]:
    wanted = {(file.path, file.checksum, file.generation) for file in old}
    if missing := wanted - {(file.path, file.checksum, file.generation) for file in files}:
        raise Conflict(
            f"the file {min(missing)[0]!r} cannot be replaced: another request has changed it, or a job that "
            "rewrote the dataset has mixed its records with others"
        )
    return [(file.path, file.checksum, file.generation) in wanted for file in files]
