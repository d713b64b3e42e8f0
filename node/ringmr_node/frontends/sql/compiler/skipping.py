"""Leaves out the blocks whose least and greatest values show that no row of theirs meets a filter."""

from dataclasses import replace
from itertools import count

import duckdb
import msgspec
from sqlglot import exp

from ringmr_node.frontends.sql.compiler.catalog import columns_of
from ringmr_node.frontends.sql.compiler.nodes import Scan
from ringmr_node.frontends.sql.compiler.printing import Tree
from ringmr_node.frontends.sql.compiler.terms import Term, bare
from ringmr_node.frontends.sql.session import for_planning

# For `column < value` and so on: what must be true of the bounds. Casts between numbers or times keep order.
_TESTS = {
    exp.LT: "{least} < {value}",
    exp.LTE: "{least} <= {value}",
    exp.GT: "{greatest} > {value}",
    exp.GTE: "{greatest} >= {value}",
    exp.EQ: "{least} <= {value} AND {greatest} >= {value}",
}
_MIRRORED = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE, exp.EQ: exp.EQ}
_ORDERED_TYPES = ("INT", "DOUBLE", "DECIMAL", "DATE", "TIMESTAMP", "VARCHAR")
_VALUES_MAX = 200  # Of an IN that is looked into.
_COMPARISONS_MAX = 400  # Any more rule out no block, since DuckDB would take long to plan them.


def without_skipped(scan: Scan, conditions: list[Term]) -> Scan:
    table = scan.table
    if len(table.blocks) < 2 or not table.bounds:
        return scan
    types = dict(zip(table.schema, (each.type for each in columns_of(table)), strict=True))
    names: dict[str, int] = {}
    comparisons = count()

    def compared(kind: type[exp.Binary], left: Tree, right: Tree) -> str:
        id, value = Term(left).id, Term(right)
        if id not in scan.stored or value.refs or value.volatile or next(comparisons) >= _COMPARISONS_MAX:
            return "true"
        column_type = types[name := scan.stored[id]]
        if not any(each in column_type for each in _ORDERED_TYPES) or not isinstance(table.schema[name], str):
            return "true"
        if column_type == "VARCHAR" and not bare(right).is_string:  # The column would be cast.
            return "true"
        at = 2 * names.setdefault(name, len(names))
        least, greatest = (f"TRY_CAST(ends[{at + end}] AS {column_type})" for end in (1, 2))
        return f"({_TESTS[kind].format(least=least, greatest=greatest, value=value.sql)})"

    def possible(tree: Tree) -> str:
        match tree := bare(tree):
            case exp.And() | exp.Or():
                return f"({possible(tree.this)} {tree.key} {possible(tree.expression)})"
            case exp.Between():
                low, high = tree.args["low"], tree.args["high"]
                return f"({compared(exp.GTE, tree.this, low)} AND {compared(exp.LTE, tree.this, high)})"
            case exp.In() if 0 < len(tree.expressions) <= _VALUES_MAX:
                return f"({' OR '.join(compared(exp.EQ, tree.this, each) for each in tree.expressions)})"
        if (kind := type(tree)) not in _TESTS:
            return "true"
        if Term(tree.this).id:
            return compared(kind, tree.this, tree.expression)
        return compared(_MIRRORED[kind], tree.expression, tree.this)

    test = " AND ".join(possible(each.tree) for each in conditions)
    if not names:
        return scan
    known = [table.bounds.get(block.name, {}) for block in table.blocks]
    ends = [[end for name in names for end in each.get(name, (None, None))] for each in known]
    sql = f"SELECT ({test}) IS NOT false FROM (SELECT unnest(from_json(?, '[[\"VARCHAR\"]]')) AS ends)"
    try:
        verdicts = for_planning().execute(sql, [msgspec.json.encode(ends).decode()]).fetchall()
    except duckdb.Error:  # The tasks will meet the same error, if any row does.
        return scan
    chosen = [at for at, (is_possible,) in enumerate(verdicts) if is_possible]
    kept = chosen if table.kept is None else [table.kept[at] for at in chosen]
    blocks = [table.blocks[at] for at in chosen]
    return replace(scan, table=msgspec.structs.replace(table, blocks=blocks, kept=kept))
