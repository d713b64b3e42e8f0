"""Leaves out the blocks, files and row groups of which no row can meet a filter."""

from dataclasses import replace
from itertools import count

import msgspec

from ringmr.data.formats.file_sets import partition_folders
from ringmr_node.frontends.sql.compiler.catalog import columns_of
from ringmr_node.frontends.sql.compiler.folders import folder_values, passing
from ringmr_node.frontends.sql.compiler.nodes import Scan
from ringmr_node.frontends.sql.compiler.terms import Term
from ringmr_node.frontends.sql.model import Skipping
from ringmr_node.frontends.sql.session import may_match

# For `column < value` and so on: what must be true of the bounds. Casts between numbers or times keep order.
_TESTS = {
    "<": "{least} < {value}",
    "<=": "{least} <= {value}",
    ">": "{greatest} > {value}",
    ">=": "{greatest} >= {value}",
    "=": "{least} <= {value} AND {greatest} >= {value}",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_ORDERED_TYPES = ("INT", "DOUBLE", "DECIMAL", "DATE", "TIMESTAMP", "VARCHAR")
_VALUES_MAX = 200  # Of an IN that is looked into.
_COMPARISONS_MAX = 400  # Any more rule out no block, since DuckDB would take long to plan them.


def without_skipped(scan: Scan, conditions: list[Term]) -> Scan:
    table = scan.table
    if table.files:
        return _without_folders(scan, conditions)
    if len(table.blocks) < 2 or not table.bounds or not (skipping := skipping_for(scan, conditions)):
        return scan
    known = [table.bounds.get(block.name, {}) for block in table.blocks]
    chosen = may_match(skipping.test, [[each.get(name) for name in skipping.names] for each in known])
    kept = chosen if table.kept is None else [table.kept[at] for at in chosen]
    blocks = [table.blocks[at] for at in chosen]
    return replace(scan, table=msgspec.structs.replace(table, blocks=blocks, kept=kept))


def _without_folders(scan: Scan, conditions: list[Term]) -> Scan:
    table, files = scan.table, scan.table.files
    assert files
    types = dict(zip(table.schema, (each.type for each in columns_of(table)), strict=True))
    constant = files.folder_columns
    ids = {id: name for id, name in scan.stored.items() if name in constant}
    usable = [each.sql for each in conditions if each.refs and each.refs <= set(ids) and not each.volatile]
    if not usable:
        return scan
    values = folder_values(partition_folders(files.source)[1], list(ids.values()))
    chosen = sorted(passing(usable, {id: types[name] for id, name in ids.items()}, values))
    return replace(scan, table=msgspec.structs.replace(table, files=files.only(chosen)))


def skipping_for(scan: Scan, conditions: list[Term]) -> Skipping | None:
    """None if no bounds could rule anything out."""
    table = scan.table
    types = dict(zip(table.schema, (each.type for each in columns_of(table)), strict=True))
    names: dict[str, int] = {}
    comparisons = count()

    def compared(kind: str, left: Term, value: Term) -> str:
        id = left.id
        if id not in scan.stored or value.refs or value.volatile or next(comparisons) >= _COMPARISONS_MAX:
            return "true"
        column_type = types[name := scan.stored[id]]
        if not any(each in column_type for each in _ORDERED_TYPES) or not isinstance(table.schema[name], str):
            return "true"
        if column_type == "VARCHAR" and not (
            value.bare.kind == "literal" and value.bare.sql.startswith("'")
        ):  # The column would be cast.
            return "true"
        at = 2 * names.setdefault(name, len(names))
        least, greatest = (f"TRY_CAST(ends[{at + end}] AS {column_type})" for end in (1, 2))
        return f"({_TESTS[kind].format(least=least, greatest=greatest, value=value.sql)})"

    def possible(condition: Term) -> str:
        match condition.bare.kind, condition.bare.parts:
            case "AND" | "OR" as connector, parts:
                return "(" + f" {connector} ".join(map(possible, parts)) + ")"
            case "BETWEEN", [value, low, high]:
                return f"({compared('>=', value, low)} AND {compared('<=', value, high)})"
            case "IN", [value, *listed] if 0 < len(listed) <= _VALUES_MAX:
                return f"({' OR '.join(compared('=', value, each) for each in listed)})"
            case kind, [left, right] if kind in _TESTS:
                return compared(kind, left, right) if left.id else compared(_MIRRORED[kind], right, left)
        return "true"

    test = " AND ".join(map(possible, conditions))
    return Skipping(test, list(names)) if names else None
