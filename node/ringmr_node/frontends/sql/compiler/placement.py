"""For each node, moves its children's rows to where its SQL for one machine gives the right answer."""

from collections.abc import Callable
from dataclasses import replace

from ringmr_node.frontends.sql.compiler import nodes
from ringmr_node.frontends.sql.compiler.direct import DirectReads, equal_columns, is_computable
from ringmr_node.frontends.sql.compiler.estimates import Estimates
from ringmr_node.frontends.sql.compiler.grouping import place_group
from ringmr_node.frontends.sql.compiler.join_placement import Side, check_gathering, meet
from ringmr_node.frontends.sql.compiler.nodes import Node, listed
from ringmr_node.frontends.sql.compiler.stages import Distributed, Fragment, Stages
from ringmr_node.frontends.sql.compiler.terms import Term, column, equated


class Placement:
    def __init__(self, stages: Stages, expand: Callable[[nodes.Recursion], Node]) -> None:
        """`expand` gives the rows of a recursion that is too large for tasks."""
        self._expand = expand
        self._stages = stages
        self._estimates = Estimates()
        self._direct = DirectReads(stages, self._estimates)
        self._held: dict[nodes.Definition, Distributed] = {}

    def place(self, node: Node) -> Distributed:
        match node:
            case nodes.Scan():
                return self._stages.scan(node, [])
            case nodes.Constant():
                return self._stages.constant(node.sql(), node.columns)
            case nodes.Shared():
                return self._shared(node)
            case nodes.Filter() if isinstance(node.child, nodes.Scan):
                return self._stages.scan(node.child, node.conditions).each(node.sql, node.columns)
            case nodes.Filter() | nodes.Project():
                relation = self.place(node.child).each(node.sql, node.columns)
                values = node.values if isinstance(node, nodes.Project) else {}
                return _also_named(relation, {id: term.sql for id, term in values.items()})
            case nodes.Group():
                return place_group(self._stages, node, self._side(node.child), self._estimates.size(node))
            case nodes.Window():
                return self._window(node)
            case nodes.Join() if not node.is_lateral:
                return self._join(node)
            case nodes.Join() | nodes.Apply():
                return self._dependent(node)
            case nodes.Recursion():
                return self._recursion(node)
            case nodes.Combine():
                return self._combine(node)
        assert isinstance(node, nodes.Sort)
        return self._sort(node)

    def _side(self, node: Node) -> Side:
        return Side(self.place(node), self._estimates.rows(node), self._estimates.size(node))

    def _shared(self, node: nodes.Shared) -> Distributed:
        if node.definition not in self._held:
            self._held[node.definition] = self._stages.hold(self.place(node.definition.node))
        held = self._held[node.definition]
        items = listed(f"{origin} AS {id}" for id, origin in node.origins.items())
        relation = held.each(lambda sql: f"SELECT {items} FROM ({sql})", node.columns)
        return _also_named(relation, node.origins)

    def _window(self, node: nodes.Window) -> Distributed:
        relation, _, size = self._side(node.child)
        keys = [key.sql for key in node.keys if key.refs]
        if not relation.is_grouped_by(keys):
            if not keys:
                check_gathering(size, self._stages.limits, "a window function with no PARTITION BY")
            is_small = not keys or size <= self._stages.limits.one_task_bytes
            relation = (
                self._stages.gather(relation) if is_small else self._stages.shuffle(relation, keys, size)
            )
        return relation.each(node.sql, node.columns, "window")

    def _join(self, node: nodes.Join) -> Distributed:
        at = self._scanning_side(node)
        own_node, other_node = node.children[at], node.children[1 - at]
        own, equal = (
            self._side(own_node),
            equal_columns(node.conditions, own_node.columns, other_node.columns),
        )
        if node.kind != "FULL" and (computed := self._direct.beside(own, other_node, equal, node.kind)):
            is_smaller = own.rows / self._stages.tasks(own.relation) < computed.rows
            return own.relation.joined(node, computed.fragment, node.kind == "INNER" and is_smaller)
        left, right = (self._side(other_node), own) if at else (own, self._side(other_node))
        pairs = equated(node.conditions, *(child.columns for child in node.children))
        met = meet(self._stages, left, right, pairs, node.kind, f"this {node.kind} JOIN")
        is_inner = node.kind == "INNER"
        own, other = (right, left) if met.swapped else (left, right)
        own_rows = own.rows if met.other_keys else own.rows / self._stages.tasks(met.tasks)
        builds_own = is_inner and own_rows < other.rows
        relation = met.tasks.joined(node, met.other, builds_own)
        if is_inner and met.other_keys:
            return replace(
                relation, keys=tuple(a | b for a, b in zip(relation.keys, met.other_keys, strict=True))
            )
        return replace(relation, keys=()) if node.kind == "FULL" else relation

    def _scanning_side(self, node: nodes.Join) -> int:
        """The side whose rows are divided among the tasks, should each task compute the other."""
        left, right = node.children
        if node.kind != "INNER" or not is_computable(left):
            return 0
        return int(self._direct.work(left) < self._direct.work(right))

    def _dependent(self, node: nodes.Join | nodes.Apply) -> Distributed:
        """DuckDB runs the subquery as it is, on each task's rows and all that those can reach."""
        stages, outer, inner = self._stages, self._side(node.child), node.children[1]
        parts = _independent(inner, [])
        operands: list[tuple[Term, Term]] = []
        is_in = (
            isinstance(node, nodes.Apply)
            and node.test == "= ANY"
            and len(node.results) == 1
            and not inner.free
        )
        if (
            isinstance(node, nodes.Apply)
            and is_in
            and node.operand
            and node.operand.refs
            and not node.operand.volatile
        ):
            operands = [(node.operand, column(node.results[0]))]
        what = "a subquery" if isinstance(node, nodes.Apply) else "a lateral join"
        read: list[tuple[Node, Fragment]] = []
        tasks, has_met = outer.relation, False
        for part, conditions in sorted(parts, key=lambda each: -self._estimates.size(each[0])):
            # Only while the rows are where they were scanned do their keys bound what a task must read.
            equal = equal_columns(conditions, node.child.columns, part.columns) if len(parts) == 1 else []
            if computed := self._direct.beside(outer._replace(relation=tasks), part, equal, "LEFT"):
                read.append((part, computed.fragment))
                continue
            side, pairs = self._side(part), operands or equated(conditions, node.child.columns, part.columns)
            if has_met or side.size <= min(stages.limits.one_task_bytes, stages.limits.broadcast_bytes):
                check_gathering(side.size, stages.limits, f"{what} that reads several large tables")
                read.append((part, stages.broadcast(side.relation)))
                continue
            side = side._replace(relation=stages.hold(side.relation)) if is_in else side
            tasks, other, _, keys = meet(stages, outer, side, pairs, "LEFT", what)
            has_met = True
            read.append((part, self._with_witnesses(other, side.relation) if is_in and keys else other))
        subquery = _over(inner, [(part, each.sql) for part, each in read])
        return tasks.each(
            lambda sql: node.sql(sql, subquery),
            node.columns,
            "subquery" if read else "",
            *(each for _, each in read),
        )

    def _with_witnesses(self, slot: Fragment, whole: Distributed) -> Fragment:
        """Where a value is not found, IN depends on whether the list has a NULL, or anything at all."""
        (id,) = whole.columns
        witnesses = self._stages.broadcast(
            whole.each(lambda sql: f"SELECT DISTINCT ON ({id} IS NULL) {id} FROM ({sql})", [id])
        )
        return slot.then(f"({slot.sql}) UNION ALL ({witnesses.sql})", "", witnesses)

    def _combine(self, node: nodes.Combine) -> Distributed:
        sides = list(map(self._side, node.children))
        if node.columns:
            firsts = [side.relation.parts[0] for side in sides]
            types = self._stages.types(
                firsts[0].then(node.sql(*(each.sql for each in firsts)), "", *firsts), node.columns, True
            )
        relations = []
        for at, side in enumerate(sides):
            items = listed(
                f"CAST({each[at]} AS {types[n]}) AS {id}" for n, (id, each) in enumerate(node.origins.items())
            )
            parts = [part.then(f"SELECT {items} FROM ({part.sql})") for part in side.relation.parts]
            relations.append(Distributed(parts, node.columns))
        if node.operator == "UNION ALL":
            return Distributed([part for relation in relations for part in relation.parts], node.columns)
        size = sum(side.size for side in sides)
        left, right = (self._stages.shuffle(relation, node.columns, size) for relation in relations)
        other, step = right.parts[0], node.operator.lower()
        return left.each(lambda sql: f"({sql}) {node.operator} ({other.sql})", node.columns, step, other)

    def _recursion(self, node: nodes.Recursion) -> Distributed:
        """Each task takes some rows of the first step through the others, and has all that those read."""
        stages, size = self._stages, self._estimates.size
        parts = [part for part, _ in _independent(node.children[1], [])]
        # Under UNION, tasks may come upon the same rows.
        is_divided = node.is_linear and (
            node.operator != "UNION" or size(node.child) > stages.limits.one_task_bytes
        )
        if sum(map(size, parts)) + (0 if is_divided else size(node.child)) > stages.limits.recursion_bytes:
            return self.place(self._expand(node))
        first = self._side(node.child)
        first = first if is_divided else first._replace(relation=stages.gather(first.relation))
        read = []
        for part in parts:
            computed = self._direct.beside(first, part, [], "LEFT")
            read.append(computed.fragment if computed else stages.broadcast(self.place(part)))
        names = [f"{node.table}_{at}" for at in range(len(parts))]
        further = _over(
            node.children[1], [(part, f"FROM {name}") for part, name in zip(parts, names, strict=True)]
        )
        once = ", ".join(
            f"{name} AS MATERIALIZED ({each.sql})" for name, each in zip(names, read, strict=True)
        )

        def steps(sql: str) -> str:
            return f"SELECT * FROM (WITH {once} {node.sql(sql, further)})" if once else node.sql(sql, further)

        relation = replace(first.relation.each(steps, node.columns, "recursion", *read), keys=())
        if relation.single or node.operator != "UNION":
            return relation
        side = Side(relation, self._estimates.rows(node), size(node))
        return place_group(stages, nodes.Group((node,), node.columns, {}), side, side.size)

    def _sort(self, node: nodes.Sort) -> Distributed:
        relation, rows, size = self._side(node.child)
        stages, step = self._stages, "sort" if node.keys else "limit"
        key = stages.sort_key(relation, node)
        if relation.single:
            return stages.sort(relation, node, key, step)
        first = None
        if node.limit is not None:
            best = replace(node, limit=min(node.limit + node.offset, (1 << 62) - 1), offset=0)
            first = None if node.keys else best.limit
            relation, size = (
                stages.sort(relation, best, key, step),
                size * min(1, (node.limit + node.offset) / rows),
            )
        if node.cuts or size <= stages.limits.one_task_bytes or not key:
            check_gathering(
                size, stages.limits, "this LIMIT or OFFSET" if node.cuts else "ORDER BY with COLLATE"
            )
            return stages.sort(stages.gather(relation, first), node, key, step)
        return stages.sort(stages.cut(relation, key, size), node, key, step)


def _also_named(relation: Distributed, expressions: dict[str, str]) -> Distributed:
    keys = tuple(key | {id for id, each in expressions.items() if each in key} for key in relation.keys)
    return replace(relation, keys=keys)


def _independent(node: Node, conditions: list[Term]) -> list[tuple[Node, list[Term]]]:
    """A subquery's largest parts that use no outer column, with the conditions that tie each to a row."""
    if not node.free:
        return [(node, conditions)]
    conditions = conditions + node.conditions if isinstance(node, nodes.Filter) else []
    return [found for child in node.children for found in _independent(child, conditions)]


def _over(node: Node, parts: list[tuple[Node, str]]) -> str:
    """Its SQL, given that of its independent parts. It takes them out of the list."""
    if node.free:
        return node.sql(*(_over(child, parts) for child in node.children))
    return parts.pop(next(at for at, (part, _) in enumerate(parts) if part is node))[1]
