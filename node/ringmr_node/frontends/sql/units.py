"""How a table is divided among tasks. DuckDB is quick and each task has a fixed cost, so units are large."""

from ringmr.model.manifest import Block
from ringmr.model.plan import InputSplit
from ringmr_node.frontends.sql.calls import Table
from ringmr_node.planner.sizing import Capacity

UNIT_BYTES_MIN = 2 << 20
UNIT_BYTES_MAX = 256 << 20  # Of Parquet, of which a task reads only some columns, and parses nothing.
_OTHER_UNIT_BYTES_MAX = 64 << 20  # Raising it makes a death cost more.
_COPIES = 3  # A ring of no more nodes has every block everywhere.

# Gives a stage that reads no table its one task.
NOTHING = InputSplit([Block("0" * 16, 0, 0, 1, 1, b"\0")], 0, 1)


def units_of(
    table: Table, capacity: Capacity, least: int = UNIT_BYTES_MIN, most: int = UNIT_BYTES_MAX
) -> list[InputSplit]:
    if table.parts:
        return capacity.units(table.parts)
    size = sum(block.size for block in table.blocks)
    most = most if table.bounds else min(most, _OTHER_UNIT_BYTES_MAX)
    turns = max(1, -(-size // (capacity.workers * most)))
    count = max(1, min(turns * capacity.workers, size // least))
    groups: list[list[Block]] = []
    passed, share = 0, -1
    for block in table.blocks:
        previous, share = share, (2 * passed + block.size) * count // (2 * size)
        passed += block.size
        if share != previous or (
            capacity.nodes > _COPIES and block.size >= least and block.placement != groups[-1][-1].placement
        ):
            groups.append([])
        groups[-1].append(block)
    return [InputSplit(group, 0, rows) for group in groups if (rows := sum(block.records for block in group))]
