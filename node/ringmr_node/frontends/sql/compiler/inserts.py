"""INSERT as a query that gives exactly the table's columns, with DuckDB's casts."""

from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.sql import folded
from ringmr_node.frontends.sql.compiler.catalog import columns_of, result_columns
from ringmr_node.frontends.sql.compiler.dialect import tokens_of
from ringmr_node.frontends.sql.compiler.statement import rows_of
from ringmr_node.frontends.sql.model import Statement, Table
from ringmr_node.frontends.sql.session import quoted

_NO_TYPE = '"NULL"'  # Of a column that has had no value yet, and takes any.


def _cast(expression: str, kind: str) -> str:
    return expression if kind == _NO_TYPE else f"CAST({expression} AS {kind})"


def _typed_values(query: str, kinds: list[str]) -> str:
    """Each value is cast to its column's type by itself, and not first to one that the rows share."""
    text = query.encode()
    rows = [[text[start:end].decode() for start, end in row] for row in rows_of(tokens_of(text))]
    if not rows or any(len(row) != len(kinds) for row in rows):
        return query
    return "VALUES " + ", ".join(f"({', '.join(map(_cast, row, kinds))})" for row in rows)


def as_query(statement: Statement, tables: dict[str, Table]) -> tuple[Statement, dict[str, Table]]:
    """And the tables which that reads."""
    insert = statement.insert
    assert insert
    columns = columns_of(tables[insert.table])
    places = {folded(column.name): at for at, column in enumerate(columns)}
    read = {name: table for name, table in tables.items() if name != insert.table or insert.reads_table}

    def places_of(names: list[str]) -> list[int]:
        for name in names:
            if folded(name) not in places:
                listed = ", ".join(column.name for column in columns)
                raise BadInput(f"the table {insert.table!r} has no column {name!r}; it has {listed:.1000}")
        if len({folded(name) for name in names}) < len(names):
            raise BadInput(f"the INSERT names a column twice: {', '.join(names):.1000}")
        return [places[folded(name)] for name in names]

    query, filled = statement.text, places_of(insert.columns) or list(range(len(columns)))
    if not insert.by_name:
        query = _typed_values(query, [columns[at].type for at in filled])
    given = result_columns(query, read)
    if insert.by_name:
        filled = places_of([column.name for column in given])
    if len(given) != len(filled):
        raise BadInput(
            f"the INSERT fills {len(filled)} columns of the table {insert.table!r}, "
            f"but {len(given)} values were supplied"
        )
    ids = {place: f"__v{at}" for at, place in enumerate(filled)}
    items = (
        f"{_cast(ids.get(at, 'NULL'), kind)} AS {quoted(name)}" for at, (name, kind) in enumerate(columns)
    )
    text = f"SELECT {', '.join(items)} FROM ({query}\n) AS __inserted({', '.join(ids.values())})"
    return replace(statement, text=text), read
