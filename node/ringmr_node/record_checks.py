"""What a node demands of a record before it stores it.

Background loops read these spaces from every start on, so one senseless row would stop the node for good.
"""

from collections.abc import Callable

from msgspec import msgpack

from ringmr_node.jobs import ledger
from ringmr_node.jobs.decisions.fitting import check_plan
from ringmr_node.ring.ring import Ring
from ringmr_node.store import datasets
from ringmr_node.store.buckets import catalog
from ringmr_node.store.records.shelves import Entry
from ringmr_node.views import designs


def record_checks(ring: Ring) -> dict[str, Callable[[Entry], object]]:
    """By space. Each raises BadInput, or the decoder's error."""

    def check_job(entry: Entry) -> None:
        ledger.head_of(entry.head)
        if plan := msgpack.decode(entry.body, type=ledger.Body).plan:
            check_plan(plan, ring.view.partitions)

    return {
        ledger.SPACE: check_job,
        datasets.SPACE: lambda entry: msgpack.decode(entry.head or entry.body, type=datasets.Head),
        catalog.SPACE: lambda entry: msgpack.decode(entry.head or entry.body, type=catalog.Head),
        designs.SPACE: lambda entry: msgpack.decode(entry.head, type=list[str]),
    }
