"""Evening out the replicas of partitions on a ring that has few partitions for each node. Pure.

Hashing alone would leave some nodes with none, and give others several times the mean. Only those two
kinds are corrected, each at a place that depends on the node or the partition, so a change of members still
moves little.
"""

from collections import Counter
from collections.abc import Sequence

from xxhash import xxh3_64_intdigest

from ringmr.model.manifest import COPIES
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.zones import Zones

_EVEN_PARTITIONS = 16  # With so many for each node, hashing is even enough.


def balanced(orders: Sequence[tuple[NodeId, ...]], zones: Zones) -> list[tuple[NodeId, ...]]:
    """Each partition's replicas, from the nodes clockwise from it.

    As far as the zones allow, every node gets a partition, and none more than twice the mean.
    """
    if len(zones) <= max(COPIES, len(orders) // _EVEN_PARTITIONS):
        return [order[:COPIES] for order in orders]
    groups = [list(order[:COPIES]) for order in orders]
    load = Counter(node for group in groups for node in group)
    most = max(1, 2 * load.total() // len(zones))

    def move(group: list[NodeId], giver: NodeId, taker: NodeId) -> bool:
        others = {zones[node] for node in group if node != giver}
        if taker in group or (zones[taker] in others and zones[giver] not in others):
            return False
        group[group.index(giver)] = taker
        load[giver] -= 1
        load[taker] += 1
        return True

    def give_one_to(taker: NodeId) -> bool:
        first = xxh3_64_intdigest(taker.encode()) % len(groups)
        walk = groups[first:] + groups[:first]
        return any(load[giver] > 1 and move(group, giver, taker) for group in walk for giver in group)

    for group, order in zip(groups, orders, strict=True):
        for giver in order[:COPIES]:
            for taker in order[COPIES:] if load[giver] > most else ():
                if load[taker] < most and move(group, giver, taker):
                    break
    spare, closed_zones = load.total() - len(load), set()
    for taker in sorted(zones.keys() - load.keys())[:spare]:
        if zones[taker] not in closed_zones and not give_one_to(taker):
            closed_zones.add(zones[taker])
    return list(map(tuple, groups))
