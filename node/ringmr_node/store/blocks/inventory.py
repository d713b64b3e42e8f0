"""The blocks that a node has in common with each peer, as digests that show where the two differ. Pure."""

from collections import defaultdict
from collections.abc import Mapping

from xxhash import xxh3_64_intdigest

from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import View
from ringmr_node.store.blocks.blocks import by_node

_GROUPS = 256  # Two nodes that differ name only the blocks of the groups whose digests differ.


class Share:
    """The blocks here of which one peer is a replica. If all is well, its share for this node is equal."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.digests: dict[int, int] = defaultdict(int)  # By group.
        self.digest = 0
        for hashed in map(_hash, names):
            self.digests[hashed % _GROUPS] ^= hashed
            self.digest ^= hashed

    def doubted(self, theirs: Mapping[int, int]) -> list[str]:
        """The blocks that a peer with these digests may lack."""
        differing = {group for group, digest in self.digests.items() if theirs.get(group) != digest}
        return [name for name in self.names if _hash(name) % _GROUPS in differing]


def _hash(name: str) -> int:
    return xxh3_64_intdigest(name.encode())


def shares_of(view: View, names: list[str]) -> dict[NodeId, Share]:
    grouped = by_node(names, view.block_replicas)
    return {node: Share(its) for node, its in grouped.items() if node != view.me}
