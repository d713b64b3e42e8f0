"""What nodes tell clients about the ring."""

from msgspec import Struct


class Load(Struct, frozen=True):
    """What one node says about itself."""

    settled: bool
    tasks: int
    blocks: int
    block_bytes: int
    repair_backlog: int
    repaired_bytes: int  # Received by repair since the node started.
    disk_free: int
    memory: int


class NodeStatus(Struct, frozen=True):
    id: str
    url: str
    state: str
    workers: int
    load: Load | None = None


class RingStatus(Struct, frozen=True):
    id: str
    nodes: list[NodeStatus]
    settled: bool
    majority: bool
    epoch: int


class Losses(Struct, frozen=True):
    """What would be given up along with a dead node."""

    node: str
    datasets: list[str]
    jobs: list[str]
    partitions: int  # Those whose names and keys no other node holds.
    majority: bool
