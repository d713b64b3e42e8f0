"""Binding one SELECT, clause by clause in the order in which they take effect."""

from dataclasses import replace

from ringmr_node.frontends.sql.compiler.clauses import (
    aliases_first,
    firsts,
    has_aggregate,
    is_aggregate,
    position_in,
    row_count,
)
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, refusal
from ringmr_node.frontends.sql.compiler.expressions import Expressions, direction_of
from ringmr_node.frontends.sql.compiler.grammar import meaning
from ringmr_node.frontends.sql.compiler.nodes import (
    Combine,
    Constant,
    Group,
    Join,
    Node,
    Project,
    Sort,
    Window,
)
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation, Scope
from ringmr_node.frontends.sql.compiler.sources import sampled, source
from ringmr_node.frontends.sql.compiler.stars import Stars
from ringmr_node.frontends.sql.compiler.structs import unnested_fields
from ringmr_node.frontends.sql.compiler.subqueries import lifted, needs, restricted
from ringmr_node.frontends.sql.compiler.terms import (
    NULL,
    Term,
    cast,
    column,
    formed,
    number,
    operation,
    window,
)
from ringmr_node.frontends.sql.session import quoted

_MODIFIERS = ("DISTINCT_MODIFIER", "ORDER_MODIFIER", "LIMIT_MODIFIER")
_TOTALS = ("sum", "count", "avg", "min", "max")  # Over all rows, each is one aggregate and a join.


class Selection:
    def __init__(self, context: Context, syntax: Syntax, outer: Scope | None) -> None:
        self._context = context
        self._syntax = syntax
        self._modifiers, self._later = _first_round(syntax["modifiers"])
        self._scope = Scope([], outer)
        self._node: Node = Constant(())
        self._is_result = False  # Whether its items are all that there is to sort by.
        self._names: list[str] = []
        self._items: list[Term] = []
        self._written: list[int] = []  # Each item's place, or that of its first field if it unnests a struct.
        self._stars = Stars(context, self._scope)

    def bind(self) -> Relation:
        syntax = self._syntax
        node, self._scope.fields = source(self._context, syntax["from_table"], self._scope.outer)
        self._node = sampled(self._context, node, syntax["sample"])
        for item in syntax["select_list"]:
            for each in self._stars.expanded(item):
                self._add_item(each)
        if where := syntax["where_clause"]:
            self._restrict([operation("AND", *map(self._bound, self._stars.expanded(where)))])
        sets = self._grouping_sets()
        having = [aliases_first(term, sets or []) for term in self._clause("having")]
        qualify, order, distinct = self._clause("qualify"), self._order(), self._distinct()
        lists = [self._items, having, qualify, [key for key, _ in order], distinct]
        if sets is not None or having or any(has_aggregate(each) for terms in lists for each in terms):
            self._group(sets or [[]], lists)
        self._restrict(having)
        self._windows([self._items, *lists[2:]])
        self._restrict(qualify)
        return self._output([(key, way) for key, (_, way) in zip(lists[3], order, strict=True)], distinct)

    def finish(self, inner: Relation) -> Relation:
        """For a set operation, or a query in parentheses: just ORDER BY and LIMIT."""
        self._node, self._scope.fields = inner
        self._is_result = True
        self._names, self._items = [each.name for each in inner.fields], list(map(column, inner.ids))
        self._written = list(range(len(self._items)))
        return self._output(self._order(), [])

    def _bound(self, syntax: Syntax) -> Term:
        return Expressions(self._context, self._scope).bind(syntax)

    def _clause(self, name: str) -> list[Term]:
        return [self._bound(clause)] if (clause := self._syntax[name]) else []

    def _modifier(self, kind: str) -> Syntax:
        return next((each for each in self._modifiers if each["type"] == f"{kind}_MODIFIER"), {})

    def _restrict(self, clause: list[Term]) -> None:
        for term in clause:
            self._node = restricted(self._node, term.split("AND"))

    def _add_item(self, item: Syntax) -> None:
        term = self._bound(item)
        self._written.append(len(self._items))
        for name, each in unnested_fields(self._context, term) or [(self._scope.name_of(item), term)]:
            self._add(name, each)
        if item["alias"]:
            self._scope.aliases[folded(item["alias"])] = self._items[self._written[-1]]

    def _add(self, name: str, item: Term) -> None:
        while item.volatile and any(each.sql == item.sql for each in self._items):
            item = formed("(", item, ")", kind="parentheses")  # Equal items would share one value.
        self._names.append(name)
        self._items.append(item)

    def _group_key(self, key: Syntax) -> Term:
        """A number stands for an item."""
        return self._items[self._written[at]] if (at := _position(key)) is not None else self._bound(key)

    def _key(self, key: Syntax) -> Term:
        """In ORDER BY and DISTINCT ON, an item's name comes before a column's."""
        if (at := _position(key)) is not None:
            return self._items[at]
        match key:
            case {"resolved": id}:
                return column(id)
            case {"class": "POSITIONAL_REFERENCE"}:
                return self._items[self._written[int(key["index"]) - 1]]
            case {"class": "COLUMN_REF", "column_names": [name]}:
                if (alias := self._scope.aliases.get(folded(name))) is not None:
                    return alias
                for term, own in zip(self._items, self._names, strict=True):
                    if folded(own) == folded(name) and term.function != "struct_extract_at":
                        return term
        if not self._is_result or key["class"] == "CONSTANT":
            return self._bound(key)
        if (at := position_in(self._syntax, key)) is None:
            raise refusal(
                f"ORDER BY {printed(key)} after a set operation or parentheses", "give the column's number"
            )
        return self._items[at]

    def _order(self) -> list[tuple[Term, str]]:
        orders, keys = self._modifier("ORDER").get("orders", []), []
        for each in orders:
            key, direction = each["expression"], direction_of(each)
            if key["class"] == "STAR" and len(orders) == 1 and printed(key) == "COLUMNS(*)":  # ALL
                keys += [(item, direction) for item in self._items]
            elif key["class"] == "COLLATE":
                collation = formed(".".join(map(quoted, key["collation"].split("."))), kind="word")
                keys.append((operation("COLLATE", self._key(key["child"]), collation), direction))
            else:
                keys += [(self._key(one), direction) for one in self._stars.expanded(key)]
        return keys

    def _distinct(self) -> list[Term]:
        if not (clause := self._modifier("DISTINCT")):
            return []
        keys = [one for each in clause["distinct_on_targets"] for one in self._stars.expanded(each)]
        return list(map(self._key, keys)) or list(self._items)

    def _grouping_sets(self) -> list[list[Term]] | None:
        """DuckDB parses ROLLUP and CUBE as the sets that they stand for."""
        if meaning(
            {"STANDARD_HANDLING": False, "FORCE_AGGREGATES": True}, self._syntax["aggregate_handling"]
        ):
            candidates = [each for each in self._items if not (has_aggregate(each) or each.has("window"))]
            keys = [each for each in candidates if not needs(each).isdisjoint(self._node.columns)]
            return [keys] if keys or any(map(has_aggregate, self._items)) else None
        keys = list(map(self._group_key, self._syntax["group_expressions"]))
        if len(self._syntax["group_sets"]) > 1 and len({key.bare.sql for key in keys}) < len(keys):
            raise refusal("a key that grouping sets name in two ways", "name it in one way")
        return [[keys[at] for at in each] for each in self._syntax["group_sets"]] or None

    def _row_count(self, name: str, rows: Node) -> int | None:
        if not (clause := self._modifier("LIMIT")) or not clause[name]:
            return None
        is_share = meaning({"ROW_COUNT": False, "PERCENTAGE": name == "limit"}, clause["limit_type"])
        return row_count(self._context, self._bound(clause[name]), name.upper(), rows if is_share else None)

    def _compute(self, given: list[Term], keep: bool) -> list[str]:
        """Makes a column of each. Equal expressions share one."""
        terms = []
        for each in given:
            self._node, term = lifted(self._node, each)
            terms.append(term)
        own = set(self._node.columns)
        ids = {term.sql: term.sql if term.id in own else self._context.new_id() for term in terms}
        values = {ids[term.sql]: term for term in terms if term.id not in own}
        kept = self._node.columns if keep else [id for id in ids.values() if id in own]
        self._node = Project((self._node,), kept, values)
        return [ids[term.sql] for term in terms]

    def _group(self, sets: list[list[Term]], lists: list[list[Term]]) -> None:
        by_text = {key.bare.sql: key for keys in sets for key in keys}
        key_ids = dict(zip(by_text, self._compute(list(by_text.values()), keep=True), strict=True))
        own, found = set(self._node.columns), dict[str, tuple[str, Term]]()

        def regrouped(whole: Term) -> Term:
            return column(key_ids[whole.sql]) if whole.sql in key_ids else whole.rewritten(change)

        def change(part: Term) -> Term | None:
            if part.kind not in ("literal", "word") and part.sql in key_ids:  # A constant within stays one.
                return column(key_ids[part.sql])
            if part.shadowed:
                return regrouped(part.shadowed)
            if not is_aggregate(part):
                return None
            if (text := part.sql) not in found:
                self._node, term = lifted(self._node, part)
                if part.refs and part.refs.isdisjoint(own):
                    raise refusal("an aggregate of only an outer query's columns, inside a subquery,")
                found[text] = self._context.new_id(), term
            return column(found[text][0])

        for each in lists:
            each[:] = map(regrouped, each)
        dropped = own.difference(key_ids.values())
        if any(not needs(term).isdisjoint(dropped) for terms in lists for term in terms):
            raise refusal("a subquery that repeats an expression of GROUP BY", "give that an alias")
        marks = {id: term for id, term in found.values() if term.function == "grouping"}
        values = {id: term for id, term in found.values() if id not in marks}
        child = self._context.repeatable(self._node) if len(sets) > 1 else self._node
        branches = []
        for keys in sets:
            ids = list(dict.fromkeys(key_ids[key.bare.sql] for key in keys))
            group = Group((child,), ids, values)
            constants = {id: NULL for id in key_ids.values() if id not in ids}
            for id, term in marks.items():
                bits = "".join("0" if key_ids[each.bare.sql] in ids else "1" for each in term.parts)
                constants[id] = cast(number(int(bits, 2)), "BIGINT")
            branches.append(Project((group,), group.columns, constants))
        origins = {id: [id] * len(sets) for id in branches[0].columns}
        self._node = Combine(tuple(branches), "UNION ALL", origins) if len(sets) > 1 else branches[0]

    def _windows(self, lists: list[list[Term]]) -> None:
        ids: dict[str, str] = {}
        by_keys: dict[frozenset[str], tuple[list[Term], dict[str, Term]]] = {}
        totals: dict[str, Term] = {}

        def change(part: Term) -> Term | None:
            if part.kind != "window":
                return None
            if (text := part.sql) not in ids:
                ids[text] = id = self._context.new_id()
                self._node, term = lifted(self._node, part)
                partition, function = term.clause("PARTITION BY"), term.parts[0]
                keys = [key for key in partition.parts if not key.volatile] if partition else []
                if len(term.parts) == 1 and function.name in _TOTALS:
                    totals[id] = replace(function, kind="call")
                else:
                    by_keys.setdefault(frozenset(key.sql for key in keys), (keys, {}))[1][id] = term
            return column(ids[text])

        for each in lists:
            each[:] = [term.rewritten(change) for term in each]
        if totals and self._node.free:
            by_keys.setdefault(frozenset(), ([], {}))[1].update(
                {id: window(term) for id, term in totals.items()}
            )
        elif totals:  # These need not bring all rows together.
            rows = self._context.repeatable(self._node)
            self._node = Join((rows, Group((rows,), [], totals)), "LEFT", [])
        for keys, values in sorted(by_keys.values(), key=lambda each: not each[0]):
            self._node = Window((self._node,), self._node.columns, values, keys)

    def _output(self, order: list[tuple[Term, str]], distinct: list[Term]) -> Relation:
        values = [key.parts[0] if key.kind == "COLLATE" else key for key, _ in order]
        ids = self._compute([*self._items, *distinct, *values], keep=False)
        node, width = self._node, len(self._items)
        unique = list(dict.fromkeys(ids[width : width + len(distinct)]))
        keys = []
        for id, (key, direction) in zip(ids[width + len(distinct) :], order, strict=True):
            is_collated = key.kind == "COLLATE"
            keys.append(
                (operation("COLLATE", column(id), key.parts[1]) if is_collated else column(id), direction)
            )
        if unique:
            order_of_firsts = keys if self._modifier("DISTINCT")["distinct_on_targets"] else []
            node = (
                Group((node,), unique, {})
                if set(ids) == set(unique)
                else firsts(self._context.new_id(), node, unique, order_of_firsts)
            )
        limit, offset = self._row_count("limit", node), self._row_count("offset", node)
        if keys or limit is not None or offset:
            node = Sort((node,), keys, limit, offset or 0)
        relation = Relation(node, list(map(Field, self._names, ids)))
        if not self._later:
            return relation
        rest = self._syntax | {"modifiers": self._later}
        return Selection(self._context, rest, self._scope.outer).finish(relation)


def _position(key: Syntax) -> int | None:
    is_number = key["class"] == "CONSTANT" and key["literal"]["kind"] == "INTEGER"
    return int(key["literal"]["text"]) - 1 if is_number else None


def _first_round(modifiers: list[Syntax]) -> tuple[list[Syntax], list[Syntax]]:
    """Those that take effect together, and the others. `(query LIMIT 5) ORDER BY a` has two rounds."""
    steps = [_MODIFIERS.index(each["type"]) for each in modifiers]
    end = next((at for at in range(1, len(steps)) if steps[at] <= steps[at - 1]), len(steps))
    return modifiers[:end], modifiers[end:]
