"""What nodes tell clients about the ring."""

from typing import Literal

from msgspec import Struct

# An error stops work. A warning puts data at risk. A notice needs only patience.
Severity = Literal["error", "warning", "notice"]


class Usage(Struct, frozen=True, kw_only=True):
    """Of a node's process and its workers together."""

    memory: int = 0
    memory_limit: int = 0
    cpu_seconds: float = 0.0  # Since the node started.


class Load(Usage, frozen=True, kw_only=True):
    """What one node says about itself."""

    settled: bool
    uptime: float
    tasks: int
    jobs: int  # The ring's unfinished ones, as far as this node knows.
    deleted_jobs: int = 0  # Since it started, of those that it stored.
    blocks: int
    block_bytes: int
    repair_backlog: int
    repaired_bytes: int  # Received by repair since the node started.
    shuffled: dict[str, int]  # Bytes of pieces sent to each peer since then.
    detours: dict[str, str]  # The peers that it cannot reach directly, each with the one that it goes by.
    disk_free: int
    version: str
    python: str
    cache_bytes: int = 0  # Its share of the ring's.


class NodeStatus(Struct, frozen=True):
    id: str
    url: str
    state: str
    workers: int
    zone: str
    partitions: list[int] = []  # Those from which it is the first node clockwise.
    held: int = 0  # How many partitions' records it holds.
    load: Load | None = None
    gpus: int = 0
    spot: bool = False


class Problem(Struct, frozen=True):
    kind: str
    severity: Severity
    message: str
    advice: str
    nodes: list[str] = []


class RingStatus(Struct, frozen=True):
    id: str
    nodes: list[NodeStatus]
    settled: bool
    majority: bool
    epoch: int
    partitions: int
    node: str  # The one that answered,
    time: float  # and its clock.
    problems: list[Problem] = []  # The worst first.
    cache_bytes: int = 0  # Of one copy of the output that is kept for `reuse` and `resume`.


class Losses(Struct, frozen=True):
    """What no node in reach holds, and so would be given up along with a dead node."""

    node: str  # That dead node, if one was named.
    datasets: list[str]
    jobs: list[str]
    partitions: int  # Those whose names and keys no node in reach holds.
    majority: bool
    holders: list[str] = []  # The dead nodes that hold those.
    has_lost_keys: bool = False  # With nodes that were forgotten, and nobody has restored or accepted that.
