"""Finding a dataset's files by key, without reading them all.

The index is a trie over the keys' hashes, in which every page has a buffer of entries. New ones go to
the top page, and move down only when it overflows, so a page is rewritten once for many files.
"""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ringmr.data.encoding.blocks import checksum
from ringmr.model.dataset_files import keys_of
from ringmr.model.manifest import StoredFile
from ringmr_node.cluster.tasks import all_of
from ringmr_node.store.manifests.pages import Draft, Page, Pages

ENTRIES_MAX = 1024  # In a page. Raising it makes fewer pages, and each seal writes more.
_DIGIT_BITS = 3
_COPIES_MAX = 16  # Of the files with one name and content, a lookup gives only so many, the newest first.

Entry = tuple[int, bytes]
_decode = msgspec.msgpack.Decoder(StoredFile).decode


def _hash(key: str) -> int:
    return checksum(key.encode())


def _digit(hash: int, depth: int) -> int:
    return hash >> depth * _DIGIT_BITS & (1 << _DIGIT_BITS) - 1


def _by_digit(entries: list[Entry], depth: int) -> dict[int, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[_digit(entry[0], depth)].append(entry)
    return groups


def entries_of(files: Iterable[StoredFile]) -> list[Entry]:
    encoded = ((file, msgspec.msgpack.encode(file)) for file in files)
    return [(_hash(key), data) for file, data in encoded for key in keys_of(file)]


async def find(pages: Pages, top: str, keys: list[str]) -> list[StoredFile]:
    """May also give a file whose key only has the same hash."""
    room = {_hash(key): _COPIES_MAX if key.startswith("content ") else 1 << 62 for key in keys}
    found: dict[bytes, None] = {}

    async def search(name: str, hashes: set[int], depth: int) -> None:
        page = await pages.read(name)
        for hash, file in reversed(page.entries):
            if hash in hashes and room[hash]:
                room[hash] -= 1
                found[file] = None
        below = defaultdict(set)
        for hash in hashes if page.children else ():
            if room[hash] and (child := page.children[_digit(hash, depth)]):
                below[child].add(hash)
        for child in sorted(below):
            await search(child, below[child], depth + 1)

    if top and room:
        await search(top, set(room), 0)
    return list(map(_decode, found))


async def changed(draft: Draft, top: str, added: list[Entry], removed: list[Entry], depth: int = 0) -> str:
    """The top page of an index with these changes. An empty index has none."""
    if not (added or (removed and top)):
        return top
    page = await draft.pages.read(top) if top else Page()
    # By path, since a file's bytes change when a later version gives it more fields.
    gone = {(hash, _decode(data).path) for hash, data in removed}
    hashes = {hash for hash, _ in gone}
    entries = [
        e for e in page.entries if e[0] not in hashes or (e[0], _decode(e[1]).path) not in gone
    ] + added
    sinking: dict[int, list[Entry]] = {}
    if len(entries) > ENTRIES_MAX and (page.children or len({hash for hash, _ in entries}) > 1):
        groups, entries = sorted(_by_digit(entries, depth).items(), key=lambda each: len(each[1])), []
        for digit, group in groups:  # The largest go down, so that each page that is written gains much.
            if len(entries) + len(group) <= ENTRIES_MAX:
                entries += group
            else:
                sinking[digit] = group
    leaving = _by_digit(removed, depth)

    async def child(digit: int) -> str:
        name = page.children[digit] if page.children else ""
        return await changed(draft, name, sinking.get(digit, []), leaving.get(digit, []), depth + 1)

    digits = range(1 << _DIGIT_BITS)
    # Side by side at the top alone, which bounds the pages that are in memory.
    children = [await child(digit) for digit in digits] if depth else await all_of(map(child, digits))
    if entries == page.entries and children == (page.children or [""] * len(digits)):
        return top
    if not any(children):
        return await draft.page(Page(entries=entries)) if entries else ""
    return await draft.page(Page(children, entries=entries))


async def files_in(pages: Pages, top: str) -> list[StoredFile]:
    """The oldest first, as far as the index tells."""
    found = reversed(await pages.read_all(await names_in(pages, top)))
    return list(dict.fromkeys(_decode(file) for page in found for _, file in page.entries))


async def names_in(pages: Pages, top: str) -> list[str]:
    names, level = list[str](), [top]
    while level := list(filter(None, level)):
        names += level
        level = [child for page in await pages.read_all(level) for child in page.children]
    return names
