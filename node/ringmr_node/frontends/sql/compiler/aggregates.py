"""Aggregates in three steps: over each task's rows, over those partial results, and a last expression."""

from collections.abc import Callable
from typing import NamedTuple

from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.compiler.stages import SMALL_INTEGERS
from ringmr_node.frontends.sql.compiler.terms import Term

_OF_THEMSELVES = {"min", "max", "any_value", "bool_and", "bool_or", "bit_and", "bit_or"}
_SUMS = {"sum", "fsum", "kahan_sum", "sumkahan", "count_if", "countif"}
_COUNTS = {"count", "count_star"}
_EXTREMES = {
    "arg_min": "min",
    "argmin": "min",
    "min_by": "min",
    "arg_max": "max",
    "argmax": "max",
    "max_by": "max",
}
# What to subtract from the count, and whether to take the root.
_VARIANCES = {"var_pop": (0, False), "stddev_pop": (0, True), "var_samp": (1, False), "variance": (1, False)}
_VARIANCES |= {"stddev_samp": (1, True), "stddev": (1, True)}
_STATES = {
    "approx_count_distinct": "STRUCT(precision UTINYINT, registers UTINYINT[])",
    "approx_quantile": "STRUCT(count UBIGINT, min DOUBLE, max DOUBLE, "
    "centroids STRUCT(mean DOUBLE, weight DOUBLE)[])",
    "avg": "STRUCT(count UBIGINT, value HUGEINT)",
}
# An expression can tell equal values of these apart: 0.0 and -0.0, or a month and 30 days.
_LOOSELY_EQUAL = ("FLOAT", "DOUBLE", "INTERVAL", "VARIANT")


class Steps(NamedTuple):
    partial: list[str]
    merged: list[str]
    final: str


class Aggregate:
    def __init__(self, id: str, term: Term) -> None:
        self.id = id
        self.term = term
        self.name = term.function
        self._filter = where.sql if (where := term.clause("FILTER")) else ""
        # Steps would lose an order, and they know the arguments by position.
        self._is_whole = bool(term.clause("ORDER BY")) or any(each.kind == "label" for each in term.parts)
        self.is_distinct = bool(term.clause("DISTINCT"))
        self.arguments = [each.sql for each in term.arguments]

    def ignores_repeats(self, type_of: Callable[[str], str]) -> bool:
        """Whether it is the same over rows of which none equals another."""
        if self.term.volatile or not (self.is_distinct or self.name in _OF_THEMSELVES):
            return False
        is_of_columns = not self._filter and self.term.refs.issuperset(self.arguments)
        return is_of_columns or not any(
            kind in type_of(id) for id in self.term.refs for kind in _LOOSELY_EQUAL
        )

    @property
    def distinct_value(self) -> str | None:
        """If it has steps once equal values of this are in one task."""
        splits = self.is_distinct and len(self.arguments) == 1 and self.name in ("count", "sum", "avg")
        return self.arguments[0] if splits and not (self._is_whole or self.term.volatile) else None

    def _call(self, name: str) -> str:
        return f"{name}({'DISTINCT ' if self.is_distinct else ''}{', '.join(self.arguments)}){self._filter}"

    def steps(self, type_of: Callable[[str], str], apart: str | None = None) -> Steps | None:
        """No value of `apart` is in two tasks."""
        id, name, count = self.id, self.name, len(self.arguments)
        whole = [f"{self.term.sql} AS {id}p"]  # An id keeps one type, so partial results have their own.
        if self._is_whole:
            return None
        if name in _OF_THEMSELVES and count == 1:
            return Steps(whole, [f"{name}({id}p) AS {id}"], id)
        if self.is_distinct and not (apart and apart == self.distinct_value):
            return None
        if name in _SUMS:
            return Steps(whole, [f"sum({id}p) AS {id}"], id)
        if name in _COUNTS:
            return Steps(whole, [f"CAST(coalesce(sum({id}p), 0) AS BIGINT) AS {id}"], id)
        if self.term.volatile:  # The rest evaluate their arguments more than once.
            return None
        if name in ("avg", "mean") and _is_number(type_of(self.arguments[0])):
            partial = [f"{self._call('sum')} AS {id}p", f"{self._call('count')} AS {id}n"]
            return Steps(partial, [f"CAST(sum({id}p) AS DOUBLE) / sum({id}n) AS {id}"], id)
        if name in _EXTREMES and count == 2:
            value, key = self.arguments
            best = f"{_EXTREMES[name]}(CASE WHEN {value} IS NOT NULL THEN {key} END){self._filter} AS {id}k"
            return Steps([*whole, best], [f"{name}({id}p, {id}k) AS {id}"], id)
        return self._variance(*_VARIANCES[name]) if name in _VARIANCES else None

    def state_steps(self, type_of: Callable[[str], str]) -> Steps | None:
        """By DuckDB's own state, which may take some kB: too much to send for each of many groups."""
        id, state = self.id, _STATES.get(self.name)
        if not state or self._is_whole or self.is_distinct:
            return None
        given, result = type_of(self.arguments[0]), type_of(f"{self.term.sql} OVER ()")
        types, constants = [result], ""  # Of the arguments, once DuckDB has cast them.
        if self.name == "approx_quantile":
            if self.term.arguments[1].kind != "literal":
                return None
            types, constants = [result, "FLOAT"], f", [NULL, CAST({self.arguments[1]} AS FLOAT)]"
        elif self.name == "avg" and given == "HUGEINT":
            types = [given]
        elif self.name == "avg" and not result.startswith("TIME"):
            return None
        restored = f"to_aggregate_state({id}p, '{self.name}', {literal(types)}{constants})"
        partial = f"CAST({self.term.sql} EXPORT_STATE AS {state}) AS {id}p"
        return Steps([partial], [f"finalize(combine_aggr({restored})) AS {id}"], id)

    def _variance(self, less: int, root: bool) -> Steps:
        """Sums of squares would cancel each other, so each task gives its own mean and variance."""
        id, p = self.id, f"{self.id}p"
        state = f"{{'n': {self._call('count')}, 'mean': {self._call('avg')}, 'var': {self._call('var_pop')}}}"
        merged = [
            f"list({p}) AS {id}s",
            f"sum({p}.n) AS {id}n",
            # Equal values have no variance at all, which rounding must not change.
            f"if(min({p}.mean) = max({p}.mean), min({p}.mean), sum({p}.n * {p}.mean) / sum({p}.n)) AS {id}m",
        ]
        squares = f"list_sum(list_transform({id}s, lambda p: p.n * (p.var + (p.mean - {id}m) ** 2)))"
        variance = f"(CASE WHEN {id}n > {less} THEN {squares} / ({id}n - {less}) END)"
        final = f"sqrt{variance} AS {id}" if root else f"{variance} AS {id}"
        return Steps([f"{state} AS {p}"], merged, final)


def _is_number(kind: str) -> bool:
    return kind in (*SMALL_INTEGERS, "UBIGINT", "UHUGEINT", "FLOAT", "DOUBLE") or kind.startswith("DECIMAL")
