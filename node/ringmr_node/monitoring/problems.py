"""What is wrong with the ring, and what to do about it. Pure."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args
from urllib.parse import urlsplit

from msgspec.structs import replace

from ringmr.disk import RESERVE_BYTES
from ringmr.model.health import NodeStatus, Problem, RingStatus, Severity
from ringmr.model.limits import UNFINISHED_JOBS_MAX
from ringmr.model.manifest import COPIES
from ringmr.settings import is_loopback
from ringmr_node.cluster.layout import Layout

_FULL_BYTES = RESERVE_BYTES + (4 << 20)  # With less free, not one more block fits.
_LOW_BYTES = 1 << 30  # With less free, or less than a tenth of what the node stores, a disk is nearly full.
_NAMED_MAX = 5  # Nodes in one message.
_LOST_KEYS = Problem(
    "lost_keys",
    "warning",
    "Names and keys were lost when dead nodes were forgotten, so any bucket may lack some of its keys.",
    "Restore a whole backup, or run `ringmr losses --accept`. `ringmr losses` lists damaged datasets.",
)


def problems_of(status: RingStatus, layout: Layout, has_lost_keys: bool = False) -> list[Problem]:
    ordinary = replace(status, nodes=[node for node in status.nodes if not node.spot])
    found = [
        *_absences(ordinary, layout),
        *_copies(ordinary),
        *_zones([node for node in ordinary.nodes if node.state == "alive"]),
        *_loads(status.nodes),
    ]
    if has_lost_keys:
        found.append(_LOST_KEYS)
    return sorted(found, key=lambda problem: get_args(Severity).index(problem.severity))


def _about(nodes: list[NodeStatus], kind: str, severity: Severity, message: str, advice: str) -> Problem:
    """In `message`, {} stands for the nodes. In `advice`, {0} is "it" or "them", and {1} the id."""
    names = ", ".join(f"{node.id} at {node.url}" for node in nodes[:_NAMED_MAX])
    if len(nodes) > _NAMED_MAX:
        names += f" and {len(nodes) - _NAMED_MAX} more"
    alone = len(nodes) == 1
    return Problem(
        kind,
        severity,
        message.format(f"Node {names} is" if alone else f"Nodes {names} are"),
        advice.format(*(("it", nodes[0].id) if alone else ("them", "NODE"))),
        [node.id for node in nodes],
    )


def _is_on_loopback(status: RingStatus) -> bool:
    """Only then can `ringmr up` help. Elsewhere it would found another ring."""
    return all(is_loopback(urlsplit(node.url).hostname) for node in status.nodes)


def _absences(status: RingStatus, layout: Layout) -> Iterator[Problem]:
    how = "with `ringmr up`, or by hand on" if _is_on_loopback(status) else "on"
    start_or_forget = (
        f"Start {{0}} again {how} the same `--data`. If that is lost, run `ringmr forget {{1}}`."
    )
    down = [node for node in status.nodes if node.state in ("dead", "stopped")]
    up = {node.id for node in status.nodes} - {node.id for node in down}
    if not status.majority:
        yield _about(
            [node for node in down if node.id in layout.members],
            "no_majority",
            "error",
            f"There is no majority: {len(up.intersection(layout.members))} of {len(layout.members)} members "
            "can be reached, so names, keys and new jobs are refused.",
            "Start the others, or mend the network. If they are gone for good, run `ringmr forget {1}`.",
        )
    stranded, holders = layout.stranded(lambda node: node in up)
    if stranded:
        yield _about(
            [node for node in down if node.id in holders],
            "out_of_reach",
            "error",
            f"{{}} down, and no other has the names and keys of {stranded} of the partitions.",
            start_or_forget,
        )
    serving = {node.url for node in status.nodes if node.id in up}
    if dead := [node for node in down if node.state == "dead"]:
        is_replaced = all(node.url in serving for node in dead)
        advice = (
            "A new node has taken the address. Run `ringmr forget {1}`." if is_replaced else start_or_forget
        )
        if status.settled and len(up) >= COPIES:
            message = "{} dead. The other nodes have made up the copies."
            yield _about(dead, "dead", "notice", message, advice)
        else:
            yield _about(dead, "dead", "warning", "{} dead.", advice)
    if stopped := [node for node in down if node.state == "stopped"]:
        yield _about(stopped, "stopped", "warning", "{} stopped.", start_or_forget)
    if silent := [node for node in status.nodes if node.id in up and node.load is None]:
        advice = "If this lasts, check the machine's load and the network to {0}."
        yield _about(silent, "silent", "warning", "{} slow to answer.", advice)
    if leaving := [node for node in status.nodes if node.state == "leaving"]:
        advice = "Leave {0} running until the data is handed over."
        yield _about(leaving, "leaving", "notice", "{} leaving.", advice)


def _copies(status: RingStatus) -> Iterator[Problem]:
    staying = sum(node.state in ("alive", "suspect") for node in status.nodes)
    if not status.majority:
        return
    if staying < COPIES:
        command = f"ringmr up -n {COPIES}" if _is_on_loopback(status) else "ringmr node --join"
        yield Problem(
            "few_copies",
            "warning",
            f"New data gets {staying} of {COPIES} copies, since there are too few nodes.",
            f"Start any nodes that are down, or add some with `{command}`.",
        )
    if not status.settled:
        backlog = sum(node.load.repair_backlog for node in status.nodes if node.load)
        yield Problem(
            "repair",
            "notice",
            f"Repair is under way, with a backlog of {backlog:,}." if backlog else "Repair is under way.",
            "Wait until the ring is settled before you stop another node.",
        )


def _zones(nodes: list[NodeStatus]) -> Iterator[Problem]:
    zones = Counter(node.zone for node in nodes)
    if len(nodes) < COPIES or set(zones) == {"localhost"}:  # Whoever runs a ring on loopback knows.
        return
    ((zone, count),) = zones.most_common(1)
    advice = f"Spread the nodes evenly over {COPIES} or more machines, or values of `--zone`."
    if len(zones) == 1:
        yield Problem("one_zone", "warning", f"All copies are in the zone {zone}, and fail with it.", advice)
    elif 2 * count >= len(nodes):
        message = f"The zone {zone} has {count} of {len(nodes)} nodes. If it fails, there is no majority."
        yield Problem("large_zone", "warning", message, advice)


def _loads(nodes: list[NodeStatus]) -> Iterator[Problem]:
    loads = [(node, node.load) for node in nodes if node.load]
    free = "Remove data with `ringmr rm`, make room on the disk, or add nodes."
    if full := [node for node, load in loads if load.disk_free < _FULL_BYTES]:
        yield _about(full, "disk_full", "error", "{} out of disk space.", free)
    if low := [
        (node, load.disk_free)
        for node, load in loads
        if _FULL_BYTES <= load.disk_free < max(_LOW_BYTES, load.block_bytes // 10)
    ]:
        message = f"{{}} nearly out of disk space, down to {min(size for _, size in low) // 10**6:,} MB."
        yield _about([node for node, _ in low], "disk_low", "warning", message, free)
    if cut := [node for node, load in loads if load.detours]:
        peers = sorted({peer for _, load in loads for peer in load.detours})[:_NAMED_MAX]
        message = f"{{}} going by way of other nodes to reach {', '.join(peers)}, which is slower."
        yield _about(cut, "detour", "warning", message, "Check the network and the firewall between them.")
    builds = Counter((load.version, load.python) for _, load in loads)
    if len(builds) > 1:
        ((usual, _),) = builds.most_common(1)
        yield _about(
            [node for node, load in loads if (load.version, load.python) != usual],
            "versions",
            "warning",
            f"{{}} not on ringmr {usual[0]} with Python {usual[1]}, as the others are. Jobs may fail.",
            "Install the same versions everywhere, and restart the nodes one at a time.",
        )
    if (jobs := max((load.jobs for _, load in loads), default=0)) >= 0.9 * UNFINISHED_JOBS_MAX:
        yield Problem(
            "many_jobs",
            "warning",
            f"{jobs:,} jobs are unfinished. At {UNFINISHED_JOBS_MAX:,}, new ones are refused.",
            "Submit more slowly, cancel some with `ringmr cancel`, or add nodes.",
        )
