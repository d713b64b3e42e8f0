"""The layout that the ring agrees on: who votes, and which nodes are each partition's replicas. Pure."""

from collections.abc import Callable, Mapping

from msgspec import Struct, field

from ringmr.errors import BadInput, Conflict
from ringmr.model.manifest import COPIES
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import View

Copied = dict[int, int]  # The partitions that a learner has copied, each with the epoch in which it began.


class ReplicaSet(Struct, frozen=True, array_like=True):
    replicas: tuple[NodeId, ...]  # Each has every acknowledged write.
    learners: dict[NodeId, int] = {}  # Each has had every write since the epoch given, and copies the rest.

    @property
    def nodes(self) -> tuple[NodeId, ...]:
        return (*self.replicas, *self.learners)


def _is_sound(group: ReplicaSet) -> bool:
    return bool(group.replicas) and len(set(group.nodes)) == len(group.nodes)


def _participants(groups: list[ReplicaSet]) -> set[NodeId]:
    return set().union(*[group.replicas for group in groups], *[group.learners for group in groups])


class Layout(Struct, frozen=True):
    epoch: int
    members: tuple[NodeId, ...]
    replica_sets: list[ReplicaSet] = field(name="shares")  # By partition. Saved layouts have that name.
    barred: tuple[NodeId, ...] = ()
    losses: int = 0  # How often a partition's last replica has been forgotten.

    @classmethod
    def founding(cls, node: NodeId, partitions: int) -> "Layout":
        return cls(1, (node,), [ReplicaSet((node,))] * partitions)

    def check(self, partitions: int) -> None:
        """One from a peer. Once saved, a malformed one would stop the node at every start."""
        if (
            not self.members
            or len(self.replica_sets) != partitions
            or not all(map(_is_sound, self.replica_sets))
        ):
            raise BadInput(f"layout {self.epoch} lacks members, or distinct replicas for each partition")

    def check_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            raise Conflict("the layout has changed")

    def has_majority(self, view: View) -> bool:
        return 2 * sum(map(view.is_up, self.members)) > len(self.members)

    def stranded(self, is_up: Callable[[NodeId], bool]) -> tuple[int, list[NodeId]]:
        """How many partitions have no replica up, and the nodes that are their replicas."""
        groups = [group.replicas for group in self.replica_sets if not any(map(is_up, group.replicas))]
        return len(groups), sorted(set().union(*groups))

    def participants(self) -> set[NodeId]:
        return _participants(self.replica_sets)


def next_layout(layout: Layout, view: View, copied: Mapping[NodeId, Copied]) -> Layout | None:
    """What this node would have the ring agree on next, if anything."""
    epoch = layout.epoch + 1
    groups = [
        _next_share(group, view, wanted, _ready(partition, group, copied) if group.learners else [], epoch)
        for partition, (group, wanted) in enumerate(zip(layout.replica_sets, view.replica_sets, strict=True))
    ]
    members = _next_members(layout, view, _participants(groups))
    if not members or (groups == layout.replica_sets and members == layout.members):
        return None
    for partition, (before, after) in enumerate(zip(layout.replica_sets, groups, strict=True)):
        if after is not before:
            assert _is_sound(after)
            for node in {*after.replicas} - {*before.replicas}:
                assert partition in copied.get(node, ()), "only a learner that has copied is promoted"
    assert {*members}.isdisjoint(layout.barred), "a forgotten node never votes again"
    return Layout(epoch, members, groups, layout.barred, layout.losses)


def _next_members(layout: Layout, view: View, participants: set[NodeId]) -> tuple[NodeId, ...]:
    members = {*layout.members, *view.staying} - {*layout.barred}
    # Those that are down go first, so that the ones which still vote are a majority of what is left.
    for node in sorted(members, key=lambda node: (view.is_up(node), node)):
        known = view.members.get(node)
        is_departing = known is not None and (known.leaving or known.state == "left")
        # A stopping node keeps its vote if the nodes that stay could not be a majority anyway.
        is_stopping = known is not None and known.stopping and 2 * len(view.staying) > COPIES
        is_absent = is_stopping or not view.is_up(node)
        if (is_departing and node not in participants) or (is_absent and len(members) > COPIES):
            members.remove(node)
    return tuple(sorted(members))


def _ready(partition: int, group: ReplicaSet, copied: Mapping[NodeId, Copied]) -> list[NodeId]:
    return [node for node, since in group.learners.items() if copied.get(node, {}).get(partition) == since]


def _next_share(
    group: ReplicaSet, view: View, wanted: tuple[NodeId, ...], ready: list[NodeId], epoch: int
) -> ReplicaSet:
    if not group.learners and group.replicas == tuple(sorted(wanted)):
        return group
    replicas = [*group.replicas, *ready]
    # An unreachable replica may have the only copy, so it goes only while another is there.
    replicas = [node for node in replicas if view.is_up(node)] or replicas
    if wanted and all(node in replicas for node in wanted):
        replicas = [node for node in replicas if node in wanted or node in view.reserves]
    learners = {node: group.learners.get(node, epoch) for node in wanted if node not in replicas}
    return ReplicaSet(tuple(sorted(replicas)), learners)


def without(layout: Layout, node: NodeId, view: View, epochs: int = 1) -> Layout:
    """The layout that gives up on a node. Where it was the only replica, what others still have must do."""
    groups = []
    for partition, group in enumerate(layout.replica_sets):
        replicas = tuple(replica for replica in group.replicas if replica != node)
        learners = {learner: since for learner, since in group.learners.items() if learner != node}
        if not replicas:
            replicas = (next(filter(view.is_up, learners), None) or (*view.clockwise(partition), view.me)[0],)
            learners = {}
        groups.append(ReplicaSet(replicas, learners))
    members = tuple(member for member in layout.members if member != node)
    successor = view.staying[0] if view.is_spot(view.me) and view.staying else view.me
    losses = layout.losses + any(group.replicas == (node,) for group in layout.replica_sets)
    return Layout(layout.epoch + epochs, members or (successor,), groups, (*layout.barred, node), losses)
