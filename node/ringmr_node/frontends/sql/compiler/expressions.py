"""From DuckDB's parse of an expression to a term, with ids for names and a stand-in for each subquery."""

import re
from dataclasses import dataclass, field, replace

from ringmr_node.frontends.sql.compiler.catalog import functions
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, identifier, printed, refusal
from ringmr_node.frontends.sql.compiler.grammar import meaning
from ringmr_node.frontends.sql.compiler.scopes import Scope, member, visible
from ringmr_node.frontends.sql.compiler.subqueries import Subquery
from ringmr_node.frontends.sql.compiler.terms import (
    NOT_DISTINCT,
    NULL,
    Term,
    call,
    cast,
    clause,
    column,
    formed,
    labelled,
    number,
    operation,
    separated,
    string,
    unnested,
    window,
)

_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": NOT_DISTINCT,
}
_CONNECTORS = {"CONJUNCTION_AND": "AND", "CONJUNCTION_OR": "OR"}
# Other operators are called by name, as functions.
_INFIXES = {"~~": "LIKE", "~~*": "ILIKE"} | {each: each for each in ("+", "-", "*", "/", "//", "%", "||")}
# They look like calls, but DuckDB has no function of that name.
_SPECIAL_CALLS = {"OPERATOR_COALESCE": "coalesce", "OPERATOR_TRY": "try", "GROUPING_FUNCTION": "grouping"}
_DIRECTIONS = {"ORDER_DEFAULT": "ASC", "ASCENDING": "ASC", "DESCENDING": "DESC"}
_NULL_ORDERS = {"ORDER_DEFAULT": "NULLS LAST", "NULLS LAST": "NULLS LAST", "NULLS FIRST": "NULLS FIRST"}
_FRAME_TYPES = ("ROWS", "RANGE", "GROUPS")
_BOUNDS = {
    "UNBOUNDED_PRECEDING": ("", "UNBOUNDED PRECEDING"),
    "UNBOUNDED_FOLLOWING": ("", "UNBOUNDED FOLLOWING"),
    **{f"CURRENT_ROW_{unit}": (unit, "CURRENT ROW") for unit in _FRAME_TYPES},
    **{
        f"EXPR_{way}_{unit}": (unit, f" {way}") for unit in _FRAME_TYPES for way in ("PRECEDING", "FOLLOWING")
    },
}
_EXCLUSIONS = {"NO_OTHER": "NO OTHERS", "CURRENT_ROW": "CURRENT ROW", "GROUP": "GROUP", "TIES": "TIES"}
_SCHEMAS = ("main", "system", "system.main", "pg_catalog", "system.pg_catalog")  # Of DuckDB's functions.
# Every task must see the same moment.
_CLOCKS = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(("current_timestamp", "pg_conf_load_time", "pg_postmaster_start_time"), "TIMESTAMPTZ"),
    **dict.fromkeys(("today", "current_date"), "DATE"),
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), "TIMESTAMP"),
    **dict.fromkeys(("current_time", "get_current_time"), "TIMETZ"),
    **dict.fromkeys(("localtime", "current_localtime"), "TIME"),
}
_SESSION = ("user", "current_user", "session_user", "current_role", "current_schema", "current_catalog")
_NULL = {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": {"kind": "NULL_LITERAL", "text": ""}}


def may_vary(query: str) -> bool:
    """Whether it has the name of a clock or of a volatile function, even in a string."""
    return not {*_CLOCKS, "age", "ago", *functions().volatile}.isdisjoint(re.findall(r"\w+", query.lower()))


def direction_of(ordered: Syntax) -> str:
    return f"{meaning(_DIRECTIONS, ordered['type'])} {meaning(_NULL_ORDERS, ordered['null_order'])}"


@dataclass(frozen=True)
class Expressions:
    context: Context
    scope: Scope
    parameters: dict[str, str] = field(default_factory=dict)  # The ids of those of the lambdas around.
    depth: int = 0  # Of lambdas.

    def bind(self, part: Syntax) -> Term:
        bind = self.bind
        match part["class"]:
            case "CONSTANT":
                return _constant(part)
            case "COLUMN_REF" if "resolved" in part:  # A star stood for it.
                return column(part["resolved"])
            case "COLUMN_REF":
                return self._reference(part["column_names"])
            case "POSITIONAL_REFERENCE":
                return column(self.scope.at(part["index"]).id)
            case "FUNCTION":
                return self._function(part)
            case "WINDOW":
                return self._window(part)
            case "OPERATOR":
                return _operator(part["type"], list(map(bind, part["children"])))
            case "CONJUNCTION":
                return operation(meaning(_CONNECTORS, part["type"]), *map(bind, part["children"]))
            case "COMPARISON":
                return operation(meaning(_COMPARISONS, part["type"]), bind(part["left"]), bind(part["right"]))
            case "BETWEEN":
                value, low, high = bind(part["input"]), bind(part["lower"]), bind(part["upper"])
                return formed("(", value, " BETWEEN ", low, " AND ", high, ")", kind="BETWEEN")
            case "CASE":
                pieces: list[str | Term] = ["CASE"]
                for each in part["case_checks"]:
                    pieces += [" WHEN ", bind(each["when_expr"]), " THEN ", bind(each["then_expr"])]
                return formed(*pieces, " ELSE ", bind(part["else_expr"]), " END")
            case "CAST":
                return cast(bind(part["child"]), _type(part), part["try_cast"])
            case "LAMBDA":
                return self._lambda(part)
            case "SUBQUERY":
                return self._subquery(part)
            case "COLLATE":
                raise refusal("COLLATE, other than in a query's ORDER BY,")
            case "STAR":
                raise refusal(f"{printed(part)} in an expression", "list the columns")
        raise refusal(part["class"])

    def _reference(self, names: list[str]) -> Term:
        if names[2:] and folded(names[0]) == "main" and self.scope.has_table(names[1]):
            names = names[1:]
        first = folded(names[0])
        is_qualified = names[1:] and visible(self.scope.of_table(first), names[1], hidden=True)
        if first in self.parameters and not is_qualified:
            return member(formed(self.parameters[first], kind="word"), names[1:])
        if (found := self.scope.resolve(names, self.context.new_id)) is not None:
            return found
        if len(names) == 1 and first in _CLOCKS:
            return self._clock(_CLOCKS[first])
        if len(names) == 1 and first in _SESSION:
            return call(first)
        raise refusal(f"the reference to {'.'.join(names)}")

    def _clock(self, kind: str) -> Term:
        now = self.context.now
        return cast(string(str(now.timetz() if kind in ("TIME", "TIMETZ") else now)), kind)

    def _arguments(self, part: Syntax) -> list[Term]:
        """x.f(y) is f(x, y), unless x is the schema that the function is in."""
        *receiver, name = part["qualified_name"]["path"]
        given = [(each["name"], each["expression"]) for each in part["arguments"]]
        if receiver and folded(".".join(receiver)) not in _SCHEMAS:
            given.insert(0, ("", {"class": "COLUMN_REF", "column_names": receiver}))
        arguments = []
        for label, value in given:
            if not label and folded(name) == "struct_pack":  # It names a field after its column.
                label = self.scope.name_of(value)
            arguments.append(labelled(label, self.bind(value)) if label else self.bind(value))
        return arguments

    def _function(self, part: Syntax) -> Term:
        name, arguments = folded(part["function_name"]), self._arguments(part)
        match arguments:
            case [] if name in _CLOCKS:
                return self._clock(_CLOCKS[name])
            case [interval] if name == "ago":
                return formed("(", self._clock("TIMESTAMPTZ"), " - ", cast(interval, "INTERVAL"), ")")
            case [moment] if name == "age":
                return call(name, self._clock("DATE"), moment)
            case [_] if name == "alias":
                raise refusal("the function alias", "write the name as a string")
            case [left, right] if name in _INFIXES:
                return operation(_INFIXES[name], left, right)
        term = self._call(part, arguments, part["order_bys"]["orders"], part["filter"])
        return unnested(term) if name in ("unnest", "unlist") else term

    def table_function(self, part: Syntax) -> Term:
        return call(folded(part["function_name"]), *self._arguments(part))

    def _call(
        self, part: Syntax, arguments: list[Term], orders: list[Syntax], where: Syntax | None, nulls: str = ""
    ) -> Term:
        name, order = folded(part["function_name"]), clause("ORDER BY", self._orders(orders))
        distinct = formed("DISTINCT ", kind="clause", name="DISTINCT") if part["distinct"] else ""
        pieces = [f"{identifier(name)}(", distinct, *separated(arguments), order, nulls, ")"]
        if name == "mode" and order and not arguments:
            pieces = ["mode() WITHIN GROUP (", order, ")"]
        if where:
            pieces.append(formed(" FILTER (WHERE ", self.bind(where), ")", kind="clause", name="FILTER"))
        return Term(pieces, "call", name)

    def _orders(self, orders: list[Syntax]) -> list[Term]:
        return [formed(self.bind(each["expression"]), f" {direction_of(each)}") for each in orders]

    def _window(self, part: Syntax) -> Term:
        nulls = ""
        if part["has_ignore_nulls"]:
            nulls = " IGNORE NULLS" if part["ignore_nulls"] else " RESPECT NULLS"
        function = self._call(part, self._arguments(part), part["arg_orders"], part["filter_expr"], nulls)
        keys, order = list(map(self.bind, part["partitions"])), self._orders(part["orders"])
        return window(function, keys, order, self._frame(part))

    def _frame(self, part: Syntax) -> Term | str:
        start, end, exclusion = part["start"], part["end"], part["exclude_clause"]
        if (start, end, exclusion) == ("UNBOUNDED_PRECEDING", "CURRENT_ROW_RANGE", "NO_OTHER"):
            return ""
        (first_unit, first), (last_unit, last) = meaning(_BOUNDS, start), meaning(_BOUNDS, end)
        low, high = (self.bind(each) if each else "" for each in (part["start_expr"], part["end_expr"]))
        unit, excluded = first_unit or last_unit or "ROWS", meaning(_EXCLUSIONS, exclusion)
        return formed(f" {unit} BETWEEN ", low, f"{first} AND ", high, f"{last} EXCLUDE {excluded}")

    def _lambda(self, part: Syntax) -> Term:
        left = part["lhs"]
        if part["syntax_type"] == "SINGLE_ARROW":  # JSON's operator: DuckDB takes no such lambdas.
            return formed("(", self.bind(left), " -> ", self.bind(part["expr"]), ")")
        listed = [each["expression"] for each in left["arguments"]] if "arguments" in left else [left]
        ids = [f"__p{self.depth}_{at}" for at in range(len(listed))]
        own = {folded(each["column_names"][0]): id for each, id in zip(listed, ids, strict=True)}
        inner = replace(self, parameters=self.parameters | own, depth=self.depth + 1)
        return formed(f"lambda {', '.join(ids)}: ", inner.bind(part["expr"]))

    def _subquery(self, part: Syntax) -> Term:
        if self.parameters:
            raise refusal("a subquery in a lambda")
        test = meaning({"SCALAR": "", "EXISTS": "EXISTS", "ANY": "ANY"}, part["subquery_type"], "subquery")
        operands = []
        if test == "ANY":  # DuckDB parses IN and ALL in terms of it.
            test = f"{meaning(_COMPARISONS, part['comparison_type'])} ANY"
            operands.append(self.bind(part["child"]))
        scope, id = replace(self.scope, lent={}), self.context.new_id()
        relation = self.context.query(part["subquery"]["node"], scope)
        operands += [labelled(name, value) for name, value in scope.lent.items()]
        term = Subquery([f"<{id} ", *separated(operands), ">"], "subquery", id, relation=relation, test=test)
        if term.expands:
            raise refusal("unnest that is compared with a subquery", "unnest in FROM instead")
        return term


def _constant(part: Syntax) -> Term:
    match part["literal"]:
        case {"kind": "INTEGER" | "NUMERIC", "text": text}:
            return number(text)
        case {"kind": "STRING", "text": text}:
            return string(text)
        case {"kind": "NULL_LITERAL"}:
            return NULL
    return formed(printed(part), kind="word")


def _type(part: Syntax) -> str:
    text = printed(part | {"child": _NULL, "try_cast": False})
    return text.removeprefix("CAST(NULL AS ").removesuffix(")")


def _operator(kind: str, children: list[Term]) -> Term:
    match kind, children:
        case "OPERATOR_NOT", [value]:
            return formed("(NOT ", value, ")", kind="NOT")
        case "OPERATOR_IS_NULL", [value]:
            return operation("IS", value, NULL)
        case "COMPARE_IN", [value, *listed]:
            return formed("(", value, " IN (", *separated(listed), "))", kind="IN")
        case "OPERATOR_IS_NOT_NULL" | "COMPARE_NOT_IN", _:
            return _operator("OPERATOR_NOT", [_operator(kind.replace("NOT_", ""), children)])
        case "STRUCT_EXTRACT", [value, name]:
            return member(value, [name.name])
        case "ARRAY_EXTRACT", [value, index]:
            return formed("(", value, ")[", index, "]")
        case "ARRAY_SLICE", [value, *bounds]:
            return formed("(", value, ")[", *separated(bounds, " : "), "]")
        case "ARRAY_CONSTRUCTOR", _:
            return formed("(ARRAY[", *separated(children), "])")
    function = meaning(_SPECIAL_CALLS, kind)
    return formed(f"{function}(", *separated(children), ")", kind="call", name=function)
