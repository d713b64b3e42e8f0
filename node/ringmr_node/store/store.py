"""The store layer put together."""

from ringmr_node.cluster.ring import Ring
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.blocks.repair import Repair
from ringmr_node.store.buckets.buckets import Buckets
from ringmr_node.store.collector import Collector
from ringmr_node.store.datasets import Datasets
from ringmr_node.store.disk import Disk
from ringmr_node.store.leases import Leases
from ringmr_node.store.manifests.reach import Reach
from ringmr_node.store.reclaimer import EvictingDisk, Reclaimer
from ringmr_node.store.registers.handoff import Handoff
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.replica import Replica


class Store:
    def __init__(self, ring: Ring, disk: Disk) -> None:
        self.reclaimer = Reclaimer(ring, disk)
        self.disk: Disk = EvictingDisk(disk, self.reclaimer)
        self.leases = Leases(ring)
        self.blocks = Blocks(ring, self.disk, self.leases)
        self.repair = Repair(ring, self.blocks)
        self.replica = Replica(ring, disk)
        self.registers = Registers(ring, self.replica)
        self.datasets = Datasets(ring, self.registers, self.blocks, self.leases)
        self.indirect = self.datasets.indirect
        self.buckets = Buckets(ring, self.replica, self.registers, self.leases, self.reclaimer)
        self.handoff = Handoff(ring, self.replica.storage)
        self._ring = ring
        self.collector = self.reclaimer.collector = Collector(
            ring, self.blocks, self.registers, self.leases, Reach(self.datasets.pages)
        )
        self.collector.stores.append(self.buckets)
        # It may be garbage that a slower node still had. Left to lie, it would be handed round for ever.
        self.repair.on_received = self.leases.on_release

    def start(self) -> None:
        for part in (self.replica.storage, self.repair, self.handoff, self.collector, self.reclaimer):
            self._ring.supervisor.spawn(part.run())
