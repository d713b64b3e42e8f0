"""A scan checks just the columns that it reads, and must notice any damage that could reach it."""

import random

import pyarrow as pa

from ringmr.data.encoding.blocks import checksum
from ringmr.data.formats.tables import TablePacker
from ringmr_node.frontends.sql.inputs import columns_in
from ringmr_node.worker.protocol import Damaged, Extent


def test_a_damaged_block_never_gives_other_rows(tmp_path):
    draw, packer, path = random.Random(0), TablePacker(), tmp_path / "block"
    table = pa.table({name: [draw.getrandbits(40) for _ in range(5000)] for name in "abc"})
    (block,) = [*packer.add(table), *packer.flush()]
    size = len(block.data)
    extent, noticed = Extent(str(path), 0, size, checksum(block.data), block.records), []
    for at in [*range(0, 500, 3), *range(size - 60, size), *draw.sample(range(size), 100)]:
        damaged = bytearray(block.data)
        damaged[at] ^= 1 << draw.randrange(8)
        path.unlink(missing_ok=True)
        path.write_bytes(damaged)
        try:
            assert columns_in(extent, {"b": "int64"}) == table.select(["b"])
        except Damaged:
            noticed.append(at)
    assert any(size // 3 < at < 2 * size // 3 for at in noticed)
    assert not any(1000 < at < size // 3 for at in noticed)
