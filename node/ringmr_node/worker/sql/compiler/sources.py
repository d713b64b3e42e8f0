"""Binding a FROM clause: tables, table functions, subqueries and the joins between them."""

from typing import TYPE_CHECKING

from sqlglot import exp

from ringmr.protocol.sql import unique_names
from ringmr_node.worker.sql.compiler.catalog import TABLE_FUNCTIONS, columns_of
from ringmr_node.worker.sql.compiler.dialect import refusal
from ringmr_node.worker.sql.compiler.nodes import Filter, Join, Node, Project, Rows, Scan, Sort
from ringmr_node.worker.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.worker.sql.compiler.subqueries import has_subquery, restricted
from ringmr_node.worker.sql.compiler.terms import Term, Tree, call, column, function_name, operation

if TYPE_CHECKING:
    from ringmr_node.worker.sql.compiler.binder import Binder

_CLAUSES = {"pivots": "PIVOT or UNPIVOT", "when": "AT"}


def check_clauses(tree: Tree, known: str) -> None:
    """A clause that was passed over would change the answer."""
    for name, value in tree.args.items():
        if value and name not in known.split():
            raise refusal(_CLAUSES.get(name, name.upper()))


def renamed(relation: Relation, alias: Tree | None, table: str = "") -> Relation:
    """As it is seen from outside, under `AS t(a, b)`."""
    shown = [each for each in relation.fields if not each.hidden]
    given = [each.name for each in alias.columns] if alias else []
    names = unique_names([*given, *(each.name for each in shown[len(given) :])])
    table = (alias.name if alias else "") or table
    fields = [Field(name, each.id, table.lower()) for name, each in zip(names, shown, strict=False)]
    return Relation(relation.node, fields)


def source(binder: "Binder", tree: Tree, outer: Scope | None) -> Relation:
    check_clauses(tree, "this expressions alias joins ordinality sample")
    alias = tree.args.get("alias")
    if isinstance(tree, exp.Values):
        rows = exp.Paren(this=exp.Values(expressions=[row.copy() for row in tree.expressions]))
        names = [f"col{at}" for at in range(len(tree.expressions[0].expressions))]
        relation = renamed(_rows(binder, rows, names, outer), alias)
    elif isinstance(tree, exp.Table) and (name := function_name(tree.this)):
        names = TABLE_FUNCTIONS[name] + ["ordinality"] * (numbered := bool(tree.args.get("ordinality")))
        relation = renamed(_rows(binder, tree.this, names, outer, numbered), alias, name)
    elif isinstance(tree, exp.Table):
        relation = renamed(binder.cte(tree.name) or _scan(binder, tree.name), alias, tree.name)
    elif not isinstance(tree, exp.Subquery):
        raise refusal(f"{tree.key.upper()} in FROM")
    elif _is_query(tree.this):
        relation = renamed(binder.query(tree.this, outer), alias, "unnamed_subquery")
    else:
        relation = source(binder, tree.this, outer)
        relation = renamed(relation, alias) if alias else relation
    return joined(binder, relation._replace(node=sampled(binder, relation.node, tree)), tree, outer)


def sampled(binder: "Binder", node: Node, tree: Tree) -> Node:
    """Each row has the same chance, whichever method is named."""
    if not (sample := tree.args.get("sample")):
        return node
    if sample.args.get("seed"):
        raise refusal("a sample with a seed", "filter by a hash of some columns instead")
    draw = Project((node,), node.columns, {(id := binder.new_id()): Term(call("random"))})
    if percent := sample.args.get("percent"):
        share = exp.Literal.number(float(percent.name) / 100)
        return Filter((draw,), [Term(operation(exp.LT, column(id), share))])
    return Sort((draw,), [(Term.of(id), "ASC NULLS LAST")], int(sample.args["size"].name))


def _is_query(tree: Tree) -> bool:
    if isinstance(tree, exp.Subquery):
        return not (tree.args.get("joins") or tree.alias) and _is_query(tree.this)
    return isinstance(tree, exp.Select | exp.SetOperation)


def _scan(binder: "Binder", name: str) -> Relation:
    name, table = binder.tables[name.lower()]
    stored = {binder.new_id(each): each for each in table.schema}
    fields = [Field(each.name, id) for each, id in zip(columns_of(table), stored, strict=True)]
    return Relation(Scan((), name, table, stored), fields)


def _rows(
    binder: "Binder", tree: Tree, names: list[str], outer: Scope | None, numbered: bool = False
) -> Relation:
    bound = binder.expression(tree, Scope([], outer))
    if has_subquery(binder, bound):
        raise refusal("a subquery in VALUES or in a table function's arguments")
    fields = [Field(name, binder.new_id()) for name in names]
    return Relation(Rows((), Term(bound), [each.id for each in fields], numbered), fields)


def joined(binder: "Binder", left: Relation, tree: Tree, outer: Scope | None) -> Relation:
    for join in tree.args.get("joins") or ():
        check_clauses(join, "this on using side kind method")
        if join.method not in ("", "NATURAL", "ASOF"):
            raise refusal(f"{join.method} JOIN")
        left = _join(binder, left, source(binder, join.this, Scope(left.fields, outer)), join, outer)
    return left


def _join(binder: "Binder", left: Relation, right: Relation, join: Tree, outer: Scope | None) -> Relation:
    kind = join.kind if join.kind in ("SEMI", "ANTI") else join.side or "INNER"
    names = [each.name for each in join.args.get("using") or ()]
    if join.method == "NATURAL":
        names = [each.name for each in left.fields if not each.hidden and visible(right.fields, each.name)]
    pairs = [
        (a, b) for name in names if (a := visible(left.fields, name)) and (b := visible(right.fields, name))
    ]
    tests = [exp.EQ] * (len(pairs) - 1) + [exp.GTE if join.method == "ASOF" else exp.EQ]
    conditions = [
        Term(operation(test, column(a.id), column(b.id))) for test, (a, b) in zip(tests, pairs, strict=False)
    ]
    if on := join.args.get("on"):
        conditions = Term(binder.expression(on, Scope(left.fields + right.fields, outer))).split(exp.And)
    if join.method == "ASOF":
        if kind not in ("INNER", "LEFT"):
            raise refusal(f"ASOF {kind} JOIN")
        kind = "ASOF" if kind == "INNER" else "ASOF LEFT"
    node = _node(binder, kind, left.node, right.node, conditions)
    if kind in ("SEMI", "ANTI"):
        return Relation(node, left.fields)
    fields = left.fields + right.fields
    for first, second in pairs:
        id = second.id if kind == "RIGHT" else first.id
        if kind == "FULL":
            either = Term(call("coalesce", column(first.id), column(second.id)))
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
    if nested := [each for each in conditions if has_subquery(binder, each.tree)]:
        right = restricted(binder, right, nested)
        if kind not in ("LEFT", "SEMI", "ANTI") or not right.free.isdisjoint(left.columns):
            raise refusal(f"a subquery in the condition of a {kind} JOIN", "move it into one of the sides")
    return Join((left, right), kind, [each for each in conditions if each not in nested])
