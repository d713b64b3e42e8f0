"""Large bytes that travel with a job as blocks. Each node joins them into one file, which workers map."""

from typing import Annotated

from msgspec import Meta, Struct

from ringmr.model.manifest import Block, Segment

EMBEDDED_BYTES_MAX = 1 << 20  # So much of a job's functions, and so much of its files, stays in its Plan.
FOLDER = "attachments"  # In a node's data directory.
FOLDER_VARIABLE = "RINGMR_ATTACHMENTS"  # Tells a worker, and the processes that it starts, where that is.

# A digest of the content. It names a file, so its form is checked wherever one is decoded.
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]


class Attachment(Struct, frozen=True, weakref=True):
    digest: Digest
    label: str  # What messages call it.
    segment: Segment
    blocks: tuple[Block, ...]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)


def segments_attached(attachments: tuple[Attachment, ...]) -> list[str]:
    """A small one has only an inline block, but its segment still keeps the nodes' files."""
    stored = {block.segment for each in attachments for block in each.blocks}
    return sorted(stored | {each.segment for each in attachments})
