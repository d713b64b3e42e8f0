"""Scanning local Parquet files with DuckDB's own reader, which is several times as fast as Arrow's."""

from contextlib import ExitStack
from itertools import groupby
from typing import NamedTuple

from ringmr.data.filesystems.access import kind_of
from ringmr.data.filesystems.opening import open_file
from ringmr.data.formats.in_place import format_in
from ringmr.errors import BadInput
from ringmr.model.file_inputs import FileScan
from ringmr.model.sql import folded
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.files.row_groups import RowGroups
from ringmr_node.frontends.sql.lending import lent_parquet
from ringmr_node.frontends.sql.model import Input
from ringmr_node.frontends.sql.session import no_rows, quoted

_ROW_NUMBER = "file_row_number"
_FLOATS = ("float", "double")
_FILES_MAX = 256  # They are all open at once.
# DuckDB holds a whole row group, and 2,048 rows however wide. Past these, Arrow's reader needs less memory.
_GROUP_SHARE = 4  # Of the budget.
_ROW_BYTES_MAX = 1024

Ends = tuple[int, int]


class _Selection(NamedTuple):
    """Neighbouring files with the same one are read together."""

    items: str
    rows: str  # A condition on their numbers. Empty for all.
    schema: dict[str, str]


class NativeScan:
    def __init__(self, given: Input, files: list[tuple[RowGroups, str]]) -> None:
        self._given = given
        self._files = files  # Each with the items that select its columns.

    @staticmethod
    def open(stack: ExitStack, given: Input, scan: FileScan, budget: int) -> "NativeScan | None":
        """None unless DuckDB's reader is sure to give the values that Arrow's would, within the budget."""
        reading, files = scan.reading, []
        if len(scan.ranges) > _FILES_MAX:
            return None
        for each in scan.ranges:
            if (
                format_in(each, reading) != "parquet"
                or kind_of(each.file.location_in(reading.root)) != "local"
            ):
                return None
            file = stack.enter_context(open_file(reading.root, each.file, scan.access))
            try:
                groups = RowGroups.of(file, each, reading)
            except BadInput:  # Arrow's reader reports it.
                return None
            if not (groups and (items := _items(given, groups))):
                return None
            if given.skipping and any(given.schema[name] in _FLOATS for name in given.skipping.names):
                groups.skip(given.skipping)  # DuckDB does so by itself for the other types.
            sizes = map(groups.footer.sizes, groups.chosen)
            if any(size > budget // _GROUP_SHARE or row > _ROW_BYTES_MAX for size, row in sizes):
                return None
            files.append((groups, items))
        return NativeScan(given, files)

    def ends(self, id: str) -> Ends | None:
        """The least and the greatest value of a column of integers, if the footers have them."""
        name = self._name(id)
        found = [groups.footer.integer_ends(at, name) for groups, _ in self._files for at in groups.chosen]
        known = list(filter(None, found))
        if len(known) < len(found):
            return None
        return min((low for low, _ in known), default=1), max((high for _, high in known), default=0)

    def _name(self, id: str) -> str:
        return dict(zip(self._given.types, self._given.schema, strict=True))[id]

    def view(self, stack: ExitStack, within: dict[str, Ends]) -> str:
        """A query for the rows whose values are within these ends. It is valid until the stack is closed."""
        selections = []
        for groups, items in self._files:
            chosen = groups.chosen
            for id, (low, high) in within.items():
                ends = {at: groups.footer.integer_ends(at, self._name(id)) or (low, high) for at in chosen}
                chosen = [at for at in chosen if ends[at][0] <= high and low <= ends[at][1]]
            if chosen:
                chunks = map(groups.reader.chunks, range(chosen[0], chosen[-1] + 1))
                name = stack.enter_context(lent_parquet(groups.file, chunks))
                selections.append((_Selection(items, _rows(groups, chosen), groups.footer.schema), name))
        queries = [
            f"SELECT {each.items} FROM read_parquet({literal([name for _, name in run])}, "
            f"hive_partitioning = false, can_have_nan = true) AS __file WHERE {each.rows or 'true'}"
            for each, run in groupby(selections, lambda pair: pair[0])
        ]
        bounds = " AND ".join(f"{id} BETWEEN {low} AND {high}" for id, (low, high) in within.items())
        rows = " UNION ALL ".join(queries) or no_rows(self._given.types)
        return f"SELECT * FROM ({rows}) WHERE {bounds or 'true'}"


def _items(given: Input, groups: RowGroups) -> str | None:
    footer, names = groups.footer, groups.reader.file.schema_arrow.names
    if len({*map(folded, names), folded(_ROW_NUMBER), b""}) < len(names) + 2:  # DuckDB would rename one.
        return None
    example, items = groups.example(), []
    for (id, wanted), (name, kind) in zip(given.types.items(), given.schema.items(), strict=True):
        if name in footer.schema and name != groups.selection.path_column:
            own = footer.schema[name]
            if name not in footer.plain or "\0" in name or not (kind == own or kind == "int64"):
                return None
            # DuckDB would take a float's min and max from the footer, which hides NaN and a zero's sign.
            value = f"__file.{quoted(name)}" + (f" * CAST(1 AS {wanted})" if own in _FLOATS else "")
        elif name not in example.column_names or example[name].null_count:
            value = "NULL"
        elif kind in ("int64", "string") and kind == str(example[name].type):
            value = literal(example[name][0].as_py())
        else:
            return None
        items.append(f"CAST({value} AS {wanted}) AS {id}")
    return ", ".join(items)


def _rows(groups: RowGroups, chosen: list[int]) -> str:
    """From the first of the chosen row groups to the last. Any others between them match nothing."""
    first, end = groups.first_rows[chosen[0]], groups.first_rows[chosen[-1] + 1]
    return f"{_ROW_NUMBER} BETWEEN {first} AND {end - 1}" if end - first < groups.first_rows[-1] else ""
