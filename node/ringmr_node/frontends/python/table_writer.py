"""Tables on their way into a job's output, and rows that become tables again there."""

import pyarrow as pa

from ringmr.data.encoding.collectors import Collector
from ringmr.data.encoding.frames import Columns
from ringmr.operators.batches.known_types import KnownTypes, warm_up
from ringmr.operators.batches.running import columnar
from ringmr.operators.exchange.arrow_batch import ArrowBatch
from ringmr.operators.flow.batch_step import ROWS_DEFAULT
from ringmr.operators.flow.elements import as_records
from ringmr.operators.flow.narrow import Stream
from ringmr_node.frontends.python.pump import Pump
from ringmr_node.frontends.python.route import Route
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter

_NO_MATCHES = pa.schema(dict.fromkeys(["key", "value_1", "value_2"], pa.null()))


class TableWriter(OutputWriter):
    takes_pickles = False
    takes_elements = True

    def __init__(self, task: Task, writer: OutputWriter, known: KnownTypes, route: Route) -> None:
        super().__init__(task)
        self._writer = writer
        self._known = known
        self._route = route
        self._held: list[pa.Table] = []
        self._size = 0
        self._is_empty = True

    def write_table(self, table: pa.Table) -> None:
        if not len(table):
            return
        if self._held and not table.schema.equals(self._held[0].schema, check_metadata=True):
            self._flush()
        self._held.append(table)
        self._size += table.nbytes
        if self._size >= ArrowBatch.piece_bytes or not table.num_columns:
            self._flush()

    def write_pairs(self, columns: Columns, checks_keys: bool = True) -> None:
        table, is_bare = None, set(map(type, columns.keys)) == {list}
        if is_bare:
            table = self._known.same_rows(columns.values)
        if table is None and self._route.is_table:
            keys = [None if type(key) is list else key for key in columns.keys]
            table = self._known.same_table(keys, columns.values)
        if table is not None:
            return self.write_table(table)
        self._flush()
        self._is_empty = False
        self._writer.write_pairs(columns, checks_keys)

    def _flush(self) -> None:
        if held := self._held:
            self._held, self._size, self._is_empty = [], 0, False
            self._writer.write(ArrowBatch(pa.concat_tables(held) if held[1:] else held[0]))

    def close(self) -> None:
        self._flush()
        if self._is_empty and self._known.tables:  # A result with no rows still has columns.
            empty = _NO_MATCHES.empty_table() if self._route.ends_in_join else self._known.empty_table()
            self._writer.write(ArrowBatch(empty))
        self._writer.close()


def write_tables(task: Task, stream: Stream, writer: OutputWriter, route: Route) -> None:
    known = stream.known or KnownTypes()
    tables = TableWriter(task, writer, known, route)
    pump = Pump(Collector(), tables, checks_keys=False)
    if route.copies_tables:
        for run in route.runs:
            if isinstance(run, pa.Table):
                pump.flush()
                tables.write_table(run)
            else:
                pump.feed(as_records(iter(run)))
    elif whole := columnar(stream):
        for piece in whole.pieces(ROWS_DEFAULT):
            known.add(piece.table)
            tables.write_table(piece.table)
    else:
        warm_up()
        pump.feed(as_records(stream.items))
        stream.check_ended()
    task.cursor.rest()
    pump.close()
