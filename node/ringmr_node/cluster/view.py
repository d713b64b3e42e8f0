"""One node's picture of the ring at one moment, and where partitions belong in it."""

from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from hashlib import md5

from uhashring import HashRing
from xxhash import xxh3_64_intdigest

from ringmr.model.manifest import COPIES, PLACEMENTS
from ringmr.model.manifest import PARTITIONS as PARTITIONS
from ringmr_node.cluster.balance import balanced
from ringmr_node.cluster.members import Member, NodeId
from ringmr_node.cluster.zones import Zones, spread

_POINTS_PER_NODE = 64
_ORDERED_MAX = 12  # Only so many nodes are kept from a walk round the ring.


@lru_cache(maxsize=1 << 17)
def _point(key: object) -> int:
    """uhashring's own hash. Each change of members makes a new ring, of points that are mostly known."""
    return int.from_bytes(md5(str(key).encode(), usedforsecurity=False).digest())


class Circle:
    def __init__(self, nodes: tuple[tuple[NodeId, str], ...]) -> None:
        self._zones = dict(nodes)
        self._ring = HashRing(list(self._zones), vnodes=_POINTS_PER_NODE, hash_fn=_point)
        self._points = [node for _, node in self._ring.get_points()]
        self._count = min(len(nodes), _ORDERED_MAX)
        self._orders: dict[int, tuple[NodeId, ...]] = {}  # By place.
        self._walks: dict[int, tuple[NodeId, ...]] = {}  # By the point that follows a place.
        self._replica_sets: dict[int, list[tuple[NodeId, ...]]] = {}  # By the number of partitions.
        self.zones_needed = min(COPIES, len(set(self._zones.values())))

    def clockwise(self, place: int) -> tuple[NodeId, ...]:
        if place not in self._orders:
            self._orders[place] = self._walk(self._ring.get_node_pos(place)) if self._count else ()
        return self._orders[place]

    def replica_sets(self, partitions: int) -> list[tuple[NodeId, ...]]:
        if partitions not in self._replica_sets:
            orders = list(map(self.clockwise, range(partitions)))
            self._replica_sets[partitions] = balanced(orders, self._zones)
        return self._replica_sets[partitions]

    def _walk(self, first: int) -> tuple[NodeId, ...]:
        """The first three are in as many zones as can be, so the walk goes on until it has met those."""
        if first not in self._walks:
            met, zones = dict[NodeId, None](), set()
            for at in range(first - len(self._points), first):  # HashRing.range would copy all the points.
                met[node := self._points[at]] = None
                zones.add(self._zones[node])
                if len(met) >= self._count and len(zones) >= self.zones_needed:
                    break
            self._walks[first] = spread(met, self._zones.__getitem__, COPIES)[:_ORDERED_MAX]
        return self._walks[first]


_circle = lru_cache(maxsize=32)(Circle)


def place_of(placement: int, partitions: int) -> int:
    """Where on a circle something belongs. The blocks of format 1 have lower hashes, and go by partition."""
    return placement if placement in PLACEMENTS else placement % partitions


def circle_of(zones: Zones) -> Circle:
    return _circle(tuple(sorted(zones.items())))


class View:
    def __init__(
        self,
        me: NodeId,
        members: dict[NodeId, Member],
        partitions: int,
        unheard: frozenset[NodeId] = frozenset(),
        excused: frozenset[NodeId] = frozenset(),
    ) -> None:
        self.me = me
        self.members = members
        self.partitions = partitions
        self.unheard = unheard  # Named by a peer just now, and so taken to be up.
        self.excused = excused  # Down or stopping, but expected back: their data is not copied yet.

    @cached_property
    def up(self) -> tuple[NodeId, ...]:
        return tuple(sorted(node for node, member in self.members.items() if member.up))

    @cached_property
    def down(self) -> tuple[Member, ...]:
        return tuple(member for member in self.members.values() if not member.up)

    @cached_property
    def peers(self) -> tuple[NodeId, ...]:
        return tuple(node for node in self.up if node != self.me)

    @cached_property
    def staying(self) -> tuple[NodeId, ...]:
        """The nodes that take new data, own tasks and vote. No spot node is among them."""
        return tuple(node for node in self.up if self.members[node].staying)

    @cached_property
    def _staying(self) -> frozenset[NodeId]:
        return frozenset(self.staying)

    @cached_property
    def working(self) -> tuple[NodeId, ...]:
        """The nodes that take new tasks: those that stay, and the spot nodes."""
        return tuple(node for node in self.up if self.members[node].working)

    @cached_property
    def stopping(self) -> tuple[NodeId, ...]:
        """The nodes that are handing their data over."""
        return tuple(node for node in self.up if self.members[node].stopping and not self.is_spot(node))

    @cached_property
    def reserves(self) -> tuple[NodeId, ...]:
        """The stopping nodes, if too few stay. Until they exit they take copies, or a write would get one."""
        return () if len(self.staying) >= COPIES else self.stopping

    @cached_property
    def workers(self) -> int:
        return max(1, sum(self.members[node].workers for node in self.working))

    @cached_property
    def _live_circle(self) -> Circle:
        return circle_of({node: self.zone_of(node) for node in self.staying})

    @cached_property
    def _lasting_circle(self) -> Circle:
        return circle_of({node: self.zone_of(node) for node in (*self.staying, *self.excused)})

    @cached_property
    def zones_needed(self) -> int:
        """For three copies: as many as the staying nodes are in, up to three."""
        return self._live_circle.zones_needed

    def zone_of(self, node: NodeId) -> str:
        return self.members[node].zone if node in self.members else ""

    def is_up(self, node: NodeId) -> bool:
        return self.members[node].up if node in self.members else node in self.unheard

    def is_staying(self, node: NodeId) -> bool:
        return node in self._staying if node in self.members else node in self.unheard

    def is_spot(self, node: NodeId) -> bool:
        return node in self.members and self.members[node].spot

    def is_running(self, node: NodeId, boot: int) -> bool:
        """Whether that very process may still be at work."""
        if (member := self.members.get(node)) is None:
            return node in self.unheard
        return boot > member.boot or (boot == member.boot and member.up)

    def partition_of(self, key: str) -> int:
        return xxh3_64_intdigest(key.encode()) % self.partitions

    def clockwise(self, placement: int) -> tuple[NodeId, ...]:
        """The first staying nodes, clockwise from a partition or a placement hash, new zones first."""
        return self._live_circle.clockwise(place_of(placement, self.partitions))

    def block_replicas(self, placement: int) -> tuple[NodeId, ...]:
        """Where a block belongs once the excused nodes are back."""
        return self._lasting_circle.clockwise(place_of(placement, self.partitions))[:COPIES]

    @property
    def replica_sets(self) -> list[tuple[NodeId, ...]]:
        """By partition: the staying nodes that should hold its registers."""
        return self._live_circle.replica_sets(self.partitions)

    @property
    def lasting_replica_sets(self) -> list[tuple[NodeId, ...]]:
        """The same, once the excused nodes are back."""
        return self._lasting_circle.replica_sets(self.partitions)

    def spread(self, nodes: Iterable[NodeId], count: int = COPIES) -> tuple[NodeId, ...]:
        return spread(nodes, self.zone_of, min(count, self.zones_needed))

    def are_enough(self, nodes: Collection[NodeId]) -> bool:
        """Whether copies on these nodes are as many, and in as many zones, as the staying nodes allow."""
        zones = set(map(self.zone_of, nodes))
        needed = min(COPIES, len(self.staying) + len(self.reserves))
        return len(nodes) >= needed and len(zones) >= self.zones_needed

    def stand_ins(self, placement: int) -> list[NodeId]:
        """Where else a block can go, should one of its first three nodes refuse it."""
        order = self.clockwise(placement)
        zones = set(map(self.zone_of, order[:COPIES])) if self.zones_needed > 1 else set()
        return [*order, *(node for node in self.staying if self.zone_of(node) in zones)]

    def search_order(self, first: tuple[NodeId, ...]) -> list[NodeId]:
        """Every peer that is up and stores data, beginning with `first`."""
        peers = (node for node in dict.fromkeys(first + self.peers) if node != self.me)
        return [node for node in peers if self.is_up(node) and not self.is_spot(node)]
