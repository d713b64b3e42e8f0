"""Brings each row of one relation together with the rows of another that it may match."""

from collections.abc import Callable
from typing import NamedTuple

import duckdb

from ringmr_node.frontends.sql.compiler.catalog import columns_in
from ringmr_node.frontends.sql.compiler.dialect import refusal
from ringmr_node.frontends.sql.compiler.stages import SMALL_INTEGERS, Distributed, Fragment, Limits, Stages
from ringmr_node.frontends.sql.compiler.terms import Term

# Costs, against that of shuffling a byte.
_BUILD_COST = 0.35  # Each task pays it for a broadcast.
_FILTER_COST = 0.1
_FEW = 4  # A side with this many times fewer rows is worth using as a filter on the other.


class Side(NamedTuple):
    relation: Distributed
    rows: float
    size: float


class Colocated(NamedTuple):
    """Each task of `tasks` can read `other`, which has all that matches the task's rows."""

    tasks: Distributed
    other: Fragment
    swapped: bool = False  # Whether `tasks` is the right side.
    other_keys: tuple[frozenset[str], ...] = ()


def check_gathering(
    size: float, limits: Limits, construct: str, advice: str = "filter or aggregate first"
) -> None:
    if size > limits.gather_bytes:
        raise refusal(construct, f"it would bring about {size / 1e6:,.0f} MB to one task; {advice}")


def cost_of_meeting(limits: Limits, own: Side, rows: float, size: float, kind: str) -> float:
    """About the least that `meet` would spend on moving rows, with another side of so many rows and bytes."""
    costs = [own.size + size + 2 * limits.stage_bytes]
    if size <= limits.broadcast_bytes:
        costs.append(size + limits.stage_bytes)
    if own.size <= limits.broadcast_bytes:
        matched = 0 if kind == "INNER" else size * min(1, own.rows / rows) + 2 * limits.stage_bytes
        costs.append(own.size + matched + limits.stage_bytes)
    return min(costs)


def meet(
    stages: Stages, left: Side, right: Side, pairs: list[tuple[Term, Term]], kind: str, what: str
) -> Colocated:
    """Rows match only if they agree in all `pairs`. `kind` is that of a join."""
    limit = stages.limits.broadcast_bytes
    options: list[tuple[float, Callable[[], Colocated]]] = []

    def consider(tasks: Side, sent: Side, swapped: bool) -> None:
        cost = sent.size * (1 + _BUILD_COST * stages.tasks(tasks.relation))
        met = lambda: Colocated(tasks.relation, stages.broadcast(sent.relation), swapped)  # noqa: E731
        if sent.size <= limit or not keys:
            options.append((cost, met))

    keys = _comparable(stages, left.relation, right.relation, pairs)
    if kind != "FULL" or left.relation.single:
        consider(left, right, False)
    if kind == "INNER":
        consider(right, left, True)
    if keys:
        filters = kind not in ("INNER", "FULL") and left.size <= limit and left.rows * _FEW < right.rows
        chosen = _kept(left.relation, keys, 0) or _kept(right.relation, keys, 1) or keys
        moving = [
            not _is_hashed(side.relation, [key[at] for key in chosen])
            for at, side in enumerate((left, right))
        ]
        right_cost = (
            right.size * (_FILTER_COST + left.rows / right.rows) + 2 * left.size if filters else right.size
        )
        cost = left.size * moving[0] + right_cost * moving[1] + min(left.size, right.size) * _BUILD_COST
        options.append(
            (cost + stages.limits.stage_bytes, lambda: _shuffled(stages, left, right, chosen, filters))
        )
    elif kind == "FULL":
        check_gathering(left.size + right.size, stages.limits, f"{what} with no equality")
        return Colocated(stages.gather(left.relation), stages.broadcast(right.relation))
    else:
        check_gathering(
            min(left.size, right.size) if kind == "INNER" else right.size,
            stages.limits,
            f"{what} with no equality",
        )
    return min(options, key=lambda option: option[0])[1]()


def _comparable(
    stages: Stages, left: Distributed, right: Distributed, pairs: list[tuple[Term, Term]]
) -> list[tuple[str, str]]:
    """The pairs as expressions that hash alike whenever they compare equal."""
    lefts, rights = ([pair[at].sql for pair in pairs] for at in (0, 1))
    keys = []
    for first, second, *kinds in zip(
        lefts, rights, stages.types(left.parts[0], lefts), stages.types(right.parts[0], rights), strict=True
    ):
        if kinds[0] == kinds[1] or SMALL_INTEGERS.issuperset(kinds):
            keys.append((first, second))
        elif common := _common_type(*kinds):
            cast = [
                key if kind == common else f"TRY_CAST({key} AS {common})"
                for key, kind in zip((first, second), kinds, strict=True)
            ]
            keys.append((cast[0], cast[1]))
    return keys


def _common_type(first: str, second: str) -> str | None:
    if "VARCHAR" in (first, second):
        other = second if first == "VARCHAR" else first
        return "VARCHAR" if other.startswith("ENUM") else None if other == "JSON" else other
    try:
        return (
            None
            if "JSON" in first + second
            else columns_in(f"SELECT [NULL::{first}, NULL::{second}][1]")[0].type
        )
    except duckdb.Error:
        return None


def _is_hashed(relation: Distributed, keys: list[str]) -> bool:
    return len(relation.keys) == len(keys) and all(
        key in equal for key, equal in zip(keys, relation.keys, strict=True)
    )


def _kept(relation: Distributed, keys: list[tuple[str, str]], side: int) -> list[tuple[str, str]]:
    """The keys that this side is hashed on already, if it is."""
    found = [key for equal in relation.keys for key in [each for each in keys if each[side] in equal][:1]]
    return found if len(found) == len(relation.keys) else []


def _shuffled(
    stages: Stages, left: Side, right: Side, keys: list[tuple[str, str]], filters: bool
) -> Colocated:
    lefts, rights = ([key[at] for key in keys] for at in (0, 1))
    first, second, size = left.relation, right.relation, left.size + right.size
    if not _is_hashed(first, lefts):
        first = stages.shuffle(first, lefts, size)
    if not _is_hashed(second, rights):
        if filters:  # Most of the right side would be shuffled for nothing.
            first = stages.hold(first)
            wanted = stages.broadcast(first)
            matches = " AND ".join(f"{a} IS NOT DISTINCT FROM {b}" for a, b in keys)
            semi = f"AS __left SEMI JOIN ({wanted.sql}) AS __right ON {matches}"
            second = second.each(
                lambda sql: f"SELECT * FROM ({sql}) {semi}", second.columns, "filter", wanted
            )
        second = stages.shuffle(second, rights, size)
    return Colocated(first, second.parts[0], other_keys=second.keys)
