"""Which nodes a task belongs to. Pure.

A task's owners have its input, and the first of them that is live hands the task out. The Plan fixes them,
so a node that joins changes no owner and nothing runs twice.
"""

from collections import Counter
from itertools import accumulate, count, islice, zip_longest

from ringmr.data.encoding.blocks import checksum
from ringmr.model.manifest import COPIES
from ringmr.model.plan import Plan, Stage
from ringmr.model.sources import InputSplit
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import Circle, View, circle_of, place_of
from ringmr_node.cluster.zones import partners

PIECE_COPIES = 2  # Besides the one that stays with the node that made it.


def _members_for(stage: Stage, plan: Plan) -> list[NodeId]:
    """Under a limit, the same query starts on the same node each time, which has its libraries loaded."""
    if stage.limit is None:
        return plan.members
    return sorted(plan.members, key=lambda member: checksum(f"{member}{stage.name}".encode()))


class Owners:
    def __init__(self, plan: Plan, partitions: int) -> None:
        self._plan = plan
        self._placement = checksum(plan.id.encode()) % partitions
        self._load: Counter[NodeId] = Counter()
        self._turns = count()
        zones = dict(zip_longest(plan.members, plan.zones, fillvalue=""))
        self._partners = partners(zones)
        circle = circle_of(zones)
        # Balanced only as far as they are asked for, since a job with a limit may run one task of thousands.
        self._balancing = (
            self._balanced(split, members, circle, partitions)
            for stage in plan.stages
            for members in [_members_for(stage, plan)]
            for split in stage.scan
        )
        self._planned: list[tuple[NodeId, ...]] = []
        self._splits_before = [0, *accumulate(len(stage.scan) for stage in plan.stages)]
        self._view: View | None = None
        self._known: dict[tuple[int, int], tuple[NodeId, ...]] = {}

    def _balanced(
        self, unit: InputSplit, members: list[NodeId], circle: Circle, partitions: int
    ) -> tuple[NodeId, ...]:
        """The split's replicas, the least busy first. Splits that any node can read go round the members."""
        if not unit.replicas and unit.placement is None:
            turn = next(self._turns)
            return tuple(members[(turn + step) % len(members)] for step in range(min(COPIES, len(members))))
        replicas = unit.replicas or circle.clockwise(place_of(unit.placement or 0, partitions))[:COPIES]
        owners = tuple(sorted(replicas, key=self._load.__getitem__)[:COPIES])
        self._load[owners[0]] += unit.size
        return owners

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
