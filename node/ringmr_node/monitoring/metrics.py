"""This node's figures, in Prometheus's format. They are read at each scrape, and no other node is asked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ringmr.model.health import Load, RingStatus
from ringmr_node.engine.engine import Engine
from ringmr_node.monitoring.requests import BOUNDS_SECONDS, Requests

_STATES = ("alive", "suspect", "leaving", "stopping", "stopped", "dead")


def _metric(name: str, meaning: str, value: float | Mapping[str, float], label: str = "") -> Metric:
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(value, Mapping):
        return family(f"ringmr_{name}", meaning, value)
    metric = family(f"ringmr_{name}", meaning, labels=[label])
    for key, each in value.items():
        metric.add_metric([key], each)
    return metric


@dataclass
class Scrape(Collector):
    ring: RingStatus
    load: Load
    shuffled: int
    engine: Engine
    requests: Requests

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> list[Metric]:
        return [*self._ring(), *self._node(), *self._jobs(), *self._backlog(), *self._requests()]

    def _ring(self) -> Iterator[Metric]:
        ring, load = self.ring, self.load
        states = Counter(node.state for node in ring.nodes if not node.spot)
        yield _metric("members", "Ordinary nodes, as seen here.", {s: states[s] for s in _STATES}, "state")
        yield _metric("majority", "1 if this node reaches a majority.", ring.majority)
        yield _metric("settled", "1 if nothing on this node awaits repair.", load.settled)
        yield _metric("repair_backlog", "Blocks here that lack a copy elsewhere.", load.repair_backlog)
        yield _metric("repaired_bytes_total", "Received by repair.", load.repaired_bytes)

    def _node(self) -> Iterator[Metric]:
        load, me = self.load, next(node for node in self.ring.nodes if node.id == self.ring.node)
        info = GaugeMetricFamily(
            "ringmr_node_info", "What this node is.", labels=["node", "ring", "zone", "version", "python"]
        )
        info.add_metric([me.id, self.ring.id, me.zone, load.version, load.python], 1)
        yield info
        yield _metric("uptime_seconds", "Since the node started.", load.uptime)
        yield _metric("workers", "Tasks that it runs at a time.", me.workers)
        yield _metric("cpu_seconds_total", "Of the node and its workers.", load.cpu_seconds)
        yield _metric("memory_bytes", "Resident, in the node and its workers.", load.memory)
        yield _metric("memory_limit_bytes", "The node's --memory.", load.memory_limit)
        yield _metric("disk_free_bytes", "On the disk of the data directory.", load.disk_free)
        yield _metric("blocks", "Copies of blocks on this node.", load.blocks)
        yield _metric("block_bytes", "The size of those.", load.block_bytes)

    def _jobs(self) -> Iterator[Metric]:
        engine, tally = self.engine, self.engine.counters
        unfinished = {"running": len(engine.jobs), "waiting": len(engine.unfinished()) - len(engine.jobs)}
        yield _metric("jobs", "Unfinished, in the whole ring.", unfinished, "state")
        yield _metric("jobs_submitted_total", "Accepted by this node.", tally.submitted)
        yield _metric("jobs_ended_total", "Whose outcome this node stored.", tally.jobs, "state")
        yield _metric("tasks_running", "On this node.", self.load.tasks)
        yield _metric("tasks_total", "Attempts that ended on this node.", tally.tasks, "outcome")
        yield _metric("task_reruns_total", "Tasks that this node handed out again.", tally.reruns)
        yield _metric("shuffle_bytes_total", "Sent to other nodes.", self.shuffled)

    def _backlog(self) -> Iterator[Metric]:
        """For an autoscaler. Running tasks count, so adding nodes does not lower the figures."""
        stages = [
            (len(stage.open), spec.demand)
            for job in self.engine.jobs.values()
            if not job.progress.decided
            for stage, spec in zip(job.progress.stages, job.plan.stages, strict=True)
            if stage
        ]
        tasks = sum(count for count, _ in stages)
        yield _metric("backlog_tasks", "Running or ready to run, in the whole ring.", tasks)
        workers = sum(count * demand.workers for count, demand in stages)
        yield _metric("backlog_workers", "The workers that those tasks could keep busy.", workers)
        gpus = sum(count * demand.gpus for count, demand in stages)
        yield _metric("backlog_gpus", "The GPUs that they could keep busy.", gpus)
        kinds = {"ordinary": 0, "spot": 0}
        for node in self.ring.nodes:
            if node.state in ("alive", "suspect"):
                kinds["spot" if node.spot else "ordinary"] += node.workers
        yield _metric("ring_workers", "Of the nodes that take tasks.", kinds, "kind")

    def _requests(self) -> Iterator[Metric]:
        labels = ["method", "route"]
        counts = CounterMetricFamily("ringmr_http_requests_total", "Answered.", labels=[*labels, "status"])
        times = HistogramMetricFamily("ringmr_http_request_seconds", "Until the reply.", labels=labels)
        for key, route in sorted(self.requests.items()):
            for status, count in sorted(route.statuses.items()):
                counts.add_metric([*key, str(status)], count)
            bounds = [*map(str, BOUNDS_SECONDS), "+Inf"]
            times.add_metric(key, list(zip(bounds, accumulate(route.within), strict=True)), route.seconds)
        yield from (counts, times)
