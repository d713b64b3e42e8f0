"""Relations that are distributed over tasks, and the logical graph that comes of moving their rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import duckdb
import msgspec

from ringmr.model.graph import Exchange, ExchangeKind, Graph, Sink, Source, Transform
from ringmr_node.frontends.sql import hashing
from ringmr_node.frontends.sql.compiler.catalog import TypedColumn, columns_in, columns_of, readable
from ringmr_node.frontends.sql.compiler.nodes import NO_COLUMN, Join, Scan, Sort, listed
from ringmr_node.frontends.sql.compiler.results import (
    check_sent,
    comparable,
    form_of,
    ids_in,
    received,
    sent,
    stored,
)
from ringmr_node.frontends.sql.compiler.skipping import skipping_for, without_skipped
from ringmr_node.frontends.sql.compiler.terms import Term
from ringmr_node.frontends.sql.model import (
    TASK_BYTES_MAX,
    TASK_BYTES_MIN,
    Files,
    Input,
    Operator,
    Sorting,
    new_graph,
    splitting_for,
)
from ringmr_node.frontends.sql.session import no_rows, with_views
from ringmr_node.planner.sizing import Capacity

SMALL_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"}
_OVERLAP_MAX = 0.6  # Past this, the values that a task scans span nearly the whole column.
_FLIPPED = {"INNER": "INNER", "LEFT": "RIGHT", "FULL": "FULL"}


@dataclass(frozen=True, slots=True)
class Limits:
    """Sizes are estimates, of just the columns that are needed."""

    broadcast_bytes: int = 32 << 20  # A larger side of a join is shuffled, if the join has keys.
    gather_bytes: int = 256 << 20  # What would bring more than this to one task is refused.
    recursion_bytes: int = 128 << 20  # A recursion that would bring more to a task runs in subjobs.
    one_task_bytes: int = 4 << 20  # Up to this, one task sorts or groups sooner than several.
    slot_bytes: int = 48 << 20
    stage_bytes: int = 1 << 20  # A stage costs as much as shuffling these.
    reads_whole: bool = True  # Whether each task may compute a side of a join for itself.
    split_bytes: int = TASK_BYTES_MIN
    split_bytes_max: int = TASK_BYTES_MAX


def limits_within(memory: int) -> Limits:
    """DuckDB gets about a quarter of a worker's share, and needs twice the size of the rows that it holds."""
    usual = Limits()
    return Limits(
        broadcast_bytes=min(usual.broadcast_bytes, memory // 24),
        recursion_bytes=min(usual.recursion_bytes, memory // 8),
        slot_bytes=min(usual.slot_bytes, memory // 16),
        split_bytes_max=min(usual.split_bytes_max, memory // 16),
    )


@dataclass(frozen=True)
class Fragment:
    """SQL that each task of a stage runs. It reads one scan or some shuffles, and any broadcasts."""

    sql: str
    inputs: tuple[Input, ...] = ()
    scan_tasks: int = 0  # If it reads no shuffle.
    steps: tuple[str, ...] = ()
    sorting: Sorting | None = None  # Of the last sort in it.
    flips: tuple[tuple[str, str], ...] = ()  # As an Operator's.

    def then(self, sql: str, step: str = "", *others: "Fragment") -> "Fragment":
        inputs = {each.name: each for part in (self, *others) for each in part.inputs}
        steps = (*self.steps, step) if step and step not in self.steps else self.steps
        return Fragment(sql, tuple(inputs.values()), self.scan_tasks, steps, self.sorting, self.flips)


@dataclass(frozen=True)
class Distributed:
    """A relation: all that the tasks of its parts give. With `keys` or `single`, it has one part."""

    parts: list[Fragment]
    columns: list[str]
    keys: tuple[frozenset[str], ...] = ()  # Its rows are hashed on these. Each is a set of equal expressions.
    single: bool = False  # One task has all its rows.
    stored: Input | None = None  # If it is just the output of earlier stages.

    def each(
        self, sql: Callable[[str], str], columns: list[str], step: str = "", *others: Fragment
    ) -> "Distributed":
        parts = [part.then(sql(part.sql), step, *others) for part in self.parts]
        return Distributed(parts, columns, self.keys, self.single)

    def joined(self, node: Join, other: Fragment, builds_own: bool) -> "Distributed":
        """DuckDB cannot spill the rows of one key on the side that it builds, so a task may need a flip."""
        parts = []
        for part in self.parts:
            left, right = (other.sql, part.sql) if builds_own else (part.sql, other.sql)
            whole = part.then(node.sql(left, right), "join", other)
            if node.kind in _FLIPPED:
                flipped = replace(node, kind=_FLIPPED[node.kind]).sql(right, left)
            else:
                flipped = node.sql(left, f"SELECT DISTINCT * FROM ({right})")
            is_large = any(each.kind != "broadcast" for each in other.inputs) and "ASOF" not in node.kind
            parts.append(replace(whole, flips=((whole.sql, flipped), *whole.flips)) if is_large else whole)
        return Distributed(parts, node.columns, self.keys, self.single)

    def is_grouped_by(self, expressions: list[str]) -> bool:
        """Whether rows that agree in these are in one task."""
        return self.single or (bool(self.keys) and all(not key.isdisjoint(expressions) for key in self.keys))


class SortKey(NamedTuple):
    sql: str  # Gives bytes that are in the order of the rows.
    types: list[str]  # Of the values that they are made of.


class Stages:
    def __init__(self, capacity: Capacity, limits: Limits) -> None:
        self.capacity = capacity
        self.limits = limits
        self._graph = new_graph()
        self._numbers = count(1)
        self._largest = 0.0
        self._bound: dict[str, dict[str, str]] = {}  # By a fragment's SQL: the types of expressions over it.
        self._ordered: dict[str, set[str]] = {}  # By the name of a scan's input.

    def scan(self, node: Scan, conditions: list[Term]) -> Distributed:
        """It may leave out rows that fail the conditions."""
        table = (node := without_skipped(node, conditions) if conditions else node).table
        given = self._scanned(node, conditions)
        splitting = splitting_for(table, self.limits.split_bytes, self.limits.split_bytes_max)
        if not (tasks := len(self.capacity.splits({0: table.as_input()}, splitting))):
            return self.constant(no_rows(given.types), node.columns)
        ranges = table.files.source.ranges if table.files and table.files.is_part else None
        source = self._graph.add(Source((table.input,), splitting, table.kept, tasks == 1, ranges))
        given = msgspec.structs.replace(given, node=source)
        if files := table.files:
            self._ordered[given.name] = {id for id, name in node.stored.items() if _is_ordered(files, name)}
        return Distributed(
            [Fragment(_reading(given), (given,), tasks, (f"scan {node.name}",))],
            node.columns,
            single=tasks == 1,
        )

    def whole(self, node: Scan, conditions: list[Term], within: dict[str, str]) -> Fragment:
        """Each task reads all of this table itself. `within` is as an Input's."""
        table = (node := without_skipped(node, conditions)).table
        given = msgspec.structs.replace(self._scanned(node, conditions), kind="whole", blocks=table.blocks)
        if files := table.files:
            within = {
                id: key for id, key in within.items() if id in node.stored and files.overlap(node.stored[id])
            }
            given = msgspec.structs.replace(given, files=files.source, within=within)
        return Fragment(_reading(given), (given,))

    def _scanned(self, node: Scan, conditions: list[Term]) -> Input:
        table = node.table
        known = dict(zip(table.schema, columns_of(table), strict=True))
        types = {id: known[name].type for id, name in node.stored.items()}
        schema = {name: readable(table.schema[name]) for name in node.stored.values()}
        forms = {name: form_of(table.declared[name]) for name in schema if name in table.declared}
        skipping = skipping_for(node, conditions) if table.files else None
        return Input(f"__in{next(self._numbers)}", "scan", types, 0, schema, forms, skipping)

    def ordered_columns(self, relation: Distributed) -> set[str]:
        """Those that its tasks scan from files that are more or less in their order."""
        inputs = relation.parts[0].inputs if len(relation.parts) == 1 else ()
        return {id for each in inputs for id in self._ordered.get(each.name, ())}

    def constant(self, sql: str, columns: list[str]) -> Distributed:
        return Distributed([Fragment(sql, scan_tasks=1)], columns, single=True)

    def tasks(self, relation: Distributed) -> int:
        return sum(
            part.scan_tasks or (1 if relation.single else self.capacity.workers) for part in relation.parts
        )

    def types(self, part: Fragment, expressions: list[str], bind: bool = False) -> list[str]:
        """With `bind`, DuckDB is asked even if they are all columns of the inputs."""
        plain = {id: kind for each in part.inputs for id, kind in each.types.items()}
        if not bind and all(each in plain for each in expressions):
            return [plain[each] for each in expressions]
        known = self._bound.setdefault(part.sql, {})
        if not expressions or not known.keys() >= set(expressions):
            # Binding takes longer than all else here, so the columns are asked for too.
            views = {each.name: no_rows(each.types) for each in part.inputs}
            found = columns_in(with_views(views, f"SELECT {listed(expressions)}, * FROM ({part.sql})"))
            known |= dict(found[len(expressions) :]) | dict(
                zip(expressions, (each.type for each in found), strict=False)
            )
        return [known[each] for each in expressions]

    def shuffle(self, relation: Distributed, keys: list[str], size: float) -> Distributed:
        """Integers of all widths hash alike. Other keys that must meet have to be of one type."""
        self._largest = max(self._largest, size)
        kinds = self.types(relation.parts[0], keys)
        hashed = ["BIGINT" if kind in SMALL_INTEGERS else kind for kind in kinds]
        for kind in hashed:
            check_sent(kind)
        # Another version of DuckDB may give an expression another type.
        wide = [f"CAST({key} AS {kind})" for key, kind in zip(keys, hashed, strict=True)]
        # DuckDB's own tables use the low and the high bits, which must still vary within a slot.
        moved = self._move(relation, "hash", f"hash({', '.join(wide)}) >> 24", _fingerprints("hash", hashed))
        return replace(moved, keys=tuple(frozenset([key]) for key in keys))

    def sort_key(self, relation: Distributed, node: Sort) -> SortKey | None:
        if not node.keys or any(term.kind == "COLLATE" for term in node.terms):
            return None
        kinds = self.types(relation.parts[0], [term.sql for term in node.terms])
        values = [comparable(term.sql, kind) for term, kind in zip(node.terms, kinds, strict=True)]
        if not all(values):
            return None
        keys = ", ".join(f"{value}, '{way}'" for value, (_, way) in zip(values, node.keys, strict=True))
        # Without the last two arguments, a short key would be a number.
        return SortKey(f"create_sort_key({keys}, '', 'ASC NULLS LAST')", kinds)

    def cut(self, relation: Distributed, key: SortKey, size: float) -> Distributed:
        """Slot by slot in the order of the key. A sample only balances them, so its tasks need not agree."""
        self._largest = max(self._largest, size)
        return self._move(relation, "range", key.sql, _fingerprints("create_sort_key", key.types))

    def sort(self, relation: Distributed, node: Sort, key: SortKey | None, step: str) -> Distributed:
        """Within each task. With a key, the task has a way to sort more than DuckDB can."""
        ordered = relation.each(node.sql, node.columns, step)
        if not key:
            return ordered
        types = dict(zip(node.columns, self.types(relation.parts[0], node.columns), strict=True))
        if relation.parts[0].sql in self._bound:  # Its keys have been bound, and it changes no column.
            self._bound[ordered.parts[0].sql] = dict(types)
        given = Input(f"__in{next(self._numbers)}", "shuffle", types)
        items, instead = listed(map(sent, types, types.values())), replace(node, keys=[]).sql(_reading(given))
        parts = [
            replace(
                after,
                sorting=Sorting(
                    after.sql, f"SELECT {items}, {key.sql} AS __key FROM ({before.sql})", given.name, instead
                ),
            )
            for before, after in zip(relation.parts, ordered.parts, strict=True)
        ]
        return replace(ordered, parts=parts)

    def gather(self, relation: Distributed, limit: int | None = None) -> Distributed:
        """With a limit, only so many of the first rows are needed."""
        return relation if relation.single else self._move(relation, "gather", limit=limit)

    def hold(self, relation: Distributed) -> Distributed:
        """The same rows in the same places, computed once however often they are read."""
        if relation.stored:
            return relation
        return replace(self._move(relation, "gather" if relation.single else "forward"), keys=relation.keys)

    def broadcast(self, relation: Distributed) -> Fragment:
        stored = relation.stored or self._move(relation, "gather").stored
        assert stored
        exchange = self._graph.add(Exchange((stored.node,), "broadcast"))
        given = Input(f"__in{next(self._numbers)}", "broadcast", stored.types, exchange)
        return Fragment(_reading(given), (given,))

    def _move(
        self,
        relation: Distributed,
        kind: ExchangeKind,
        key: str = "",
        agreed: hashing.Fingerprints | None = None,
        limit: int | None = None,
    ) -> Distributed:
        """The last column of what goes into a hash or a range is its key."""
        types = dict(zip(relation.columns, self.types(relation.parts[0], relation.columns), strict=True))
        items = listed(map(sent, types, types.values())) + (f", {key} AS __key" if key else "")
        given = Input(f"__in{next(self._numbers)}", "shuffle", types or {NO_COLUMN: "BOOLEAN"}, 0)

        def sending(part: Fragment, is_final: bool) -> Operator:
            return Operator(
                f"SELECT {items} FROM ({part.sql})", fingerprints=agreed or {} if is_final else {}
            )

        parents = tuple(self._add(part, sending(part, kind != "range"), limit) for part in relation.parts)
        held = Fragment(_reading(given), (given,))
        cutting = self._encoded(held, sending(held, True)) if kind == "range" else b""
        given = msgspec.structs.replace(given, node=self._graph.add(Exchange(parents, kind, cutting)))
        return Distributed(
            [replace(held, inputs=(given,))], relation.columns, single=kind == "gather", stored=given
        )

    def _add(self, part: Fragment, operator: Operator, limit: int | None = None) -> int:
        parents = [each.node for each in part.inputs if each.kind != "whole"]
        if all(each.kind in ("broadcast", "whole") for each in part.inputs):
            parents.append(self._graph.add(Source(())))
        name, encoded = ", ".join(part.steps) or "select", self._encoded(part, operator)
        return self._graph.add(Transform(tuple(parents), encoded, name, runs_empty=True, limit=limit))

    def _encoded(self, part: Fragment, operator: Operator) -> bytes:
        agreed = dict(operator.fingerprints)
        for function in hashing.FUNCTIONS:
            if re.search(rf'\b{function}"?\(', part.sql, re.IGNORECASE):  # The query itself calls it.
                agreed |= hashing.fingerprints(function, hashing.EVERY_TYPE)
        whole = msgspec.structs.replace(
            operator,
            inputs=sorted(part.inputs, key=lambda each: each.kind == "whole"),
            fingerprints=agreed,
            version=duckdb.__version__,
            sorting=part.sorting,
            flips=list(part.flips),
        )
        return msgspec.msgpack.encode(whole)

    def result(self, relation: Distributed, ids: list[str], columns: list[TypedColumn]) -> Graph:
        """`columns` are those of the result, with names that differ."""
        kept = {each.name: stored(id, *each) for id, each in zip(ids, columns, strict=True)}
        items = listed(f"{each.sql} AS __out{at}" for at, each in enumerate(kept.values()))
        declared = {name: each.declared for name, each in kept.items() if each.declared}
        forms = {name: form_of(kind) for name, kind in declared.items()}
        storing = Operator(names=list(kept), declared=declared, forms=forms)
        parents = (
            self._add(part, msgspec.structs.replace(storing, sql=f"SELECT {items} FROM ({part.sql})"))
            for part in relation.parts
        )
        self._graph.add(Sink(tuple(parents), "arrow"))
        sizes = {"slot_bytes": self.limits.slot_bytes, "exchange_bytes": int(min(self._largest, 1 << 60)) + 1}
        return msgspec.structs.replace(self._graph, columns=list(kept), **sizes)


def _is_ordered(files: Files, name: str) -> bool:
    return (files.overlap(name) or 1) <= _OVERLAP_MAX


def _fingerprints(function: str, types: list[str]) -> hashing.Fingerprints:
    return hashing.fingerprints(function, sorted(frozenset().union(*map(ids_in, types))))


def _reading(given: Input) -> str:
    declared = {id for id, name in zip(given.types, given.schema, strict=False) if name in given.forms}
    items = (received(id, kind, id in declared) for id, kind in given.types.items())
    return f"SELECT {listed(items)} FROM {given.name}"
