"""The blocks of some of a dataset's files. A block that they share with other files is copied in part."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, compress

from msgspec.structs import replace

from ringmr.data.encoding.blocks import BLOCK_BYTES, BLOCK_BYTES_MAX, Packed, Packer, Span, unpack
from ringmr.data.formats.transfer import INLINE_BYTES_MAX
from ringmr.model.manifest import Block, Manifest
from ringmr_node.store.manifests.pages import Draft
from ringmr_node.store.manifests.root import part_of, summed_up

Spans = list[tuple[Span, memoryview]]


def packed(encoding: str, spans: Spans) -> tuple[bytes, int]:
    """One block, and its number of records. No record is decoded."""
    packer = Packer(encoding)
    packer.room = 2 * BLOCK_BYTES_MAX
    blocks: list[Packed] = []
    for span, data in spans:
        blocks += packer.add(data, span.records, span.path, span.line, span.notes)
    blocks += packer.flush()
    (block,) = blocks
    return block.data, block.records


def _ends_of(whole: Manifest) -> list[int]:
    return list(accumulate(file.records for file in whole.files))


def _with_files(blocks: list[Block], ends: list[int]) -> Iterator[tuple[Block, int, range]]:
    """Each block with the position of its first record, and the files that it may have a part of."""
    start = 0
    for block in blocks:
        # A file that ends or begins just where the block does may have a span of no records in it.
        near = range(bisect_left(ends, start), min(len(ends), bisect_right(ends, start + block.records) + 1))
        continues_a_file = not block.records and block.size >= BLOCK_BYTES
        yield block, start, near[:1] if continues_a_file else near
        start += block.records


def divided(whole: Manifest, kept: list[bool]) -> set[Block]:
    """The indirect blocks of which only a part may be kept."""
    found = _with_files(whole.blocks, _ends_of(whole))
    return {block for block, _, near in found if block.listed and len({kept[at] for at in near}) > 1}


class Slicer:
    """Remembers the copies that it has made, so that a removal which must start again is quick."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._copies: dict[tuple[str, tuple[bool, ...]], Block] = {}
        self._inline_room = INLINE_BYTES_MAX

    async def blocks_of(self, whole: Manifest, kept: list[bool]) -> list[Block | None]:
        """In the place of each block, what the files that are `kept` have of it."""
        ends, blocks = _ends_of(whole), list[Block | None]()
        for block, start, near in _with_files(whole.blocks, ends):
            if len(fates := {kept[at] for at in near}) < 2:
                blocks.append(block if any(fates) else None)
            elif block.listed:  # In a stored manifest it is of one job's output.
                owner = bisect_right(ends, start)
                assert start + block.records <= ends[owner]
                blocks.append(block if kept[owner] else None)
            else:
                blocks.append(await self._sliced(whole, kept, ends, near, block, start))
        return blocks

    async def _sliced(
        self, whole: Manifest, kept: list[bool], ends: list[int], near: range, block: Block, position: int
    ) -> Block | None:
        encoding, spans = unpack(await self._draft.pages.blocks.load(block))
        by_path, wanted = {whole.files[at].path: at for at in near}, []
        for span, _ in spans:
            if span.records:
                owner = bisect_right(ends, position)
            elif (owner := by_path.get(span.path, -1)) < 0:  # A job's empty table, which keeps its columns.
                owner = next(
                    (at for at in near if whole.files[at].is_output and ends[at] >= position), near[0]
                )
            wanted.append(kept[owner])
            position += span.records
        if all(wanted) or not any(wanted):
            return block if any(wanted) else None
        if (key := (block.name, tuple(wanted))) not in self._copies:
            data, records = packed(encoding, list(compress(spans, wanted)))
            if is_inline := len(data) <= self._inline_room:
                self._inline_room -= len(data)
            self._copies[key] = await self._draft.block(data, records, is_inline)
        return self._copies[key]

    @staticmethod
    def manifest_of(whole: Manifest, blocks: list[Block | None], kept: list[bool]) -> Manifest:
        """A block's bounds hold for any part of it."""
        pairs = zip(whole.blocks, blocks, strict=True)
        bounds = {new.name: whole.bounds[old.name] for old, new in pairs if new and old.name in whole.bounds}
        files = list(compress(whole.files, kept))
        return summed_up(part_of(replace(whole, bounds=bounds), list(filter(None, blocks)), files), whole)
