"""The catalog's functions that look something up in the Facts. DuckDB calls them by their names here."""

import re
from functools import cache

from xxhash import xxh3_64_intdigest

from ringmr.errors import BadInput
from ringmr.model.sql import no_table
from ringmr_node.frontends.sql.compiler.catalog import columns_of
from ringmr_node.frontends.sql.postgres.catalog.model import Facts
from ringmr_node.frontends.sql.postgres.data_types import (
    BY_NAME,
    BY_OID,
    BY_SPELLING,
    column_of,
    precision_and_scale,
)
from ringmr_node.frontends.sql.postgres.definitions.names import table_columns
from ringmr_node.frontends.sql.postgres.statements.lexer import quoted, string
from ringmr_node.frontends.sql.postgres.statements.settings import no_setting, spelled
from ringmr_node.frontends.sql.session import for_planning

SCHEMAS = {"pg_catalog": 11, "public": 2200, "information_schema": 13_000}
_USER_OIDS = range(1 << 14, 1 << 31)  # Some drivers take an OID for a signed integer.
_TYPES = {name: each.oid for name, each in BY_SPELLING.items()}
_NAME_PART = re.compile(r'"((?:[^"]|"")*)"|([^.\s]+)')

_COLUMN = {
    "place": "SMALLINT",
    "name": "TEXT",
    "type_oid": "UINTEGER",
    "modifier": "INTEGER",
    "type_name": "TEXT",
}
_COLUMN |= {"size": "SMALLINT", "category": "TEXT", "shown": "TEXT", "element": "UINTEGER"}

# The types of each function's arguments, and then of its result.
SIGNATURES = {
    "parse_ident": ["VARCHAR", "VARCHAR[]"],
    "quote_ident": ["VARCHAR", "VARCHAR"],
    "ring_columns": ["VARCHAR", f"STRUCT({', '.join(map(' '.join, _COLUMN.items()))})[]"],
    "ring_database": ["VARCHAR"],
    "ring_format": ["VARCHAR", "VARCHAR[]", "VARCHAR"],
    "ring_format_type": ["BIGINT", "BIGINT", "VARCHAR"],
    "ring_name": ["VARCHAR", "BIGINT", "VARCHAR"],
    "ring_oid": ["VARCHAR", "VARCHAR", "BOOLEAN", "UINTEGER"],
    "ring_process": ["INTEGER"],
    "ring_setting": ["VARCHAR", "BOOLEAN", "VARCHAR"],
    "ring_size": ["VARCHAR", "BIGINT"],
    "ring_size_pretty": ["BIGINT", "VARCHAR"],
}


@cache
def _reserved() -> set[str]:
    listed = for_planning().sql("SELECT #1 FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'")
    return {word for (word,) in listed.fetchall()}


def _oids_of(names: list[str]) -> dict[str, int]:
    """By a hash, so that a table has the same one on every node and in every query."""
    names_by_oid: dict[int, str] = {}
    for name in sorted(names):
        place = xxh3_64_intdigest(name.encode())
        while (oid := _USER_OIDS[place % len(_USER_OIDS)]) in names_by_oid:
            place += 1
        names_by_oid[oid] = name
    return {name: oid for oid, name in names_by_oid.items()}


class Functions:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.needs: dict[str, None] = {}  # The relations whose columns the query has asked for in vain.
        self.table_oids = _oids_of([each.name for each in facts.relations])
        own = {name: at for at, name in enumerate(table_columns(), SCHEMAS["information_schema"] + 1)}
        self._oids = {"regclass": own | self.table_oids, "regtype": _TYPES, "regnamespace": SCHEMAS}
        self._oids["regrole"] = {facts.login.user: 10}
        self._names = {kind: dict(zip(oids.values(), oids, strict=True)) for kind, oids in self._oids.items()}
        self._sizes = {self.table_oids[each.name]: each.size for each in facts.relations}

    def ring_setting(self, name: str, may_be_missing: bool) -> str | None:
        if spelled(name) not in self.facts.settings and not may_be_missing:
            raise BadInput(no_setting(name).message)
        return self.facts.settings.get(spelled(name))

    def parse_ident(self, text: str) -> list[str]:
        return [bare.lower() or inner.replace('""', '"') for inner, bare in _NAME_PART.findall(text)]

    def quote_ident(self, name: str) -> str:
        return (
            name if re.fullmatch("[a-z_][a-z0-9_]*", name) and name not in _reserved() else quoted(name).text
        )

    def ring_database(self) -> str:
        return self.facts.login.database

    def ring_process(self) -> int:
        return self.facts.login.process

    def ring_format(self, pattern: str, values: list[str | None]) -> str:
        left = iter(values)

        def filled(mark: re.Match[str]) -> str:
            if mark[1] == "%":
                return "%"
            if mark[1] not in ("s", "I", "L"):
                raise BadInput(f"{mark[0]} is not supported in format(); use %s, %I or %L")
            if (value := next(left, None)) is None:
                return "NULL" if mark[1] == "L" else ""
            return (
                self.quote_ident(value) if mark[1] == "I" else string(value).text if mark[1] == "L" else value
            )

        return re.sub("%(.?)", filled, pattern)

    def ring_format_type(self, oid: int, modifier: int) -> str:
        if not (kind := BY_OID.get(oid)):
            return "???" if oid else "-"
        if modifier >= 0 and BY_NAME["numeric"].oid in (oid, kind.element):
            return kind.shown.replace("numeric", "numeric({},{})".format(*precision_and_scale(modifier)))
        return kind.shown

    def ring_name(self, kind: str, oid: int) -> str:
        if kind == "regtype":
            return self.ring_format_type(oid, -1)
        name = self._names[kind].get(oid)
        return self.quote_ident(name) if name else str(oid or "-")

    def ring_oid(self, kind: str, text: str, is_required: bool) -> int | None:
        """Of a number, or of a name that may have its schema before it."""
        if text.isdecimal():
            return int(text)
        name = (
            text.lower().removeprefix("pg_catalog.")
            if kind == "regtype"
            else "".join(self.parse_ident(text)[-1:])
        )
        if name not in self._oids[kind] and is_required:
            missing = BadInput(
                f"there is no {'type' if kind == 'regtype' else 'schema or role'} {text!r:.200}"
            )
            raise no_table(text, "a table is a dataset or a bucket") if kind == "regclass" else missing
        return self._oids[kind].get(name)

    def ring_columns(self, relation: str) -> list[dict[str, object]]:
        if (table := self.facts.tables.get(relation)) is None:
            self.needs[relation] = None
        rows = []
        for place, each in enumerate(columns_of(table) if table and table.schema else (), 1):
            kind = BY_OID[(column := column_of(*each)).oid]
            described = kind.name, kind.size, kind.category, kind.shown, kind.element
            row = place, column.name, column.oid, column.modifier, *described
            rows.append(dict(zip(_COLUMN, row, strict=True)))
        return rows

    def ring_size(self, relation: str) -> int | None:
        return self._sizes.get(self.ring_oid("regclass", relation, True) or 0)

    def ring_size_pretty(self, size: int) -> str:
        for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB")):
            if abs(size) < 10 << 10 * (power + 1):
                return f"{size / 1024**power:.0f} {unit}"
        return f"{size / 1024**5:.0f} PB"
