"""Binding a FROM clause: tables, table functions, subqueries and the joins between them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlglot import exp

from ringmr.model.sql import unique_names
from ringmr_node.frontends.sql.compiler.catalog import TABLE_FUNCTIONS, columns_of
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, refusal
from ringmr_node.frontends.sql.compiler.expressions import Expressions
from ringmr_node.frontends.sql.compiler.grammar import meaning
from ringmr_node.frontends.sql.compiler.nodes import Constant, Filter, Join, Node, Project, Scan, Sort
from ringmr_node.frontends.sql.compiler.printing import Tree
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.frontends.sql.compiler.subqueries import has_subquery, lifted, needs, restricted
from ringmr_node.frontends.sql.compiler.terms import Term, call, column, formed, operation, rewritten

if TYPE_CHECKING:
    from ringmr_node.frontends.sql.compiler.binder import Binder

_KINDS = {kind: kind for kind in ("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")}
_ASOF_KINDS = {"INNER": "ASOF", "LEFT": "ASOF LEFT"}
_METHODS = {"REGULAR": _KINDS, "CROSS": _KINDS, "NATURAL": _KINDS, "ASOF": _ASOF_KINDS}


def renamed(relation: Relation, table: str, given: Sequence[str]) -> Relation:
    """As it is seen from outside, under `AS t(a, b)`."""
    shown = [each for each in relation.fields if not each.hidden]
    names = unique_names([*given, *(each.name for each in shown[len(given) :])])
    fields = [Field(name, each.id, folded(table)) for name, each in zip(names, shown, strict=False)]
    return Relation(relation.node, fields)


def source(binder: "Binder", syntax: Syntax, outer: Scope | None) -> Relation:
    relation, name = _unaliased(binder, syntax, outer)
    if name := syntax["alias"] or name:
        relation = renamed(relation, name, syntax.get("column_name_alias", ()))
    if syntax["type"] == "TABLE_FUNCTION" and (first := relation.fields[0]).name in TABLE_FUNCTIONS:
        relation.fields[0] = first._replace(synonym=first.table)
    return relation._replace(node=sampled(binder, relation.node, syntax["sample"]))


def _unaliased(binder: "Binder", syntax: Syntax, outer: Scope | None) -> tuple[Relation, str]:
    expressions = Expressions(binder, Scope([], outer))
    match syntax["type"]:
        case "EMPTY":
            return Relation(Constant(()), []), ""
        case "BASE_TABLE":
            name = syntax["table_name"]
            return binder.cte(name) or _scan(binder, name), name
        case "SUBQUERY":
            return binder.query(syntax["subquery"]["node"], outer), "unnamed_subquery"
        case "EXPRESSION_LIST":
            rows = [exp.Tuple(expressions=list(map(expressions.bind, row))) for row in syntax["values"]]
            names = [f"col{at}" for at in range(len(syntax["values"][0]))]
            return _rows(binder, exp.Values(expressions=rows), names), "valueslist"
        case "TABLE_FUNCTION":
            tree = expressions.table_function(syntax["function"])
            numbered = syntax["with_ordinality"] == "WITH_ORDINALITY"
            names = TABLE_FUNCTIONS[tree.name] + ["ordinality"] * numbered
            return _rows(binder, tree, names, numbered), tree.name
        case "JOIN":
            left = source(binder, syntax["left"], outer)
            right = source(binder, syntax["right"], Scope(left.fields, outer))
            return _join(binder, left, right, syntax, outer), ""
    raise refusal(f"{syntax['type']} in FROM")


def sampled(binder: "Binder", node: Node, sample: Syntax | None) -> Node:
    """Each row has the same chance, whichever method is named."""
    if not sample:
        return node
    if sample["is_percentage"] and sample["method"] == "Reservoir":
        raise refusal("a reservoir sample of a percentage", "use bernoulli, or give a number of rows")
    draw = Project((node,), node.columns, {(id := binder.new_id()): Term(call("random"))})
    size = sample["sample_size"]["value"]
    if sample["is_percentage"]:
        return Filter((draw,), [Term(operation(exp.LT, column(id), exp.Literal.number(size / 100)))])
    return Sort((draw,), [(Term.of(id), "ASC NULLS LAST")], size)


def _scan(binder: "Binder", name: str) -> Relation:
    name, table = binder.tables[folded(name)]
    stored = {binder.new_id(each): each for each in table.schema}
    fields = [Field(each.name, id) for each, id in zip(columns_of(table), stored, strict=True)]
    return Relation(Scan((), name, table, stored), fields)


def _rows(binder: "Binder", tree: Tree, names: list[str], numbered: bool = False) -> Relation:
    if has_subquery(tree):
        raise refusal("a subquery in VALUES or in a table function's arguments")
    fields = [Field(name, binder.new_id()) for name in names]
    return Relation(Constant((), Term(tree), [each.id for each in fields], numbered), fields)


def _join(binder: "Binder", left: Relation, right: Relation, join: Syntax, outer: Scope | None) -> Relation:
    method, names = join["ref_type"], join["using_columns"]
    kind = meaning(
        meaning(_METHODS, method, "JOIN"), join["join_type"], "ASOF JOIN" if method == "ASOF" else "JOIN"
    )
    if method == "NATURAL":
        names = [each.name for each in left.fields if not each.hidden and visible(right.fields, each.name)]
    pairs = []
    for name in dict.fromkeys(map(folded, names)):
        first, second = visible(left.fields, name), visible(right.fields, name)
        if not (first and second):
            raise refusal(f"the reference to {name} in USING")
        pairs.append((first, second))
    tests = [exp.EQ] * (len(pairs) - 1) + [exp.GTE if method == "ASOF" else exp.EQ]
    conditions = [
        Term(operation(test, column(a.id), column(b.id))) for test, (a, b) in zip(tests, pairs, strict=False)
    ]
    if on := join["condition"]:
        conditions = Term(binder.expression(on, Scope(left.fields + right.fields, outer))).split(exp.And)
    node = _node(binder, kind, left.node, right.node, conditions)
    if kind in ("SEMI", "ANTI"):
        return Relation(node, left.fields)
    fields = left.fields + right.fields
    for first, second in pairs:
        id = second.id if kind == "RIGHT" else first.id
        if kind == "FULL":
            either = Term(formed("coalesce(", column(first.id), ", ", column(second.id), ")"))
            node = Project((node,), node.columns, {(id := binder.new_id()): either})
        fields[fields.index(second)] = second._replace(hidden=True)
        at = fields.index(first)
        fields[at : at + 1] = [Field(first.name, id), first._replace(hidden=True)]
    return Relation(node, fields)


def _node(binder: "Binder", kind: str, left: Node, right: Node, conditions: list[Term]) -> Node:
    if kind == "RIGHT":
        kind, left, right = "LEFT", right, left
    if kind == "INNER":
        return restricted(binder, Join((left, right), kind, []), conditions)
    on = []
    for condition in conditions:
        if not has_subquery(condition.tree):
            on.append(condition)
        elif kind in ("LEFT", "SEMI", "ANTI") and needs(binder, condition.tree).isdisjoint(left.columns):
            right = restricted(binder, right, [condition])
        else:
            sides = [left, right]
            on.append(Term(_as_columns(binder, sides, condition.tree)))
            left, right = sides
    if any(has_subquery(each.tree) for each in on):
        raise refusal(f"a subquery that uses both sides of a {kind} JOIN", "move it into one of the sides")
    return Join((left, right), kind, on)


def _as_columns(binder: "Binder", sides: list[Node], condition: Tree) -> Tree:
    """Moves each subquery into a side, along with as much around it as uses only that side."""

    def change(part: Tree) -> Tree | None:
        for at in (0, 1):
            if has_subquery(part) and needs(binder, part).isdisjoint(sides[1 - at].columns):
                sides[at], term = lifted(binder, sides[at], part.copy())
                return term.tree
        return None

    return rewritten(condition, change)
