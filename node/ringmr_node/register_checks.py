"""What a node demands of a register before it stores it.

Background loops read these spaces from every start on, so one senseless row would stop the node for good.
"""

from collections.abc import Callable

from msgspec import msgpack

from ringmr.model.plan import Plan
from ringmr_node.cluster.ring import Ring
from ringmr_node.engine import job_store
from ringmr_node.engine.decisions.validation import check_plan
from ringmr_node.engine.reuse import cache
from ringmr_node.store.buckets import catalog
from ringmr_node.store.manifests import heads
from ringmr_node.store.registers.storage import Entry


def register_checks(ring: Ring) -> dict[str, Callable[[Entry], object]]:
    """By space. Each raises BadInput, or the decoder's error."""

    def check_job(entry: Entry) -> None:
        job_store.head_of(entry.head)
        if isinstance(job := msgpack.decode(entry.body, type=job_store.Body).job, Plan):
            check_plan(job, ring.view.partitions)

    return {
        job_store.SPACE: check_job,
        heads.SPACE: heads.head_of,
        catalog.SPACE: catalog.head_of,
        cache.SPACE: lambda entry: cache.head_of(entry.head),
    }
