"""Python values and tables as a job's input."""

import os
import pickle
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import repeat
from tempfile import SpooledTemporaryFile
from typing import Any

from ringmr.data.encoding.blocks import Packed
from ringmr.data.encoding.frames import NO_KEY
from ringmr.data.formats.cutting import PairCut
from ringmr.errors import BadInput
from ringmr.extras import require
from ringmr.model.manifest import StoredFile
from ringmr.model.schema import Schema
from ringmr.shipping.packing import with_copy

_HELD_BYTES_MAX = 16 << 20  # More than this goes to a temporary file.
_TABLE_PATH = "table"  # Records that have a path stand alone, and are not taken for pairs.


def is_table(given: object) -> bool:
    return (
        _is_a(given, "pandas", "DataFrame")
        or _is_a(given, "polars", "DataFrame", "LazyFrame")
        or _is_a(given, "pyarrow", "Table", "RecordBatch", "RecordBatchReader")
    )


def _is_a(given: object, module: str, *classes: str) -> bool:
    """Nothing can be of a class that is not there yet. Another thread may be amid its module's import."""
    return isinstance(given, tuple(getattr(sys.modules.get(module), each, ()) for each in classes))


class Items:
    """A Cut that every action can upload again. The values are encoded once, as they were at first."""

    def __init__(self, given: Any) -> None:
        self.format = "arrow" if is_table(given) else "pairs"
        self.files: list[StoredFile] = []
        self.schema: Schema = {}
        self.records = 0
        self._spool = SpooledTemporaryFile(_HELD_BYTES_MAX)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._seeking = threading.Lock()
        self._starts: list[int] = []
        blocks = (
            self._of_table(given)
            if is_table(given)
            else PairCut(zip(repeat(NO_KEY), _values(given)), has_keys=False, reducer=with_copy)
        )
        for block in blocks:
            self._starts.append(self._spool.tell())
            self.records += block.records
            pickle.dump(block._replace(data=bytes(block.data)), self._spool)
        self.size = self._spool.tell()

    def _of_table(self, given: Any) -> Iterator[Packed]:
        require("pyarrow", "a DataFrame as input")
        from ringmr.data.formats.tables import TablePacker

        packer, row, size = TablePacker(with_bounds=True), 1, 0
        for table in _tables(given):
            if len(set(table.column_names)) < table.num_columns:
                raise BadInput(f"a table's columns need distinct names, not {table.column_names!r:.200}")
            yield from packer.add(table.replace_schema_metadata(), _TABLE_PATH, row)
            row, size = row + len(table), size + table.nbytes
        yield from packer.flush()
        self.schema, self.files = packer.schema, [StoredFile(_TABLE_PATH, size, 0, records=row - 1)]

    def __iter__(self) -> Iterator[Packed]:
        for start in self._starts:
            with self._seeking:
                self._spool.seek(start)
                block = pickle.load(self._spool)
            yield block


def _values(given: Any) -> Iterable[Any]:
    if isinstance(given, str | bytes | os.PathLike):
        raise BadInput("`from_items` takes values, such as a list; for a file, use `ring.dataset(Path(...))`")
    if _is_a(given, "pyarrow", "Array", "ChunkedArray"):
        return (each.as_py() for each in given)
    try:
        return iter(given)  # type: ignore[no-any-return]
    except TypeError:
        raise BadInput(f"`from_items` takes an iterable or a table, not {given!r:.80}") from None


def _tables(given: Any) -> Iterator[Any]:
    import pyarrow as pa

    from ringmr.data.formats.tables import with_index_columns

    if isinstance(given, pa.RecordBatchReader):
        yield given.schema.empty_table()
        yield from map(pa.table, given)
    elif _is_a(given, "pandas", "DataFrame"):
        try:
            yield pa.Table.from_pandas(with_index_columns(given), preserve_index=False)
        except (pa.ArrowException, ValueError, OverflowError) as error:
            advice = 'for columns of any objects, give `frame.to_dict("records")`'
            raise BadInput(f"the DataFrame is no Arrow table: {error}; {advice}") from None
    elif _is_a(given, "polars", "DataFrame", "LazyFrame"):
        yield given.lazy().collect().to_arrow()
    else:
        yield pa.table(given)
