"""Binding a FROM clause: tables, table functions, subqueries and the joins between them."""

from collections.abc import Sequence

from ringmr.model.sql import unique_names
from ringmr_node.frontends.sql.compiler.catalog import TABLE_FUNCTIONS
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, refusal
from ringmr_node.frontends.sql.compiler.expressions import Expressions
from ringmr_node.frontends.sql.compiler.grammar import meaning
from ringmr_node.frontends.sql.compiler.nodes import Constant, Filter, Join, Node, Project, Sort
from ringmr_node.frontends.sql.compiler.pivots import pivoted, unpivoted
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.frontends.sql.compiler.subqueries import lifted, needs, restricted
from ringmr_node.frontends.sql.compiler.summaries import described, summarized
from ringmr_node.frontends.sql.compiler.terms import Term, call, column, formed, number, operation, separated

_KINDS = {kind: kind for kind in ("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")}
_ASOF_KINDS = {"INNER": "ASOF", "LEFT": "ASOF LEFT"}
_METHODS = {"REGULAR": _KINDS, "CROSS": _KINDS, "NATURAL": _KINDS, "ASOF": _ASOF_KINDS}


def renamed(relation: Relation, table: str, given: Sequence[str]) -> Relation:
    """As it is seen from outside, under `AS t(a, b)`."""
    shown = [each for each in relation.fields if not each.hidden]
    names = unique_names([*given, *(each.name for each in shown[len(given) :])])
    fields = [Field(name, each.id, folded(table)) for name, each in zip(names, shown, strict=False)]
    return Relation(relation.node, fields)


def source(context: Context, syntax: Syntax, outer: Scope | None) -> Relation:
    relation, name = _unaliased(context, syntax, outer)
    if name := syntax["alias"] or name:
        relation = renamed(relation, name, syntax.get("column_name_alias", ()))
    if syntax["type"] == "TABLE_FUNCTION" and (first := relation.fields[0]).name in TABLE_FUNCTIONS:
        relation.fields[0] = first._replace(synonym=first.table)
    context.sources.append(relation.node)
    return relation._replace(node=sampled(context, relation.node, syntax["sample"]))


def _unaliased(context: Context, syntax: Syntax, outer: Scope | None) -> tuple[Relation, str]:
    expressions = Expressions(context, Scope([], outer))
    match syntax["type"]:
        case "EMPTY":
            return Relation(Constant(()), []), ""
        case "BASE_TABLE":
            name = syntax["table_name"]
            return context.table(name, not syntax["schema_name"]), name
        case "SUBQUERY":
            return context.query(syntax["subquery"]["node"], outer), "unnamed_subquery"
        case "EXPRESSION_LIST":
            rows = [formed("(", *separated(map(expressions.bind, row)), ")") for row in syntax["values"]]
            names = [f"col{at}" for at in range(len(syntax["values"][0]))]
            return _rows(
                context, formed("(VALUES ", *separated(rows), ")", kind="VALUES"), names
            ), "valueslist"
        case "TABLE_FUNCTION":
            term = expressions.table_function(syntax["function"])
            numbered = syntax["with_ordinality"] == "WITH_ORDINALITY"
            names = TABLE_FUNCTIONS[term.name] + (["ordinality"] if numbered else [])
            return _rows(context, term, names, numbered), term.name
        case "PIVOT":
            bind = pivoted if syntax["aggregates"] else unpivoted
            return bind(context, source(context, syntax["source"], outer), syntax, outer), "__unnamed_pivot"
        case "SHOW_REF":
            show = meaning({"SUMMARY": summarized, "DESCRIBE": described}, syntax["show_type"])
            return show(context, context.query(syntax["query"], outer)), ""
        case "JOIN":
            left = source(context, syntax["left"], outer)
            right = source(context, syntax["right"], Scope(left.fields, outer))
            return _join(context, left, right, syntax, outer), ""
    raise refusal(f"{syntax['type']} in FROM")


def sampled(context: Context, node: Node, sample: Syntax | None) -> Node:
    """Each row has the same chance, whichever method is named."""
    if not sample:
        return node
    size, is_share = sample["sample_size"]["value"], sample["is_percentage"]
    if is_share and sample["method"] == "Reservoir":
        rows = int(context.computed("the size of a sample", node, call("count_star")) or 0)
        size, is_share = int(rows * size / 100 + 0.5), False
    draw = Project((node,), node.columns, {(id := context.new_id()): call("random")})
    if is_share:
        return Filter((draw,), [operation("<", column(id), number(size / 100))])
    return Sort((draw,), [(column(id), "ASC NULLS LAST")], size)


def _rows(context: Context, term: Term, names: list[str], numbered: bool = False) -> Relation:
    fields = [Field(name, context.new_id()) for name in names]
    arguments, term = lifted(Constant(()), term)
    node: Node = Constant((), term, [each.id for each in fields], numbered)
    return Relation(Join((arguments, node), "INNER", []) if arguments.children else node, fields)


def _join(context: Context, left: Relation, right: Relation, join: Syntax, outer: Scope | None) -> Relation:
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
    conditions = [operation("=", column(first.id), column(second.id)) for first, second in pairs]
    if method == "ASOF" and conditions:
        conditions[-1] = operation(">=", *conditions[-1].parts)
    if on := join["condition"]:
        conditions = Expressions(context, Scope(left.fields + right.fields, outer)).bind(on).split("AND")
    node = _node(kind, left.node, right.node, conditions)
    if kind in ("SEMI", "ANTI"):
        return Relation(node, left.fields)
    fields = left.fields + right.fields
    for first, second in pairs:
        id = second.id if kind == "RIGHT" else first.id
        if kind == "FULL":
            either = formed("coalesce(", column(first.id), ", ", column(second.id), ")")
            node = Project((node,), node.columns, {(id := context.new_id()): either})
        fields[fields.index(second)] = second._replace(hidden=True)
        at = fields.index(first)
        fields[at : at + 1] = [Field(first.name, id), first._replace(hidden=True)]
    return Relation(node, fields)


def _node(kind: str, left: Node, right: Node, conditions: list[Term]) -> Node:
    if kind == "RIGHT":
        kind, left, right = "LEFT", right, left
    if kind == "INNER":
        return restricted(Join((left, right), kind, []), conditions)
    on = []
    for condition in conditions:
        if not condition.has("subquery"):
            on.append(condition)
        elif kind in ("LEFT", "SEMI", "ANTI") and needs(condition).isdisjoint(left.columns):
            right = restricted(right, [condition])
        else:
            sides = [left, right]
            on.append(_as_columns(sides, condition))
            left, right = sides
    if any(each.has("subquery") for each in on):
        raise refusal(f"a subquery that uses both sides of a {kind} JOIN", "move it into one of the sides")
    return Join((left, right), kind, on)


def _as_columns(sides: list[Node], condition: Term) -> Term:
    """Moves each subquery into a side, along with as much around it as uses only that side."""

    def change(part: Term) -> Term | None:
        for at in (0, 1):
            if part.has("subquery") and needs(part).isdisjoint(sides[1 - at].columns):
                sides[at], term = lifted(sides[at], part)
                return term
        return None

    return condition.rewritten(change)
