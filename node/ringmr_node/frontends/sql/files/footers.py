"""What a Parquet file's footer says: its columns, its row groups, and the bounds of their values."""

import re
from collections.abc import Container
from datetime import date
from functools import cached_property
from math import isnan
from typing import Any

import pyarrow as pa

from ringmr.data.formats.arrow import arrow_type, plain_schema
from ringmr.data.formats.parquet import ParquetReader
from ringmr_node.frontends.sql.model import ColumnFacts

# By physical and logical type: the column types that mean just what the file says. A writer's own notes can
# make Arrow read something else, such as a duration or a UUID, which DuckDB's reader would not.
_PLAIN = {
    ("BOOLEAN", "NONE"): "bool",
    ("INT32", "NONE"): "int32",
    ("INT64", "NONE"): "int64",
    ("INT32", "INT"): r"u?int(8|16|32)",
    ("INT64", "INT"): r"u?int64",
    ("FLOAT", "NONE"): "float",
    ("DOUBLE", "NONE"): "double",
    ("BYTE_ARRAY", "STRING"): "string",
    ("INT32", "DATE"): r"date32\[day\]",
    ("INT64", "TIMESTAMP"): r"timestamp\[(ms|us)(, tz=.*)?\]|timestamp\[ns\]",
    **{(each, "DECIMAL"): r"decimal128\(.*" for each in ("INT32", "INT64", "FIXED_LEN_BYTE_ARRAY")},
}
# These ordered text by signed bytes. Arrow ignores such bounds.
_OLD_WRITER = re.compile(r"parquet-mr(?! version (1\.\d\d|[2-9]))|parquet-cpp version 1\.[0-2]\.")
_DAYS = range(date.min.toordinal() - date(1970, 1, 1).toordinal() + 1, (date.max - date(1970, 1, 1)).days)
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}

Ends = tuple[Any, Any]


class Footer:
    def __init__(self, reader: ParquetReader, replaced: Container[str]) -> None:
        """Of the columns that are read, but for those whose values are `replaced`."""
        self.schema = {
            name: kind for name, kind in plain_schema(reader.schema).items() if name not in replaced
        }
        self.groups = reader.groups
        self._leaves = list(reader.file.schema)
        self._writer = reader.file.metadata.created_by or ""

    @cached_property
    def plain(self) -> dict[str, int]:
        """The columns that DuckDB's reader gives as Arrow's does, each with its place among the leaves."""
        found = {}
        for at, leaf in enumerate(self._leaves):
            kind, logical = self.schema.get(leaf.path), leaf.logical_type
            pattern = _PLAIN.get((leaf.physical_type, logical.type))
            if not (
                pattern and leaf.name == leaf.path and isinstance(kind, str) and re.fullmatch(pattern, kind)
            ):
                continue
            if logical.type == "TIMESTAMP" and not _is_same_clock(kind, logical.to_json()):
                continue
            if not (leaf.physical_type.endswith("BYTE_ARRAY") and _OLD_WRITER.match(self._writer)):
                found[leaf.path] = at
        return found

    def _raw_ends(self, group: int, name: str) -> Ends | None:
        found = self.groups[group].column(self.plain[name]).statistics if name in self.plain else None
        return (found.min_raw, found.max_raw) if found and found.has_min_max else None

    def integer_ends(self, group: int, name: str) -> tuple[int, int] | None:
        kind = str(self.schema.get(name))
        if not (kind.startswith(("int", "uint")) and (ends := self._raw_ends(group, name))):
            return None
        if kind.startswith("int"):
            return ends
        values = 1 << 64 if kind == "uint64" else 1 << 32
        return ends[0] % values, ends[1] % values

    def bounds(self, group: int, name: str) -> tuple[str, str] | None:
        """As text. No value is outside them, though a writer may have shortened them."""
        ends: Ends | None = self.integer_ends(group, name) or self._raw_ends(group, name)
        if not ends:
            return None
        kind, (least, greatest) = self.schema[name], ends
        if kind.startswith(("int", "uint")):
            return str(least), str(greatest)
        if kind == "double":  # SQL orders NaN above every number, and Parquet leaves it out.
            return None if isnan(least) or isnan(greatest) else (repr(least), "nan")
        if kind.startswith("decimal"):
            found = self.groups[group].column(self.plain[name]).statistics
            return f"{found.min:f}", f"{found.max:f}"
        if kind == "string":
            try:
                return least.decode(), greatest.decode()
            except UnicodeDecodeError:  # Shortened within a character.
                return None
        return _moments(kind, ends) if kind.startswith(("date", "timestamp")) else None

    def sizes(self, group: int) -> tuple[int, int]:
        """The bytes of the plain columns in a row group, before compression, and those of one row."""
        size = sum(self.groups[group].column(at).total_uncompressed_size for at in self.plain.values())
        return size, size // self.groups[group].num_rows

    def facts(self, groups: list[int]) -> dict[str, ColumnFacts]:
        found = {}
        for name, at in self.plain.items():
            size = sum(self.groups[group].column(at).total_uncompressed_size for group in groups)
            ends = [each for group in groups if (each := self.integer_ends(group, name))]
            if ends and len(ends) == len(groups):
                low, high = min(each[0] for each in ends), max(each[1] for each in ends)
                found[name] = ColumnFacts(size, low, high, sum(float(b - a + 1) for a, b in ends))
            else:
                found[name] = ColumnFacts(size)
        return found


def _is_same_clock(kind: str, described: str) -> bool:
    unit = {"ms": "milli", "us": "micro", "ns": "nano"}[kind[10:12]]
    return unit in described and ("tz=" in kind) == bool(re.search(r'"isAdjustedToUTC": ?true', described))


def _moments(kind: str, ends: Ends) -> tuple[str, str] | None:
    """Only of years that Arrow and DuckDB write alike."""
    is_date = kind.startswith("date")
    if any(each // (1 if is_date else _TICKS_A_DAY[kind[10:12]]) not in _DAYS for each in ends):
        return None
    own = arrow_type(re.sub(r"tz=.*\]", "tz=UTC]", kind))
    least, greatest = (
        pa.array(ends, pa.int32() if is_date else pa.int64()).view(own).cast(pa.string()).to_pylist()
    )
    return least, greatest
