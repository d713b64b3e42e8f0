"""Binding one SELECT, clause by clause in the order in which they take effect."""

from typing import TYPE_CHECKING

from sqlglot import exp

from ringmr_node.frontends.sql.compiler.clauses import (
    aliases_first,
    firsts,
    has_aggregate,
    is_aggregate,
    position_in,
    row_count,
)
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, refusal
from ringmr_node.frontends.sql.compiler.expressions import direction_of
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
from ringmr_node.frontends.sql.compiler.printing import Tree, text_of
from ringmr_node.frontends.sql.compiler.scopes import SHADOWED, Field, Relation, Scope
from ringmr_node.frontends.sql.compiler.sources import sampled, source
from ringmr_node.frontends.sql.compiler.subqueries import lifted, needs, restricted
from ringmr_node.frontends.sql.compiler.terms import Term, bare, cast, column, function_name, rewritten
from ringmr_node.frontends.sql.session import quoted

if TYPE_CHECKING:
    from ringmr_node.frontends.sql.compiler.binder import Binder

_MODIFIERS = ("DISTINCT_MODIFIER", "ORDER_MODIFIER", "LIMIT_MODIFIER")
_TOTALS = ("sum", "count", "avg", "min", "max")  # Over all rows, each is one aggregate and a join.


class Selection:
    def __init__(self, binder: "Binder", syntax: Syntax, outer: Scope | None) -> None:
        self._binder = binder
        self._syntax = syntax
        self._modifiers, self._later = _first_round(syntax["modifiers"])
        self._scope = Scope([], outer)
        self._node: Node = Constant(())
        self._is_result = False  # Whether its items are all that there is to sort by.
        self._names: list[str] = []
        self._items: list[Tree] = []

    def bind(self) -> Relation:
        syntax = self._syntax
        node, self._scope.fields = source(self._binder, syntax["from_table"], self._scope.outer)
        self._node = sampled(self._binder, node, syntax["sample"])
        for item in syntax["select_list"]:
            self._add_item(item)
        self._restrict(self._clause("where_clause"))
        sets = self._grouping_sets()
        having = [aliases_first(tree, sets or []) for tree in self._clause("having")]
        qualify, order, distinct = self._clause("qualify"), self._order(), self._distinct()
        lists = [self._items, having, qualify, [key for key, _ in order], distinct]
        if sets is not None or having or any(has_aggregate(each) for trees in lists for each in trees):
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
        return self._output(self._order(), [])

    def _bound(self, syntax: Syntax) -> Tree:
        return self._binder.expression(syntax, self._scope)

    def _clause(self, name: str) -> list[Tree]:
        return [self._bound(clause)] if (clause := self._syntax[name]) else []

    def _modifier(self, kind: str) -> Syntax:
        return next((each for each in self._modifiers if each["type"] == f"{kind}_MODIFIER"), {})

    def _restrict(self, clause: list[Tree]) -> None:
        for tree in clause:
            self._node = restricted(self._binder, self._node, Term(tree).split(exp.And))

    def _add_item(self, item: Syntax) -> None:
        if item["class"] == "STAR":
            for name, each in self._scope.expand(item):
                self._add(name, column(each.id) if isinstance(each, Field) else self._bound(each))
                if isinstance(each, Field) and name != each.name:
                    self._scope.aliases[folded(name)] = self._items[-1]
            return
        self._add(self._scope.name_of(item), self._bound(item))
        if item["alias"]:
            self._scope.aliases[folded(item["alias"])] = self._items[-1]

    def _add(self, name: str, item: Tree) -> None:
        while Term(item).volatile and text_of(item) in map(text_of, self._items):
            item = exp.Paren(this=item)  # Equal items would share one value.
        self._names.append(name)
        self._items.append(item)

    def _item(self, position: int) -> Tree:
        if position > len(self._items):
            raise refusal("unnest of a struct", "list its fields")
        return self._items[position - 1].copy()

    def _group_key(self, key: Syntax) -> Tree:
        """A number stands for an item."""
        if key["class"] == "CONSTANT" and key["literal"]["kind"] == "INTEGER":
            return self._item(int(key["literal"]["text"]))
        return self._bound(key)

    def _key(self, key: Syntax) -> Tree:
        """In ORDER BY and DISTINCT ON, an item's name comes before a column's."""
        match key:
            case {"class": "POSITIONAL_REFERENCE"}:
                return self._item(key["index"])
            case {"class": "COLUMN_REF", "column_names": [name]}:
                if (alias := self._scope.aliases.get(folded(name))) is not None:
                    return alias.copy()
                if folded(name) in (names := list(map(folded, self._names))):
                    return self._item(names.index(folded(name)) + 1)
        if not self._is_result or key["class"] == "CONSTANT":
            return self._group_key(key)
        if (at := position_in(self._syntax, key)) is None:
            raise refusal(
                f"ORDER BY {printed(key)} after a set operation or parentheses", "give the column's number"
            )
        return self._item(at + 1)

    def _order(self) -> list[tuple[Tree, str]]:
        orders, keys = self._modifier("ORDER").get("orders", []), []
        for each in orders:
            key, direction = each["expression"], direction_of(each)
            if key["class"] == "STAR" and len(orders) == 1 and printed(key) == "COLUMNS(*)":  # ALL
                keys += [(item.copy(), direction) for item in self._items]
            elif key["class"] == "COLLATE":
                collation = exp.Var(this=".".join(map(quoted, key["collation"].split("."))))
                keys.append((exp.Collate(this=self._key(key["child"]), expression=collation), direction))
            else:
                keys.append((self._key(key), direction))
        return keys

    def _distinct(self) -> list[Tree]:
        if not (clause := self._modifier("DISTINCT")):
            return []
        return list(map(self._key, clause["distinct_on_targets"])) or [item.copy() for item in self._items]

    def _grouping_sets(self) -> list[list[Tree]] | None:
        """DuckDB parses ROLLUP and CUBE as the sets that they stand for."""
        if meaning(
            {"STANDARD_HANDLING": False, "FORCE_AGGREGATES": True}, self._syntax["aggregate_handling"]
        ):
            plain = [each for each in self._items if not (has_aggregate(each) or each.find(exp.Window))]
            keys = [each for each in plain if not needs(self._binder, each).isdisjoint(self._node.columns)]
            return [keys] if keys or any(map(has_aggregate, self._items)) else None
        keys = list(map(self._group_key, self._syntax["group_expressions"]))
        if len(self._syntax["group_sets"]) > 1 and len({text_of(bare(key)) for key in keys}) < len(keys):
            raise refusal("a key that grouping sets name in two ways", "name it in one way")
        return [[keys[at] for at in each] for each in self._syntax["group_sets"]] or None

    def _row_count(self, name: str) -> int | None:
        if not (clause := self._modifier("LIMIT")):
            return None
        meaning({"ROW_COUNT": None}, clause["limit_type"])
        return row_count(self._bound(clause[name]), name.upper()) if clause[name] else None

    def _compute(self, trees: list[Tree], keep: bool) -> list[str]:
        """Makes a column of each. Equal expressions share one."""
        terms = []
        for tree in trees:
            self._node, term = lifted(self._binder, self._node, tree)
            terms.append(term)
        own = set(self._node.columns)
        ids = {term.sql: term.sql if term.id in own else self._binder.new_id() for term in terms}
        values = {ids[term.sql]: term for term in terms if term.id not in own}
        kept = self._node.columns if keep else [id for id in ids.values() if id in own]
        self._node = Project((self._node,), kept, values)
        return [ids[term.sql] for term in terms]

    def _group(self, sets: list[list[Tree]], lists: list[list[Tree]]) -> None:
        trees = {text_of(bare(key)): key for keys in sets for key in keys}
        key_ids = dict(zip(trees, self._compute(list(trees.values()), keep=True), strict=True))
        kinds = {type(bare(key)) for key in trees.values()} - {exp.Literal, exp.Null, exp.Var}
        own, found = set(self._node.columns), dict[str, tuple[str, Term]]()

        def change(part: Tree) -> Tree | None:
            if (type(part) in kinds or part.parent is None) and (id := key_ids.get(text_of(part))):
                return column(id)
            if isinstance(part, exp.Column) and SHADOWED in part.meta:
                return rewritten(part.meta[SHADOWED], change)
            if not is_aggregate(part):
                return None
            if (text := text_of(part)) not in found:
                self._node, term = lifted(self._binder, self._node, part.copy())
                if Term(part).refs and Term(part).refs.isdisjoint(own):
                    raise refusal("an aggregate of only an outer query's columns, inside a subquery,")
                found[text] = self._binder.new_id(), term
            return column(found[text][0])

        for each in lists:
            each[:] = [rewritten(tree, change) for tree in each]
        dropped = own.difference(key_ids.values())
        if any(not needs(self._binder, tree).isdisjoint(dropped) for trees in lists for tree in trees):
            raise refusal("a subquery that repeats an expression of GROUP BY", "give that an alias")
        marks = {id: term for id, term in found.values() if function_name(term.tree) == "grouping"}
        values = {id: term for id, term in found.values() if id not in marks}
        child = self._binder.repeatable(self._node) if len(sets) > 1 else self._node
        branches = []
        for keys in sets:
            ids = list(dict.fromkeys(key_ids[text_of(bare(key))] for key in keys))
            group = Group((child,), ids, values)
            constants = {id: Term(exp.Null()) for id in key_ids.values() if id not in ids}
            for id, term in marks.items():
                bits = "".join(
                    "01"[key_ids[text_of(bare(each))] not in ids] for each in term.tree.expressions
                )
                constants[id] = Term(cast(exp.Literal.number(int(bits, 2)), "BIGINT"))
            branches.append(Project((group,), group.columns, constants))
        origins = {id: [id] * len(sets) for id in branches[0].columns}
        self._node = Combine(tuple(branches), "UNION ALL", origins) if len(sets) > 1 else branches[0]

    def _windows(self, lists: list[list[Tree]]) -> None:
        ids: dict[str, str] = {}
        by_keys: dict[frozenset[str], tuple[list[Term], dict[str, Term]]] = {}
        totals: dict[str, Term] = {}

        def change(part: Tree) -> Tree | None:
            if not isinstance(part, exp.Window):
                return None
            if (text := text_of(part)) not in ids:
                ids[text] = id = self._binder.new_id()
                self._node, term = lifted(self._binder, self._node, part.copy())
                keys = [
                    key for key in map(Term, term.tree.args.get("partition_by") or ()) if not key.volatile
                ]
                if text.endswith(" OVER ()") and function_name(part.this) in _TOTALS:
                    totals[id] = Term(term.tree.this.copy())
                else:
                    by_keys.setdefault(frozenset(key.sql for key in keys), (keys, {}))[1][id] = term
            return column(ids[text])

        for each in lists:
            each[:] = [rewritten(tree, change) if tree.find(exp.Window) else tree for tree in each]
        if totals and self._node.free:
            by_keys.setdefault(frozenset(), ([], {}))[1].update(
                {id: Term(exp.Window(this=term.tree)) for id, term in totals.items()}
            )
        elif totals:  # These need not bring all rows together.
            rows = self._binder.repeatable(self._node)
            self._node = Join((rows, Group((rows,), [], totals)), "LEFT", [])
        for keys, values in sorted(by_keys.values(), key=lambda each: not each[0]):
            self._node = Window((self._node,), self._node.columns, values, keys)

    def _output(self, order: list[tuple[Tree, str]], distinct: list[Tree]) -> Relation:
        values = [key.this if isinstance(key, exp.Collate) else key for key, _ in order]
        ids = self._compute([*self._items, *distinct, *values], keep=False)
        node, width = self._node, len(self._items)
        unique = list(dict.fromkeys(ids[width : width + len(distinct)]))
        keys = []
        for id, (key, direction) in zip(ids[width + len(distinct) :], order, strict=True):
            tree = (
                exp.Collate(this=column(id), expression=key.expression)
                if isinstance(key, exp.Collate)
                else column(id)
            )
            keys.append((Term(tree), direction))
        if unique:
            order_of_firsts = keys if self._modifier("DISTINCT")["distinct_on_targets"] else []
            node = (
                Group((node,), unique, {})
                if set(ids) == set(unique)
                else firsts(self._binder.new_id(), node, unique, order_of_firsts)
            )
        limit, offset = self._row_count("limit"), self._row_count("offset")
        if keys or limit is not None or offset:
            node = Sort((node,), keys, limit, offset or 0)
        relation = Relation(node, list(map(Field, self._names, ids)))
        if not self._later:
            return relation
        rest = self._syntax | {"modifiers": self._later}
        return Selection(self._binder, rest, self._scope.outer).finish(relation)


def _first_round(modifiers: list[Syntax]) -> tuple[list[Syntax], list[Syntax]]:
    """Those that take effect together, and the others. `(query LIMIT 5) ORDER BY a` has two rounds."""
    steps = [_MODIFIERS.index(each["type"]) for each in modifiers]
    end = next((at for at in range(1, len(steps)) if steps[at] <= steps[at - 1]), len(steps))
    return modifiers[:end], modifiers[end:]
