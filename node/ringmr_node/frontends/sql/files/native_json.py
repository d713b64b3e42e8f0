"""Scanning large local JSON Lines with DuckDB's own reader, once their columns are known.

Every value is known to fit its column, so none is converted. What DuckDB reads otherwise than Python does,
such as a repeated key or a line that is no object, it refuses, and the task then reads the lines itself.
"""

from contextlib import ExitStack

from ringmr.data.filesystems.access import kind_of
from ringmr.data.filesystems.opening import open_file
from ringmr.data.formats.in_place import format_in
from ringmr.data.formats.json_rows import encoding_of
from ringmr.data.formats.line_ranges import jsonl_parts
from ringmr.data.formats.parts import Part
from ringmr.data.formats.selection import selection_in
from ringmr.errors import BadInput, JobFailed
from ringmr.model.file_inputs import UNCOUNTED, FileScan
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.lending import lent_range
from ringmr_node.frontends.sql.model import Input
from ringmr_node.frontends.sql.session import quoted

_SCALARS = ("int64", "double", "string", "bool")
_FILES_MAX = 256  # They are all open at once.
_LINE_BYTES_MAX = 1 << 20  # DuckDB's buffers are twice as large. It refuses a longer line.
_MEAN_LINE_BYTES_MAX = 2048  # It holds 2,048 rows, however wide.


def json_view(stack: ExitStack, given: Input, scan: FileScan) -> str | None:
    """A query for the rows, which is valid until the stack is closed. None if DuckDB is not to read them."""
    reading, names = scan.reading, []
    if not 0 < len(scan.ranges) <= _FILES_MAX or not all(kind in _SCALARS for kind in given.schema.values()):
        return None
    if encoding_of("jsonl", selection_in(reading)) != "jsonl":
        return None
    for each in scan.ranges:
        if format_in(each, reading) != "jsonl" or kind_of(each.file.location_in(reading.root)) != "local":
            return None
        file = stack.enter_context(open_file(reading.root, each.file, scan.access))
        try:
            parts = jsonl_parts(file, each, reading)
            first, last = (parts and _bytes_of(parts[0])), (parts and _bytes_of(parts[-1]))
        except (BadInput, JobFailed):  # The task's own reader reports it.
            return None
        if not (first and last):
            return None
        names.append(stack.enter_context(lent_range(file, first[0], last[1])))
    columns = list(zip(given.schema, given.types.items(), strict=True))
    types = ", ".join(f"{quoted(name)}: '{kind}'" for name, (_, kind) in columns)
    items = ", ".join(f"{_exact(f'__file.{quoted(name)}', kind)} AS {id}" for name, (id, kind) in columns)
    return (
        f"SELECT {items} FROM read_json({literal(names)}, columns = {{{types}}}, records = 'true', "
        "format = 'newline_delimited', compression = 'uncompressed', hive_partitioning = false, "
        f"maximum_object_size = {_LINE_BYTES_MAX}) AS __file"
    )


def _bytes_of(part: Part) -> tuple[int, int] | None:
    """Where its lines begin and end in the file."""
    for span, _ in part.read():
        start = max(0, span.line - UNCOUNTED)
        return (start, start + span.size) if span.size <= span.records * _MEAN_LINE_BYTES_MAX else None
    return None


def _exact(value: str, kind: str) -> str:
    if kind != "DOUBLE":
        return value
    may_be_rounded = f"abs({value}) BETWEEN {1 << 53} AND {1 << 63}"
    return f"CASE WHEN {may_be_rounded} THEN error('an integer may be rounded') ELSE {value} END"
