"""A task's files in the output folder, and what the two stages that write them tell each other."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from ringmr.data.folders.options import EXTENSIONS
from ringmr.data.folders.part_files import PartWriter
from ringmr.errors import Conflict, JobFailed, Unavailable
from ringmr.model.folders import Staged
from ringmr.model.schema import Schema
from ringmr.model.sinks import FolderTarget
from ringmr_node.connectors.folders.calls import folder_of
from ringmr_node.worker.protocol import TaskSpec

FILE_BYTES = 128 << 20  # A file ends at the first chunk or row group past this.
WRITTEN = b"written"  # As a span's notes: it holds a Written, and else a Chunk.


class Note(Struct, array_like=True):
    records: int
    schema: Schema  # Without the partition columns.
    partitioned: Schema  # Those of them that any row had.


class Written(Struct, array_like=True):
    file: Staged
    draft_schema: Schema | None  # If it is a draft.


class Output:
    def __init__(self, spec: TaskSpec) -> None:
        assert isinstance(spec.output.target, FolderTarget)
        self.target = target = spec.output.target
        self.folder = folder_of(target, spec.target_access)
        compressed = "" if target.format == "parquet" else target.compression
        self.suffix = (
            compressed if target.is_hadoop else f"-{spec.job}{EXTENSIONS[target.format]}{compressed}"
        )

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Neither a record nor the node's own disk is to blame."""
        try:
            with self.folder.guarded():
                yield
        except (Conflict, Unavailable) as error:
            raise JobFailed(str(error)) from None


class OpenPart(PartWriter):
    def __init__(self, output: Output, stem: str, schema: Schema, is_draft: bool = False) -> None:
        self._new = output.folder.create(stem + output.suffix, is_draft)
        self._is_draft = is_draft
        self._may_end = not output.target.is_hadoop
        target = output.target
        super().__init__(self._new.file, target.format, target.compression, schema, target.is_hadoop)

    @property
    def is_full(self) -> bool:
        return self._may_end and self.size >= FILE_BYTES

    def finish(self) -> Written:
        self.close()
        return Written(self._new.finish(), self.schema if self._is_draft else None)
