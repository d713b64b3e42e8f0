"""Choosing nodes so that copies are in different zones. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from ringmr_node.cluster.members import NodeId

Zones = Mapping[NodeId, str]


def spread(nodes: Iterable[NodeId], zone_of: Callable[[NodeId], str], count: int) -> tuple[NodeId, ...]:
    """The first node of each of the first `count` zones, and then the others, all in their order."""
    leading: dict[str, NodeId] = {}
    others = []
    for node in dict.fromkeys(nodes):
        if len(leading) < count and (zone := zone_of(node)) not in leading:
            leading[zone] = node
        else:
            others.append(node)
    return (*leading.values(), *others)


def partners(zones: Zones) -> dict[NodeId, NodeId]:
    """For each node one in another zone, none chosen more often than need be. With one zone, the next."""
    sizes = Counter(zones.values())
    places = {zone: place for place, (zone, _) in enumerate(sizes.most_common())}
    nodes = sorted(zones, key=lambda node: places[zones[node]])
    # With the zones side by side, a step as long as the largest always leaves a zone.
    step = max(sizes.values()) if len(sizes) > 1 else 1
    rest = nodes[step:] or nodes
    return {
        node: rest[at % len(rest)] if at < step else nodes[(at + step) % len(nodes)]
        for at, node in enumerate(nodes)
    }
