"""Handing the rows that DuckDB gives to the task's writer."""

from collections.abc import Iterable, Iterator

import msgspec
import pyarrow as pa

from ringmr.data.formats.values import FORM
from ringmr.model.sql import Form
from ringmr.operators.exchange.arrow_batch import ArrowBatch
from ringmr_node.frontends.sql.forms import to_store
from ringmr_node.frontends.sql.memory import giving_back
from ringmr_node.frontends.sql.model import DECLARED, Operator
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import writer_for


def tables_of(batches: Iterable[pa.RecordBatch], size: int, budget: int) -> Iterator[pa.Table]:
    held, total = [], 0
    for batch in giving_back(batches, budget):
        held.append(batch)
        if (total := total + batch.nbytes) >= size:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if held:
        yield pa.Table.from_batches(held)


def write_rows(task: Task, reader: pa.RecordBatchReader, operator: Operator) -> None:
    writer, is_empty = writer_for(task), True
    for table in tables_of(reader, ArrowBatch.piece_bytes, task.scratch.budget):
        writer.write(ArrowBatch(_stored(table, operator) if operator.names else table))
        is_empty = False
    if is_empty and operator.names and not task.spec.unit:  # A result with no rows still has columns.
        writer.write(ArrowBatch(_stored(pa.Table.from_batches([], reader.schema), operator)))
    writer.close()


def _stored(table: pa.Table, operator: Operator) -> pa.Table:
    columns, fields = [], []
    for name, column in zip(operator.names, table.columns, strict=True):
        form, notes = operator.forms.get(name, Form()), None
        if name in operator.declared:
            notes = {DECLARED: operator.declared[name], FORM: msgspec.json.encode(form)}
        columns.append(to_store(column, form))
        fields.append(pa.field(name, columns[-1].type, metadata=notes))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))
