"""Merging the nodes' shares of a reply by the bytes that order them, holding a page of each."""

from bisect import bisect_right
from collections.abc import AsyncGenerator
from operator import attrgetter

import msgspec

from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Network
from ringmr_node.cluster.tasks import all_of
from ringmr_node.frontends.couchdb.indexes import ReadPage
from ringmr_node.frontends.couchdb.model import Answer, Row

_order = attrgetter("order")
_decode_page = msgspec.msgpack.Decoder(list[Row]).decode


async def merged(
    network: Network, reply: str, answers: dict[NodeId, Answer]
) -> AsyncGenerator[list[Row], None]:
    """Rows of equal order come in one batch."""
    held = {node: answer.rows for node, answer in answers.items()}
    pages = {node: answer.pages[::-1] for node, answer in answers.items()}

    async def refill(node: NodeId) -> None:
        held[node] = _decode_page(await network.call(node, ReadPage(reply, pages[node].pop())))

    while any(held.values()):
        known = min((rows[-1].order for node, rows in held.items() if pages[node]), default=None)
        batch: list[Row] = []
        for node, rows in held.items():
            cut = len(rows) if known is None else bisect_right(rows, known, key=_order)
            batch += rows[:cut]
            held[node] = rows[cut:]
        yield sorted(batch, key=_order)
        await all_of(refill(node) for node, rows in held.items() if pages[node] and not rows)
