"""Tables made as a worker makes them, and a scratch file that is always short of room."""

from ringmr.data.encoding.collectors import Collector
from ringmr.operators.exchange import spill
from ringmr.operators.exchange.table import PairTable


class Cramped(spill.Scratch):
    """Has room for so many looks at the memory between two spills."""

    def __init__(self, folder, looks):
        super().__init__(str(folder), 0)
        self.looks = self.left = looks

    def is_tight(self, needed=0):
        self.left -= 1
        return self.left < 0

    def note_spilled(self):
        self.left = self.looks


def collected(pairs):
    rows = Collector(pickles=True)
    rows.take(iter(pairs), 1 << 30)
    return rows.drain()


def table_of(pairs):
    return PairTable.of(collected(pairs))
