"""A job's records on their way into a folder.

A task that has enough of them for a partition writes a file itself. The rest, and a mention of each such
file, go in order to the stage in `merging.py`.
"""

import re
from collections import defaultdict
from itertools import count
from typing import Any, cast

import msgspec

from ringmr.data.columns.building import column_of_keys
from ringmr.data.encoding.blocks import Packer, checksum
from ringmr.data.encoding.frames import NO_KEY, Columns
from ringmr.data.folders.chunks import TABLE_FORMATS, Chunk, chunk_of_pairs, chunk_of_table
from ringmr.data.formats.partitioning import Row, as_rows, divided_rows, divided_table
from ringmr.data.formats.rows import check_width
from ringmr.errors import JobFailed
from ringmr.model.folders import stem_of
from ringmr.model.schema import Schema, Type, merged, plain, widened
from ringmr.operators.exchange.batches import KeyedBatch, PairBatch
from ringmr_node.connectors.folders.staging import WRITTEN, Note, OpenPart, Output
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter

DIRECT_BYTES = 4 << 20  # Less of one partition is not worth a file of its own.
_HELD_BYTES_MAX = 32 << 20  # Of chunks, for all partitions together.
_HELD_ROWS_MAX = 100_000  # Of Python rows that are yet to be divided.
_CHUNK_BYTES = 1024  # What holding a chunk costs beyond its data.
_OPEN_FILES_MAX = 4  # Each has a descriptor, or the buffer of an upload.
_BAND_TASKS = 64  # So many neighbouring tasks' rows of one partition go to one task.


def _fits(kind: Type, present: Type) -> bool:
    """Numbers are checked one by one as they are written."""
    if isinstance(kind, dict) and isinstance(present, dict):
        return all(name in present and _fits(each, present[name]) for name, each in kind.items())
    if isinstance(kind, list) and isinstance(present, list):
        return len(kind) == len(present) and all(map(_fits, kind, present))
    both = f"{kind} {present}"
    return widened(present, kind) == present or bool(
        re.fullmatch(r"(u?int\d+ ?){2}|(decimal[^)]*\) ?){2}", both)
    )


class FolderWriter(OutputWriter):
    takes_pickles = False
    takes_elements = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._output = Output(task.spec)
        self._target = target = self._output.target
        self._note = Note(0, target.schema, {})
        self._is_schema_final = bool(target.schema) or target.format not in TABLE_FORMATS
        self._held_bytes_max = min(_HELD_BYTES_MAX, max(2 * DIRECT_BYTES, task.scratch.budget // 8))
        # Rows or tables wait to be divided, so that each partition's chunk has many records.
        self._rows: list[Row] = []
        self._tables: list[Any] = []
        self._tables_bytes = 0
        self._held: dict[str, list[Chunk]] = defaultdict(list)  # By folder, as is the next.
        self._open: dict[str, OpenPart] = {}
        self._held_bytes = 0
        self._packers: dict[int, Packer] = defaultdict(lambda: Packer(target.format))  # By slot.
        self._numbers = count()
        if target.is_hadoop:  # Each task has one file, even if it is empty.
            with self._output.guarded():
                self._open[""] = OpenPart(self._output, f"part-{task.spec.unit:05}", {})

    def write(self, batch: KeyedBatch) -> None:
        if isinstance(batch, PairBatch):
            for columns in batch.lists():
                self.write_pairs(columns, checks_keys=False)
        else:
            self._write_table(cast(Any, batch).table)

    def write_pairs(self, columns: Columns, checks_keys: bool = True) -> None:
        if checks_keys:
            column_of_keys(columns.keys)
        if not self._target.partition_by:
            return self._add("", self._chunk(columns.keys, columns.values))
        if self._tables:
            self._divide()
        self._rows += as_rows([None if type(key) is list else key for key in columns.keys], columns.values)
        if len(self._rows) >= _HELD_ROWS_MAX or self._task.scratch.is_tight():
            self._divide()

    def write_lines(self, lines: bytes, count: int, path: str = "", first: int = 1) -> None:
        assert self._target.format == "text" and not self._target.partition_by
        self._add("", Chunk(count, {}, lines))

    def _chunk(self, keys: list[Any], values: list[Any]) -> Chunk:
        if self._target.is_hadoop:
            return Chunk(len(values), {}, "\n".join([*values, ""]).encode())
        return chunk_of_pairs(keys, values, self._target.format, self._note.schema)

    def _divide(self) -> None:
        if self._tables:
            self._divide_tables()
        rows, self._rows, names = self._rows, [], self._target.partition_by
        found = {name: "null" for name in names if any(name in row for row in rows)}
        self._note.partitioned = merged(self._note.partitioned, found)
        for folder, own in divided_rows(rows, names).items():
            self._add(folder, self._chunk_of_rest(own))

    def _chunk_of_rest(self, rows: list[Row]) -> Chunk:
        """As in Spark, the one column that is left for text is the line."""
        if self._target.format == "text":
            return self._chunk(
                [NO_KEY] * len(rows), [next(iter(row.values())) if len(row) == 1 else row for row in rows]
            )
        return self._chunk([NO_KEY] * len(rows), list(rows))

    def _write_table(self, table: Any) -> None:
        if not self._target.partition_by:
            return self._add("", chunk_of_table(table, self._target.format, self._note.schema))
        if self._rows or (self._tables and not table.schema.equals(self._tables[0].schema)):
            self._divide()
        self._tables.append(table)
        self._tables_bytes += table.nbytes
        if self._tables_bytes >= self._held_bytes_max // 2:
            self._divide()

    def _divide_tables(self) -> None:
        import pyarrow as pa

        from ringmr.data.formats.arrow import plain_schema, records_of

        table, format, names = pa.concat_tables(self._tables), self._target.format, self._target.partition_by
        self._tables, self._tables_bytes = [], 0
        found = {name: kind for name, kind in plain_schema(table.schema).items() if name in names}
        self._note.partitioned = merged(self._note.partitioned, found)
        for folder, own in (
            divided_table(table, names) if len(table) else [("", table.drop_columns(list(found)))]
        ):
            if format == "text":
                self._add(folder, self._chunk_of_rest(records_of(own, exact=True)))
            else:
                self._add(folder, chunk_of_table(own, format, self._note.schema))

    def _add(self, folder: str, chunk: Chunk) -> None:
        if self._target.schema:
            self._check_fit(chunk.schema)
        elif chunk.schema != self._note.schema:
            self._note.schema = merged(self._note.schema, chunk.schema)
            check_width(self._note.schema)
        if chunk.records:
            self._note.records += chunk.records
            self._held[folder].append(chunk)
            self._held_bytes += chunk.size + _CHUNK_BYTES
        if self._held_bytes >= self._held_bytes_max:
            self._flush()

    def _check_fit(self, schema: Schema) -> None:
        path, present = self._target.path, self._target.schema
        for name, kind in schema.items():
            if name not in present:
                raise JobFailed(
                    f"the rows have a column {name!r}, which the files in {path} lack; "
                    f"they have {list(present)!s:.500}"
                )
            own, held = plain(kind), plain(present[name])
            if own != held and not _fits(own, held):
                raise JobFailed(f"the column {name!r} is {own} in the rows, but {held} in {path}")

    def _flush(self) -> None:
        held, self._held, self._held_bytes = self._held, defaultdict(list), 0
        schema = self._note.schema
        with self._output.guarded():
            for folder, chunks in held.items():
                is_exact = self._is_schema_final or (
                    bool(schema) and all(each.is_kept_by(schema) for each in chunks)
                )
                if folder in self._open and not (is_exact and self._open[folder].schema == schema):
                    self._finish(folder)
                if is_exact and (folder in self._open or sum(each.size for each in chunks) >= DIRECT_BYTES):
                    self._write_file(folder, chunks)
                else:
                    for chunk in chunks:
                        self._pass_on(folder, self._new_stem(folder), chunk.encode(), chunk.records)
        self._send_packed()

    def _new_stem(self, folder: str) -> str:
        spec = self._task.spec
        return folder + stem_of(spec.output.share, (spec.unit, spec.width), spec.start, next(self._numbers))

    def _write_file(self, folder: str, chunks: list[Chunk]) -> None:
        if folder not in self._open:
            if len(self._open) >= _OPEN_FILES_MAX:
                self._finish(next(iter(self._open)))
            stem = self._new_stem(folder)
            self._open[folder] = OpenPart(self._output, stem, self._note.schema, not self._is_schema_final)
        part = self._open[folder]
        for chunk in chunks:
            part.write(chunk)
        part.flush()
        if part.is_full:
            self._finish(folder)

    def _finish(self, folder: str) -> None:
        written = self._open.pop(folder).finish()
        stem = written.file.path.removesuffix(self._output.suffix)
        self._pass_on(folder, stem, msgspec.msgpack.encode(written), 0, WRITTEN)

    def _pass_on(self, folder: str, stem: str, data: bytes, records: int, notes: bytes = b"") -> None:
        """A band is neighbouring tasks, so that a file made of its rows keeps the result's order."""
        spec, (stage, stages) = self._task.spec, self._task.spec.output.share
        if self._target.keeps_tasks:
            band = (stage << 32) + spec.unit
        elif folder:
            band = (stage << 32) + spec.unit // _BAND_TASKS
        else:
            band = (stage * spec.width + spec.unit) * spec.slots // (stages * spec.width)
        slot = (checksum(folder.encode()) + band) % spec.slots
        for block in self._packers[slot].add(data, records, stem, band, notes):
            self._task.write(slot, block.data, block.records)

    def _send_packed(self) -> None:
        for slot, packer in self._packers.items():
            for block in packer.flush():
                self._task.write(slot, block.data, block.records)

    def close(self) -> None:
        self._divide()
        self._flush()
        with self._output.guarded():
            for folder in list(self._open):
                self._finish(folder)
        self._send_packed()
        self._task.note = msgspec.msgpack.encode(self._note)
