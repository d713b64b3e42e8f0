"""What inspections have found, kept in memory so that no version of a file is inspected twice.

A finding is kept by the node that made it, and by the first live node at its key's place on the ring, which
any other can ask. Losing one costs only time.
"""

from collections import OrderedDict
from collections.abc import Iterable

from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import outcomes

_BYTES_MAX = 32 << 20  # Past this, those that were used longest ago go.
_ENTRY_BYTES = 200

Findings = dict[int, bytes]


class Recall(Request[Findings], frozen=True):
    lane = "bulk"
    seconds = 2.0
    keys: list[int]


class Remember(Request[None], frozen=True):
    lane = "bulk"
    findings: Findings


class FindingCache:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._kept: OrderedDict[int, bytes] = OrderedDict()
        self._size = 0
        ring.network.serve(Recall, lambda request: self._here(request.keys))
        ring.network.serve(Remember, lambda request: self._keep(request.findings))

    async def recall(self, keys: list[int]) -> Findings:
        found = self._here(keys)
        asked = self._by_owner(key for key in keys if key not in found)
        for reply in await outcomes(self._ring.network.call(node, Recall(asked[node])) for node in asked):
            if isinstance(reply, dict):
                self._keep(reply)
                found |= reply
        return found

    def remember(self, findings: Findings) -> None:
        self._keep(findings)
        for node, keys in self._by_owner(findings).items():
            self._ring.network.tell([node], Remember({key: findings[key] for key in keys}))

    def _by_owner(self, keys: Iterable[int]) -> dict[NodeId, list[int]]:
        view, owned = self._ring.view, dict[NodeId, list[int]]()
        for key in keys:
            for owner in view.clockwise(key % view.partitions)[:1]:
                owned.setdefault(owner, []).append(key)
        owned.pop(view.me, None)
        return owned

    def _here(self, keys: list[int]) -> Findings:
        found = {key: self._kept[key] for key in keys if key in self._kept}
        for key in found:
            self._kept.move_to_end(key)
        return found

    def _keep(self, findings: Findings) -> None:
        for key, finding in findings.items():
            if key not in self._kept:
                self._kept[key] = finding
                self._size += len(finding) + _ENTRY_BYTES
        while self._size > _BYTES_MAX:
            self._size -= len(self._kept.popitem(last=False)[1]) + _ENTRY_BYTES
