"""Where a task's records are tables, and where they are rows that keep their column types."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import JobFailed
from ringmr.model.plan import Operator, Output
from ringmr.model.sinks import BucketTarget, FolderTarget
from ringmr.operators.failures import describe
from ringmr.operators.flow.batch_step import (
    ROWS_DEFAULT,
    ends_in_join,
    is_batch_step,
    passing_steps,
    types_after,
)
from ringmr.operators.flow.narrow import Stream
from ringmr.operators.flow.steps import Flow
from ringmr.shipping.generators import Watched
from ringmr_node.frontends.python.column_types import ColumnTypes
from ringmr_node.frontends.python.feeds import Feed, Runs
from ringmr_node.frontends.python.graph import StepOperator, decode_operator
from ringmr_node.worker.protocol import Extent
from ringmr_node.worker.task import Task

if TYPE_CHECKING:
    from ringmr.operators.batches.running import BatchFailed, MappedBatches

_REPLAYED = "batch"  # The kind of a task's first operator, if its input is one batch that failed.


class Route:
    def __init__(self, task: Task, flow: Flow) -> None:
        self._task = task
        self._flow = flow
        self._operators = [decode_operator(each.payload) for each in task.spec.operators]
        head, *fused = self._operators
        self._batch_steps = [
            each.step for each in fused if each.kind == "narrow" and is_batch_step(flow.shape, each.step)
        ]
        self._mapped: list[MappedBatches] = []
        if "passing" not in task.job.cache:
            task.job.cache["passing"] = passing_steps(flow.shape)
        self.passing: set[int] = task.job.cache["passing"]
        self.runs: Runs = iter(())
        self.is_scan = head.kind == "scan"
        self._holds_tables = head.kind == "held" and is_batch_step(flow.shape, head.step)
        self.ends_in_batches = fused[-1].step in self._batch_steps if fused else self._holds_tables

        output = task.spec.output
        format = output.target.format if isinstance(output.target, FolderTarget) else ""
        self.writes_tables = (
            flow.any_elements
            and output.kind in ("result", "target")
            and not isinstance(output.target, BucketTarget)
            and (self.ends_in_batches or format != "text")
        )
        self.is_table = flow.shape.result == "table" or format == "parquet"  # Whether pairs may be columns.
        self.ends_in_join = ends_in_join(flow.shape)
        self.copies_tables = self.writes_tables and self.is_scan and not fused and head.step in self.passing

    def head(self, feed: Feed, generators: Watched, types: ColumnTypes) -> Stream:
        """What the task's fused steps read."""
        task, actions, head = self._task, self._flow.actions, self._operators[0]
        for index in self._batch_steps:
            actions[
                index
            ].prepared()  # Before any reading, so that this does not count as the first record's.
        if self._batch_steps:
            generators.look()
            task.cursor.batch_rows = (
                max(actions[index].size or 0 for index in self._batch_steps) or ROWS_DEFAULT
            )
        starts_with_batches = self._batch_steps and self._operators[1].step == self._batch_steps[0]
        if head.kind == _REPLAYED or self._holds_tables or (self.is_scan and starts_with_batches):
            from ringmr_node.frontends.python.table_scan import EncodedTables, ScannedTables

            if self.is_scan:
                return ScannedTables(task, actions[head.step], feed.place)
            if not self._holds_tables:
                piece = task.spec.shuffles[0][0]
                return EncodedTables(iter([(piece.read(), [(piece.records, None, None, None)])]), feed.place)
            task.cursor.batch_rows = 1  # Each record is a batch.
            tables = EncodedTables(chain.from_iterable(feed.runs()), feed.place)
            tables.known = tables.seen = types.known
            return tables
        self.runs = feed.runs()
        if self.is_scan and head.step in self.passing:
            types.note_while_reading(self.copies_tables, self.is_table)
            self.runs = chain(list(islice(self.runs, 1)), self.runs)
        stream = Stream(map(generators.looking, self.runs), feed.place)
        # A sort that the request has added is no step of the flow.
        if head.step in self.passing or head.step >= len(actions):
            stream.known = types.scanned if self.is_scan else types.known
        return stream

    def follow(self, stream: Stream, known: Any, index: int) -> None:
        """After the step `index` has been applied to a stream whose rows had the types `known`."""
        stream.known = types_after(stream, known, index, self.passing, self._flow.shape)
        if index in self._batch_steps:
            self._mapped.append(mapped := cast("MappedBatches", stream))
            if StepOperator("hold", index) in self._operators:
                from ringmr_node.frontends.python.table_scan import encoded_pieces

                mapped.give(encoded_pieces(mapped))

    @contextmanager
    def naming_batches(self) -> Iterator[None]:
        """After a batch step, no one record of the input is to blame for an error, and its batch is."""
        try:
            yield
        except Exception as error:
            if not self._mapped:
                raise
            from ringmr.operators.batches.running import BatchFailed

            if isinstance(error, BatchFailed):
                self._keep(error)
            elif describe(error)[1] and not isinstance(error, JobFailed):
                for mapped in reversed(self._mapped):
                    if mapped.working_on:
                        self._keep(failed := mapped.failure(error, mapped.working_on))
                        raise failed from error
            raise

    def _keep(self, failed: "BatchFailed") -> None:
        from ringmr.data.formats.arrow import encode

        spec, actions, data = self._task.spec, self._flow.actions, encode(failed.table)
        at = next(at for at, each in enumerate(self._operators) if at and actions[each.step] is failed.step)
        head = Operator(StepOperator(_REPLAYED, self._operators[at].step).encode())
        self._task.narrowed = replace(
            spec,
            operators=(head, *spec.operators[at:]),
            shuffles=[[Extent("", 0, len(data), checksum(data), len(failed.table), data)]],
            blocks=[],
            reader="",
            scan=None,
            notes=[],
            output=spec.output if spec.output.kind in ("hash", "forward") else Output(),
        )
