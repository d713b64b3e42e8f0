"""Where and when a task's demand for CPUs and GPUs fits. Pure."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ringmr.model.demand import Demand
from ringmr_node.cluster.members import Member, NodeId
from ringmr_node.cluster.view import View
from ringmr_node.worker.protocol import SHARES_MAX, Devices


def can_meet(member: Member, demand: Demand) -> bool:
    return demand.cpus <= member.workers and demand.gpus <= member.gpus


def nodes_for(view: View, demand: Demand) -> Sequence[NodeId]:
    return [node for node in view.working if can_meet(view.members[node], demand)] if demand else view.working


def unmet(view: View, demands: Iterable[Demand]) -> str | None:
    """In words, a demand that no live node can meet, and what the nodes have."""
    for demand in filter(None, demands):
        if not nodes_for(view, demand):
            members = map(view.members.__getitem__, view.working)
            kinds = Counter(Demand(member.workers, member.gpus) for member in members)
            have = ", ".join(
                f"{count} {'has' if count == 1 else 'have'} {kind}{'' if kind.gpus else ' and no GPU'}"
                for kind, count in kinds.most_common(8)
            )
            return f"a node with {demand}; of the live nodes, {have or 'none takes tasks'}"
    return None


def devices_for(
    demand: Demand, loads: Sequence[float], own: Sequence[Devices], others: Sequence[Devices]
) -> Devices | None:
    """None if too few are free. `loads` gives the share of each device that running tasks have.

    The job's `own` devices come first, since its workers hold a model there, and those of `others` last.
    """
    if not demand.gpus:
        return ()
    free = [device for device, load in enumerate(loads) if load + demand.share <= SHARES_MAX]
    count = max(1, int(demand.gpus))
    for devices in own:
        if len(devices) == count and set(devices) <= set(free):
            return devices
    taken = {device for devices in others for device in devices}
    free.sort(key=lambda device: (device in taken, loads[device]))
    return tuple(sorted(free[:count])) if len(free) >= count else None
