"""On a node: the results of the subjobs that the compiler has asked for, one after another, for a query."""

from ringmr.model.plan import JobSpec
from ringmr_node.frontends.sql.calls import Examine
from ringmr_node.frontends.sql.model import Found, placed
from ringmr_node.node import Node

_CHAINS_KEPT = 64  # Any other is read again from its subjobs' registers.


class Chains:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._chains: dict[tuple[str, bytes], list[Found]] = {}  # The latest is last.

    async def found_for(self, spec: JobSpec) -> list[Found]:
        """Planning waits, and begins again, if one of them still runs."""
        key = spec.id, spec.request
        chain = list(self._chains.pop(key, ()))
        try:
            while ended := await self._node.planning.chained_result(spec, len(chain)):
                name, result = ended
                first = bytes(await self._node.store.blocks.load(result.blocks[0]))
                found = await self._node.workers.call(Examine(name, first))
                chain.append(placed(found, result, chain, len(spec.inputs)))
        finally:
            if chain:
                self._chains[key] = chain
            if len(self._chains) > _CHAINS_KEPT:
                del self._chains[next(iter(self._chains))]
        return chain

    def forget(self, spec: JobSpec) -> None:
        self._chains.pop((spec.id, spec.request), None)
