"""Binding one SELECT, clause by clause in the order in which they take effect."""

from typing import TYPE_CHECKING

from sqlglot import exp

from ringmr_node.worker.sql.compiler.clauses import (
    aliases_first,
    direction_of,
    firsts,
    has_aggregate,
    is_aggregate,
    row_count,
)
from ringmr_node.worker.sql.compiler.dialect import refusal, text_of
from ringmr_node.worker.sql.compiler.nodes import (
    Combine,
    Group,
    Join,
    Node,
    Project,
    Rows,
    Sort,
    Window,
)
from ringmr_node.worker.sql.compiler.scopes import SHADOWED, Field, Relation, Scope
from ringmr_node.worker.sql.compiler.sources import check_clauses, joined, sampled, source
from ringmr_node.worker.sql.compiler.subqueries import has_subquery, lifted, restricted
from ringmr_node.worker.sql.compiler.terms import (
    Term,
    Tree,
    bare,
    column,
    function_name,
    rewritten,
)

if TYPE_CHECKING:
    from ringmr_node.worker.sql.compiler.binder import Binder

_CLAUSES = "expressions from_ joins where group having qualify distinct order limit offset with_ sample"
_TOTALS = ("sum", "count", "avg", "min", "max")  # Over all rows, each is one aggregate and a join.


class Selection:
    def __init__(self, binder: "Binder", tree: Tree, outer: Scope | None) -> None:
        self._binder = binder
        self._tree = tree
        self._scope = Scope([], outer)
        self._node: Node = Rows(())
        self._names: list[str] = []
        self._items: list[Tree] = []

    def bind(self) -> Relation:
        tree, binder, scope = self._tree, self._binder, self._scope
        check_clauses(tree, _CLAUSES)
        if start := tree.args.get("from_"):
            self._node, scope.fields = joined(
                binder, source(binder, start.this, scope.outer), tree, scope.outer
            )
        self._node = sampled(binder, self._node, tree)
        for item in tree.expressions:
            self._add_item(item)
        self._restrict(self._clause("where"))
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
        self._names, self._items = [each.name for each in inner.fields], list(map(column, inner.ids))
        return self._output(self._order(), [])

    def _bound(self, tree: Tree) -> Tree:
        if isinstance(tree, exp.Collate):
            raise refusal("COLLATE, other than in a query's ORDER BY,")
        return self._binder.expression(tree, self._scope)

    def _clause(self, name: str) -> list[Tree]:
        return [self._bound(clause.this)] if (clause := self._tree.args.get(name)) else []

    def _restrict(self, clause: list[Tree]) -> None:
        for tree in clause:
            self._node = restricted(self._binder, self._node, Term(tree).split(exp.And))

    def _add_item(self, item: Tree) -> None:
        if isinstance(item, exp.Star | exp.Column) and item.is_star:
            for name, each in self._scope.expand(item):
                self._names.append(name)
                self._items.append(column(each.id) if isinstance(each, Field) else self._bound(each))
            return
        self._names.append(
            item.output_name if isinstance(item, exp.Alias | exp.Column | exp.Dot) else text_of(item)
        )
        self._items.append(self._bound(item.this if isinstance(item, exp.Alias) else item))
        while Term(self._items[-1]).volatile and self._items[-1] in self._items[:-1]:
            self._items[-1] = exp.Paren(this=self._items[-1])  # Equal items would share one value.
        if isinstance(item, exp.Alias):
            self._scope.aliases[item.alias.lower()] = self._items[-1]

    def _key(self, tree: Tree, names_first: bool) -> Tree:
        """In GROUP BY, ORDER BY and DISTINCT ON, a number or a name can stand for an item."""
        if isinstance(tree, exp.Collate) and names_first:
            collation = exp.Var(this=text_of(tree.expression))
            return exp.Collate(this=self._key(tree.this, True), expression=collation)
        if (isinstance(tree, exp.Literal) and tree.is_int) or (
            names_first and isinstance(tree, exp.PositionalColumn)
        ):
            return self._items[int(tree.name) - 1].copy()
        if names_first and isinstance(tree, exp.Column) and not tree.table:
            if (alias := self._scope.aliases.get(tree.name.lower())) is not None:
                return alias.copy()
            for name, item in zip(self._names, self._items, strict=True):
                if name.lower() == tree.name.lower():
                    return item.copy()
        return self._bound(tree)

    def _order(self) -> list[tuple[Tree, str]]:
        keys = []
        for each in clause.expressions if (clause := self._tree.args.get("order")) else ():
            if function_name(each.this) == "columns" and text_of(each.this).upper() == "COLUMNS(*)":
                keys += [(item.copy(), direction_of(each)) for item in self._items]
            else:
                keys.append((self._key(each.this, True), direction_of(each)))
        return keys

    def _distinct(self) -> list[Tree]:
        if not (clause := self._tree.args.get("distinct")):
            return []
        if (on := clause.args.get("on")) is None:
            return [item.copy() for item in self._items]
        keys = [self._key(each, True) for each in on.expressions or [on.this]]
        if any(isinstance(key, exp.Collate) for key in keys):
            raise refusal("COLLATE in DISTINCT ON")
        return keys

    def _grouping_sets(self) -> list[list[Tree]] | None:
        if not (clause := self._tree.args.get("group")):
            return None
        if clause.args.get("all"):
            plain = [each for each in self._items if not (has_aggregate(each) or each.find(exp.Window))]
            keys = [each for each in plain if Term(each).refs or has_subquery(self._binder, each)]
            return [keys] if keys or any(map(has_aggregate, self._items)) else None
        check_clauses(clause, "expressions grouping_sets")
        sets = [clause.expressions]
        if listed := clause.find(exp.GroupingSets):  # DuckDB prints ROLLUP and CUBE as one of these.
            sets = [
                each.expressions if isinstance(each, exp.Tuple) else [each.this]
                for each in listed.expressions
            ]
        return [[self._key(key, False) for key in keys if not isinstance(key, exp.Tuple)] for keys in sets]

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
        kinds = {type(bare(key)) for key in trees.values()} - {exp.Literal, exp.Null, exp.Boolean}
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
                constants[id] = Term(exp.cast(exp.Literal.number(int(bits, 2)), "BIGINT"))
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
                {id: Term(exp.Window(this=term.tree, over="OVER")) for id, term in totals.items()}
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
            node = (
                Group((node,), unique, {})
                if set(ids) == set(unique)
                else firsts(self._binder.new_id(), node, unique, keys)
            )
        limit, offset = row_count(self._tree, "limit"), row_count(self._tree, "offset")
        if keys or limit is not None or offset:
            node = Sort((node,), keys, limit, offset or 0)
        return Relation(node, list(map(Field, self._names, ids)))
