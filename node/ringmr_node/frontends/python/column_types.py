"""The column types that a task's rows had as tables. They reach the next stage at the end of the task's note.

Nothing here imports pyarrow until a table has been met.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import NO_LINE, Span
from ringmr.data.formats.block_reader import Batch
from ringmr.operators.flow.batch_step import new_types
from ringmr_node.worker.task import Task

if TYPE_CHECKING:
    from ringmr.operators.batches.known_types import KnownTypes

_MARK = b"\0ringmr.types"  # Ends a note that has types. Before it are those, and their length.


class ColumnTypes:
    def __init__(self, task: Task) -> None:
        """Takes the earlier stages' types out of the task's notes."""
        self._task = task
        self._inherited: list[bytes] = []
        if any(note.endswith(_MARK) for note in task.spec.notes):
            task.spec = replace(task.spec, notes=list(map(self._without_types, task.spec.notes)))
        self.scanned: KnownTypes | None = None
        self.known = self.with_inherited(None)  # Of the rows that the task writes.

    def _without_types(self, note: bytes) -> bytes:
        if not note.endswith(_MARK):
            return note
        end = len(note) - len(_MARK) - 4
        start = end - int.from_bytes(note[end : end + 4])
        self._inherited += msgspec.msgpack.decode(note[start:end])
        return note[:start]

    def with_inherited(self, known: "KnownTypes | None") -> "KnownTypes | None":
        if self._inherited:
            known = known or new_types()
            known.add_encoded(self._inherited)
        return known

    def note_while_reading(self, keeps_tables: bool, drops_keys: bool) -> None:
        """Read the first batch before using `scanned`, which stays None unless that is from a table."""

        def read(encoding: str, span: Span, content: Any, start: int, stop: int) -> Iterator[Batch]:
            from ringmr_node.frontends.python import table_scan

            known = self.scanned = self.scanned or new_types()
            # A query's rows are elements only with their key, which a table would lose.
            is_whole = keeps_tables and (drops_keys or span.path or span.line == NO_LINE)
            read = table_scan.read_whole if is_whole else table_scan.read_noting_types
            return read(known, encoding, span, content, start, stop)

        self._task.read_table = read

    def hand_on(self) -> None:
        """Once the task's writer has closed."""
        if self.known and self.known.tables and self._task.spec.output.kind not in ("result", "target"):
            tables = msgspec.msgpack.encode(self.known.encode())
            self._task.note += tables + len(tables).to_bytes(4) + _MARK
