"""Which nodes a task belongs to. Pure.

A task's owners have its input, and the first of them that is live hands the task out. The Plan fixes them,
so a node that joins changes no owner and nothing runs twice.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, count, islice, zip_longest

from ringmr.data.encoding.blocks import checksum
from ringmr.model.manifest import COPIES
from ringmr.model.plan import Plan, Stage
from ringmr.model.sources import InputSplit
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import View, circle_of, place_of
from ringmr_node.cluster.zones import partners

PIECE_COPIES = 2  # Besides the one that stays with the node that made it.
_AHEAD_PER_NODE = 4  # Splits that balancing looks ahead to. With more than that, every node gets some anyway.


def _members_for(stage: Stage, plan: Plan) -> list[NodeId]:
    """Under a limit, the same query starts on the same node each time, which has its libraries loaded."""
    if stage.limit is None:
        return plan.members
    return sorted(plan.members, key=lambda member: checksum(f"{member}{stage.name}".encode()))


class Owners:
    def __init__(self, plan: Plan, partitions: int) -> None:
        self._plan = plan
        self._partitions = partitions
        self._placement = checksum(plan.id.encode()) % partitions
        self._load: Counter[NodeId] = Counter()
        self._turns = count()
        zones = dict(zip_longest(plan.members, plan.zones, fillvalue=""))
        self._partners = partners(zones)
        self._circle = circle_of(zones)
        # Balanced only as far as they are asked for, since a job with a limit may run one task of thousands.
        self._balancing = chain.from_iterable(map(self._balanced, plan.stages))
        self._planned: list[tuple[NodeId, ...]] = []
        self._splits_before = [0, *accumulate(len(stage.scan) for stage in plan.stages)]
        self._view: View | None = None
        self._known: dict[tuple[int, int], tuple[NodeId, ...]] = {}

    def _replicas_of(self, split: InputSplit) -> Sequence[NodeId]:
        """Empty if any node can read it."""
        if split.replicas or split.placement is None:
            return split.replicas
        return self._circle.clockwise(place_of(split.placement, self._partitions))[:COPIES]

    def _balanced(self, stage: Stage) -> Iterator[tuple[NodeId, ...]]:
        """Each split's replicas, the least busy first. Splits that any node can read go round the members.

        Of two idle replicas, the one with fewer splits to come goes first, or it might never get a task.
        """
        members = _members_for(stage, self._plan)
        ahead = stage.scan[: _AHEAD_PER_NODE * len(members)]
        to_come = Counter(node for split in ahead for node in self._replicas_of(split))
        for at, split in enumerate(stage.scan):
            if replicas := self._replicas_of(split):
                owners = sorted(replicas, key=lambda node: (self._load[node], to_come[node]))[:COPIES]
                self._load[owners[0]] += split.size
                if at < len(ahead):
                    to_come.subtract(replicas)
            else:
                turn = next(self._turns)
                owners = [members[(turn + step) % len(members)] for step in range(min(COPIES, len(members)))]
            yield tuple(owners)

    def _planned_for_split(self, stage: int, unit: int) -> tuple[NodeId, ...]:
        at = self._splits_before[stage] + unit
        self._planned += islice(self._balancing, max(0, at + 1 - len(self._planned)))
        return self._planned[at]

    def planned_for_slot(self, slot: int) -> tuple[NodeId, ...]:
        """Slots go round the Plan's members clockwise. The second owner is in another zone."""
        members = self._plan.members
        first, *others = (members[(slot + step) % len(members)] for step in range(COPIES))
        return tuple(dict.fromkeys((first, self._partners[first], *others)))[:COPIES]

    def _candidates(self, view: View, stage: int, unit: int) -> tuple[NodeId, ...]:
        """The Plan's live owners, then the live nodes clockwise. Stage -1 is any that reads slots."""
        if view is not self._view:
            self._view, self._known = view, {}
        key = (stage if stage >= 0 and self._plan.stages[stage].scan else -1), unit
        if key not in self._known:
            scan = self._plan.stages[stage].scan if key[0] >= 0 else None
            owners = self._planned_for_split(stage, unit) if scan else self.planned_for_slot(unit)
            placement = scan[unit].placement if scan else None
            if placement is None:
                placement = self._placement + unit
            nodes = (*filter(view.is_staying, owners), *view.clockwise(placement), view.me)
            self._known[key] = view.spread(nodes, 1 if scan else PIECE_COPIES)
        return self._known[key]

    def owner(self, view: View, stage: int, unit: int) -> NodeId:
        return self.of_task(view, stage, unit)[0]

    def of_task(self, view: View, stage: int, unit: int) -> tuple[NodeId, ...]:
        """The nodes that should have the task's input."""
        if not self._plan.stages[stage].scan:
            return self.replicas_of_slot(view, unit)
        planned = self._planned_for_split(stage, unit)
        if len(planned) == COPIES and all(map(view.is_staying, planned)):
            return planned
        return self._candidates(view, stage, unit)[:COPIES]

    def replicas_of_slot(self, view: View, slot: int) -> tuple[NodeId, ...]:
        """The first two of `of_slot`, without a look at the others while the planned ones will do."""
        first = self._plan.members[slot % len(self._plan.members)]
        second = self._partners[first]
        apart = first != second and (view.zones_needed == 1 or view.zone_of(first) != view.zone_of(second))
        if apart and view.is_staying(first) and view.is_staying(second):
            return first, second
        return self.of_slot(view, slot)[:PIECE_COPIES]

    def of_slot(self, view: View, slot: int) -> tuple[NodeId, ...]:
        """Where a slot's pieces go, and then where else to look for them."""
        return self._candidates(view, -1, slot)
