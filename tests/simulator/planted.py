"""Bugs planted in the protocol, to show that the simulator notices them."""

import sys
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from unittest.mock import patch

from msgspec import msgpack

from ringmr.model.plan import JobSpec
from ringmr_node import node
from ringmr_node.cluster import agreement, database, layout, members, view
from ringmr_node.connectors import inputs
from ringmr_node.connectors.buckets import source
from ringmr_node.engine import attempt, engine, job, job_store, piece_files, pieces, planning, runner
from ringmr_node.engine.decisions import facts, progress
from ringmr_node.engine.decisions.running import RunningAttempts
from ringmr_node.store import applied, datasets
from ringmr_node.store.blocks import repair
from ringmr_node.store.buckets import catalog
from ringmr_node.store.manifests import indirect
from ringmr_node.store.registers import replica, updates
from simulator.simulation import WEATHERS, Simulation


@dataclass(frozen=True)
class Bug:
    target: object
    name: str
    replacement: object
    weather: str  # Where it shows soonest.

    def hunt(self, seeds_max):
        """The first seed of its weather that fails, and how."""
        seeds = range(list(WEATHERS).index(self.weather), sys.maxsize, len(WEATHERS))
        with patch.object(self.target, self.name, self.replacement), _circles_apart():
            for seed in seeds[:seeds_max]:
                try:
                    Simulation(seed).run()
                except Exception as error:
                    return seed, error
        return None


def _circles_apart():
    """Circles are cached with their replica sets, so those of a planted bug would reach later runs."""
    return patch.object(view, "_circle", lru_cache(maxsize=32)(view.Circle))


async def _at_once(*_):
    return 0


async def _without_waiting(*_):
    return None


def _same_for_any_input(value):
    return 0


def _vote_for_anything(vote, ballot, proposal):
    return agreement.Vote(vote.epoch, ballot)


def _promote_without_copying(group, view, wanted, copied, epoch):
    return layout.ReplicaSet(tuple(sorted(wanted)) or group.replicas)


async def _expire_unless_restarted(self, tracked, timeout, passed, expire=engine.Engine._expire):
    if not passed:
        await expire(self, tracked, timeout, passed)


async def _by_its_name(self, outcome):
    return await self.resolve(f"job:{outcome.status.id}")


def _state_but_cancel_no_subjob(self, fact, state=job.Job.state):
    if not (self.plan.options.parent and isinstance(fact, facts.Cancelled)):
        state(self, fact)


def _without_the_cause(cause, summary, spec):
    return engine.ended_as(summary, "failed", "its input failed")


async def _fetching_nothing(*_):
    return []


async def _deliver_unless_spot(self, job, parts, deliver=pieces.Pieces.deliver):
    if self._ring.gossip.me.spot:
        self = copy(self)
        self._push = _without_waiting
    await deliver(self, job, parts)


async def _gather_what_is_here(self, job, wanted):
    found = {part.key: part for part in await self.files.parts(job.id, wanted)}
    empty = SimpleNamespace(listed=msgpack.encode([]))
    return {key: found.get(key, empty) for key in wanted}, 0


def _rows_of_this_boot(self, job, keys, rows=piece_files.PieceFiles._rows):
    return [(part, boot) for part, boot in rows(self, job, keys) if boot == self._boot]


def _drop_unnoticed(self, attempt, drop=RunningAttempts._drop):
    changed, self._changed = self._changed, {}
    drop(self, attempt)
    self._changed = changed


def _ready_if_any_has_copied(partition, group, copied):
    return list(group.learners) if any(partition in each for each in copied.values()) else []


def _balanced_across_zones(orders, zones, balanced=view.balanced):
    return balanced([tuple(sorted(order, key=zones.get)) for order in orders], dict.fromkeys(zones, ""))


def _segments_never_change(self, request, segments=replica.Replica._segments):
    return None if request.known else segments(self, request)


def _last_slot_is_empty(pieces, slots):
    return facts.empty_slots_of([piece for piece in pieces if piece.slot != slots - 1], slots)


def _split_unless_stopping(self, cuts, on_split=attempt.Attempt._on_split):
    if self._ring.gossip.me.working or not self._ring.gossip.me.spot:
        on_split(self, cuts)


async def _listed_but_the_last(self, block, listed=indirect.IndirectBlocks._listed):
    return (await listed(self, block))[:-1]


BUGS = {
    "an indirect block stands for one block too few": Bug(
        indirect.IndirectBlocks, "_listed", _listed_but_the_last, "calm"
    ),
    "one learner's copy promotes the others": Bug(layout, "_ready", _ready_if_any_has_copied, "churn"),
    "balancing partitions ignores zones": Bug(view, "balanced", _balanced_across_zones, "zone losses"),
    "digests of blocks always agree": Bug(repair.Repair, "_on_compare", lambda *_: None, "churn"),
    "the digest of a node's references never changes": Bug(
        replica.Replica, "_segments", _segments_never_change, "calm"
    ),
    "a receipt calls a slot empty that is not": Bug(attempt, "empty_slots_of", _last_slot_is_empty, "calm"),
    "a spot node that stops does not hand on the rest of its task": Bug(
        attempt.Attempt, "_on_split", _split_unless_stopping, "spots"
    ),
    "a spot node that has gone stays listed": Bug(members.Member, "has_departed", False, "spots"),
    "a part that has not come is read as empty": Bug(pieces.Pieces, "gather", _gather_what_is_here, "reruns"),
    "a restarted node forgets which parts it has": Bug(
        piece_files.PieceFiles, "_rows", _rows_of_this_boot, "restarts"
    ),
    "an abandoned task does not return to the backlog": Bug(
        RunningAttempts, "_drop", _drop_unnoticed, "reruns"
    ),
    "a stage accepts work that read other input": Bug(progress, "digest_of", _same_for_any_input, "reruns"),
    "a write is acknowledged before it is synced": Bug(
        database.Database, "sync", _without_waiting, "crashes"
    ),
    "a voter forgets its promises": Bug(agreement.Vote, "after", _vote_for_anything, "churn"),
    "a learner holds records that it never copied": Bug(
        layout, "_next_share", _promote_without_copying, "churn"
    ),
    "an owner hands a task out twice": Bug(runner, "grant", lambda *given: given[3][0], "calm"),
    "a restarted node ignores its saved facts": Bug(job, "saved_facts", lambda *_: [], "restarts"),
    "a node stops without handing over": Bug(node, "hand_over", _at_once, "scale-in"),
    "a job's output replaces what was written meanwhile": Bug(
        datasets, "_check_publishable", lambda *_: None, "calm"
    ),
    "a job is done without its output": Bug(datasets.Datasets, "publish", _at_once, "calm"),
    "old requests are forgotten": Bug(applied.Archive, "add", _at_once, "calm"),
    "copies ignore zones": Bug(view.View, "zone_of", lambda *_: "", "zone losses"),
    "lost copies of blocks are not made again": Bug(repair.Repair, "_round", _at_once, "churn"),
    "a job is planned although its input has failed": Bug(planning, "_check_done", lambda _: None, "calm"),
    "a job does not say why its input failed": Bug(planning, "_failed_by", _without_the_cause, "calm"),
    "a waiting job does not keep its input": Bug(JobSpec, "segments", [], "calm"),
    "a waiting job loses a result whose name is removed": Bug(
        inputs.Inputs, "output_of", _by_its_name, "calm"
    ),
    "a deadline does not survive a restart": Bug(
        engine.Engine, "_expire", _expire_unless_restarted, "restarts"
    ),
    "subjobs stay after their parent": Bug(job_store.JobStore, "delete_subjobs", _at_once, "calm"),
    "a subjob runs on after its parent": Bug(job.Job, "state", _state_but_cancel_no_subjob, "calm"),
    "a partition on another node is read as empty": Bug(
        source.BucketSource, "_fetch", _fetching_nothing, "churn"
    ),
    "a rerun writes a bucket's key again": Bug(updates.Once, "has_marked", lambda *_: False, "late writers"),
    "a spot node's receipt counts while only it has the output": Bug(
        pieces.Pieces, "deliver", _deliver_unless_spot, "spots"
    ),
    "a spot node holds data and votes": Bug(members.Member, "staying", members.Member.working, "spots"),
    "a bucket's replacement is never published": Bug(catalog.Catalog, "publish", _at_once, "calm"),
}
