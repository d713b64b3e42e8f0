"""A node that is told to stop waits until the ring can do without it, since it may never come back.

It has already announced that it is stopping. The others no longer count it as staying, so repair and the
layout move its data and its vote. This module only decides when that has gone far enough.

A node counts only on peers which, asked after its own announcement, say that they stay. Of two nodes that
stop together, at least one therefore knows of the other, and they never both rely on each other.
"""

import asyncio
import logging

from ringmr.model.manifest import COPIES
from ringmr_node.cluster.layout import Layout
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import outcomes
from ringmr_node.cluster.view import View
from ringmr_node.engine.engine import Engine
from ringmr_node.store.blocks.blocks import by_nearby_node
from ringmr_node.store.store import Store

log = logging.getLogger(__name__)

HAND_OVER_SECONDS = 25.0  # Then the node exits anyway. systemd and Kubernetes kill it at 30.
_LOOK_SECONDS = 0.1  # Between looks. It grows with the ring and with the number of blocks left.


async def hand_over(ring: Ring, store: Store, engine: Engine) -> None:
    safe: set[str] = set()  # Blocks. The nodes that have them now answer for them.
    try:
        async with asyncio.timeout(HAND_OVER_SECONDS):
            while True:
                staying = await ring.gossip.roll_call()
                if not ring.view.staying:
                    return
                short = await _short_blocks(ring.view, store, safe)
                await outcomes(map(ring.agreement.compare, sorted(staying)))
                is_done = not short and is_spare(ring.layout, ring.view, staying)
                if is_done and await engine.piece_repair.restore():
                    return
                await asyncio.sleep(_LOOK_SECONDS + len(ring.view.up) / 100 + short / 5000)
    except TimeoutError:
        log.warning(
            "the hand-over did not end within %.0f s; keep this node's directory, and start it again",
            HAND_OVER_SECONDS,
        )


async def deliver_work(engine: Engine) -> None:
    """All that a spot node has to hand over is its running tasks, which have been told to end early."""
    try:
        async with asyncio.timeout(HAND_OVER_SECONDS):
            await engine.deliver_attempts()
    except TimeoutError:
        log.warning("some tasks did not end within %.0f s, and will run again", HAND_OVER_SECONDS)


def _copies_needed(view: View) -> int:
    return min(COPIES - 1, len(view.staying))


async def _short_blocks(view: View, store: Store, safe: set[str]) -> int:
    """How many blocks here have too few copies elsewhere. The others are added to `safe`."""
    names = [name for name in store.blocks.names_here() if name not in safe]
    found = await store.blocks.locate(by_nearby_node(view, names), lasting=True)
    short = {name for name in names if len(found[name]) < _copies_needed(view)}
    safe.update(name for name in names if name not in short)
    return len(short)


def is_spare(layout: Layout, view: View, staying: set[NodeId]) -> bool:
    """Whether the layout does without the stopping nodes, as far as it can come to."""
    if not layout.has_majority(view):
        return True  # It cannot change.
    voters = len(staying.intersection(layout.members))
    if 2 * voters <= len(layout.members) and 2 * len(view.staying) > COPIES:
        return False
    # All of them wait for each other's partitions too, which may need their votes to move.
    stopping = set(view.stopping)
    return all(
        len(staying.intersection(group.replicas)) >= _copies_needed(view)
        for group in layout.replica_sets
        if stopping.intersection(group.replicas)
    )
