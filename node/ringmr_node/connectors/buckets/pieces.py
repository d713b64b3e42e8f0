"""The pieces that name or hold a bucket's keys are read by the node itself, and not by a worker."""

from ringmr.data.encoding.blocks import checksum
from ringmr_node.store.disk import Disk
from ringmr_node.worker.protocol import Damaged, Extent


async def read_piece(piece: Extent, disk: Disk) -> bytes:
    if piece.inline is not None:
        return piece.inline
    (data,) = await disk.read(piece.path.removeprefix(disk.locate("")), [(piece.offset, piece.size)])
    if checksum(data) != piece.checksum:
        raise Damaged(piece)
    return data
