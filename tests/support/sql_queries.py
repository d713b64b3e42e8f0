"""Seeded random queries. Every relation has the columns k, n, x and s, so that any can go inside any."""

import random

COLUMNS = "k, n, x, s"


class Queries:
    def __init__(self, seed, reshapes=False):
        """With `reshapes`, also pivots, recursion, summaries, structs and COLUMNS."""
        self._reshapes = reshapes
        self._draw = random.Random(seed)
        self._aliases = 0

    def _any(self, *options):
        chosen = self._draw.choice(options)
        return chosen() if callable(chosen) else chosen

    def _alias(self):
        self._aliases += 1
        return f"r{self._aliases}"

    def _number(self, a):
        return self._any(
            f"{a}.k", f"{a}.k", f"{a}.n", f"{a}.x", f"{a}.k % 3", f"coalesce({a}.n, 1)", f"length({a}.s)"
        )

    def _test(self, a):
        return self._any(
            lambda: f"{self._number(a)} {self._any('<', '>=', '=', '<>')} {self._draw.randint(-1, 3)}",
            lambda: f"{self._number(a)} IS {self._any('', 'NOT')} NULL",
            lambda: f"{a}.s {self._any('>=', '<>', 'LIKE')} 'a'",
            lambda: f"({self._test(a)} {self._any('OR', 'AND')} {self._test(a)})",
            lambda: f"{a}.k {self._any('', 'NOT')} IN (0, 2, {self._any('NULL', '5')})",
        )

    def _match(self, a, b):
        equal = f"{self._number(a)} {self._any('=', '=', 'IS NOT DISTINCT FROM')} {self._number(b)}"
        further = self._any(f"{a}.s = {b}.s", f"{a}.n < {b}.n", self._test(a), self._test(b))
        return self._any(
            equal,
            f"{a}.k = {b}.k",
            f"{equal} AND {further}",
            f"{a}.k = {b}.k AND {further}",
            f"({equal} OR {a}.s = {b}.s) AND {a}.k > {b}.k",
        )

    def _nested(self, a, depth):
        b = self._alias()
        where = self._any(self._test(b), self._match(a, b))
        inner, negated = f"FROM {self._source(depth)} {b} WHERE {where}", self._any("", "NOT")
        return self._any(
            f"{negated} EXISTS (SELECT 1 {inner})",
            f"{self._number(a)} {negated} IN (SELECT {self._number(b)} {inner})",
            f"{a}.n {self._any('>', '=')} {self._any('ALL', 'ANY')} (SELECT {b}.k {inner})",
            f"{a}.n <= (SELECT {self._any('count', 'max', 'sum')}({b}.n) {inner})",
        )

    def _source(self, depth):
        return (
            f"({self.relation(depth - 1)})"
            if depth and self._draw.random() < 0.75
            else self._any(*"ttuuv", "nothing")
        )

    def relation(self, depth):
        a, b = self._alias(), self._alias()
        source = f"{self._source(depth)} {a}"
        own = ", ".join(f"{a}.{name}" for name in COLUMNS.split(", "))
        where = self._any("", f"WHERE {self._test(a)}")
        measure = self._any(
            "count(*)", "sum(n)", "min(n)", "count(DISTINCT n)", "count(x) FILTER (WHERE n > 0)"
        )
        middle = self._any("max(x)", "median(x)", "sum(x)", "sum(DISTINCT x)", "count(DISTINCT s)")
        keys = self._any("k, s", "ROLLUP (k, s)", "k, s HAVING count(*) > 1")

        cut = f"LIMIT {self._any(0, 3, 20)} OFFSET {self._any(0, 2)}"
        connected = f"{self._any('OR', 'AND')} {self._test(a)}"

        def partner():
            return f"JOIN {self._source(depth)} {b} ON {self._match(a, b)}"

        def join():
            kind = self._any("", "", "LEFT", "RIGHT", "FULL")
            items = ", ".join(f"{self._any(a, b)}.{name}" for name in COLUMNS.split(", "))
            test = self._any("true", self._test(a), self._test(b))
            return f"SELECT {items} FROM {source} {kind} {partner()} WHERE {test}"

        def window():
            function = self._any("rank()", "sum(n)", "count(*)", "max(k)")
            over = self._any(
                "PARTITION BY k", "PARTITION BY s ORDER BY n", "ORDER BY k DESC", "PARTITION BY k, s", ""
            )
            return f"SELECT k, {function} OVER ({over}) AS n, x, s FROM {source} {where}"

        def combined():
            operator = self._any("UNION", "INTERSECT", "EXCEPT") + self._any("", " ALL")
            other = f"SELECT {self._any('k', 'n')}, n, x, s FROM {self._source(depth)} {b}"
            return f"SELECT {COLUMNS} FROM {source} {operator} {other}"

        def pivoted():
            on = self._any("s IN ('a', '', NULL)", "s", f"s IN (SELECT s FROM {self._source(depth)} {b})")
            # The pivot's columns are not known here, so they are made rows again.
            wide = f"SELECT *, 0 AS none FROM (PIVOT {source} ON {on} USING {measure} GROUP BY k, x)"
            long = (
                f"({wide}) UNPIVOT {self._any('', 'INCLUDE NULLS')} (n FOR s IN (COLUMNS(* EXCLUDE (k, x))))"
            )
            return f"SELECT {COLUMNS} FROM {long}"

        def recursive():
            c = self._alias()
            items = ", ".join(f"{self._any(b, c)}.{name}" for name in COLUMNS.split(", "))
            partner = f"{self._any('', 'LEFT')} JOIN {self._any(*'uv')} {b} ON {self._match(c, b)}"
            bounded = f"SELECT {items}, depth + 1 FROM {c} {partner} WHERE depth < 2"
            step = self._any(
                f"UNION ALL {bounded}", f"UNION {bounded}", f"UNION SELECT {items}, 0 FROM {c} {partner}"
            )
            first = (
                f"SELECT k::BIGINT AS k, n::BIGINT AS n, x::DOUBLE AS x, s, 0 AS depth FROM {source} {where}"
            )
            first = f"({first} ORDER BY ALL LIMIT 9)" if depth else first
            return f"WITH RECURSIVE {c} AS ({first} {step}) SELECT {COLUMNS} FROM {c}"

        if self._reshapes and self._draw.random() < 0.5:
            members = "{'k': k, 'more': {'n': n, 'x': x}, 's': s}"
            packed = f"(SELECT {members} AS p FROM {source})"
            return self._any(
                pivoted,
                recursive,
                f"SELECT unnest({members}, recursive := true) FROM {source} {where}",
                f"SELECT p.* EXCLUDE (more, s), more.*, p.s FROM (SELECT p, p.more FROM {packed})",
                f"SELECT k, max(COLUMNS('^[nxs]$')) FROM (SELECT {own} FROM {source}) "
                "WHERE COLUMNS(['k', 'n']) > 0 GROUP BY ALL",
                f"SELECT count AS k, approx_unique AS n, null_percentage::DOUBLE AS x, max AS s "
                f"FROM (SUMMARIZE SELECT k::BIGINT, s FROM {source})",
            )
        return self._any(
            join,
            join,
            window,
            combined,
            f"SELECT {self._any('', 'DISTINCT')} {self._number(a)} AS k, n, x, s FROM {source} {where}",
            f"SELECT k, {measure} AS n, {middle} AS x, s FROM {source} {where} GROUP BY {keys}",
            f"SELECT k, {measure} AS n, {middle} AS x, max(s) AS s FROM {source} {where} GROUP BY k",
            f"SELECT min(k) AS k, {measure} AS n, {middle} AS x, max(s) AS s FROM {source} {where}",
            f"SELECT {own} FROM {source} ORDER BY s DESC, k, n NULLS FIRST, x {cut}",
            lambda: f"SELECT {own} FROM {source} WHERE {self._nested(a, depth)}",
            lambda: f"SELECT {own} FROM {source} WHERE {self._nested(a, depth)} {connected}",
            lambda: f"SELECT k, ({self._nested(a, depth)})::INT AS n, x, s FROM {source}",
            lambda: f"SELECT {own} FROM {source} {self._any('SEMI', 'ANTI')} {partner()}",
            f"WITH {b} AS (FROM {source}) SELECT {COLUMNS} FROM {b} WHERE k >= (SELECT avg(n) FROM {b})",
        )

    def query(self):
        """With whether its order is fixed."""
        items = self._any(COLUMNS, COLUMNS, "s, k", "n", "count(*)")
        ordered = self._draw.random() < 0.3
        relation = self.relation(self._draw.randint(0, 2))
        return (
            f"SELECT {items} FROM ({relation})" + f" ORDER BY ALL {self._any('', 'DESC')}" * ordered,
            ordered,
        )
