"""A worker's DuckDB for the catalog. A view or a function is made when a query first names it."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import SPECIAL

from ringmr.data.encoding.blocks import Packer
from ringmr.data.formats import arrow
from ringmr.errors import BadInput, RingError, TooLarge
from ringmr.model.sql import Query
from ringmr_node.frontends.sql.compiler.catalog import user_errors
from ringmr_node.frontends.sql.compiler.dialect import tokens_of
from ringmr_node.frontends.sql.compiler.parameters import filled, literal
from ringmr_node.frontends.sql.compiler.results import stored
from ringmr_node.frontends.sql.postgres.catalog.functions import SCHEMAS, SIGNATURES, Functions
from ringmr_node.frontends.sql.postgres.catalog.model import Answer, Facts
from ringmr_node.frontends.sql.postgres.catalog.rewriting import STANDARD_SCHEMA, for_duckdb
from ringmr_node.frontends.sql.postgres.data_types import BY_NAME, BY_OID, column_of
from ringmr_node.frontends.sql.postgres.definitions.names import definitions, table_columns
from ringmr_node.frontends.sql.postgres.describing import types_in
from ringmr_node.frontends.sql.postgres.errors import PostgresError
from ringmr_node.frontends.sql.postgres.statements.commands import Login
from ringmr_node.frontends.sql.session import connect, no_rows, quoted

RESULT_BYTES_MAX = 64 << 20

_NAME = re.compile(rf'(?:{STANDARD_SCHEMA}\."?)?\w+')
_CHARACTERS = ", ".join(literal(each) for each in ["", *map(chr, range(32, 127))])
_ZEROS = {"bool": "false", "char": "''", "oid": "0", "int2": "0", "int4": "0", "int8": "0"}
_FACTS = {
    "ring_tables": "oid UINTEGER, name VARCHAR, records BIGINT, size BIGINT",
    "ring_settings": "name VARCHAR, setting VARCHAR",
    "ring_session": "user_name VARCHAR, database VARCHAR, cursors VARCHAR[], statements VARCHAR[]",
    "ring_schemas": "name VARCHAR, oid UINTEGER",
    "ring_types": 'name TEXT, oid UINTEGER, "array" UINTEGER, size SMALLINT, category TEXT, element UINTEGER',
}
# DuckDB applies the query's conditions on tables first, so it seldom asks for the columns of all of them.
_KNOWN_COLUMNS = (
    "SELECT oid AS table_oid, name AS table_name, unnest(ring_columns(name), recursive := true) "
    "FROM ring_tables"
)


def _rows_of(name: str, functions: Functions) -> list[tuple[Any, ...]]:
    facts = functions.facts
    match name:
        case "ring_tables":
            return [
                (functions.table_oids[each.name], each.name, each.records, each.size)
                for each in facts.relations
            ]
        case "ring_settings":
            return sorted(facts.settings.items())
        case "ring_session":
            return [(facts.login.user, facts.login.database, facts.cursors, facts.statements)]
        case "ring_schemas":
            return list(SCHEMAS.items())
    return [(*each[:5], each.element) for each in BY_OID.values()]


def _standard(text: str) -> str:
    return text.replace("information_schema.", f"{STANDARD_SCHEMA}.")


class Database:
    def __init__(self) -> None:
        self._connection = connect(
            f"SET integer_division = true; SET disabled_optimizers = ''; CREATE SCHEMA {STANDARD_SCHEMA};"
            f"CREATE TYPE ring_char AS ENUM ({_CHARACTERS});",
            memory_limit="256MB",
        )
        self._columns = {_standard(name): each for name, each in table_columns().items()}
        self._rows = {_standard(name): _standard(each) for name, each in definitions("rows.sql").items()}
        self._facts_of: dict[
            str, set[str]
        ] = {}  # For all that has been made, the tables of Facts that it reads.
        self._filled: dict[str, list[tuple[Any, ...]]] = {}
        self._functions = Functions(Facts(Login("", "", 0)))
        self._error: RingError | None = None  # That a function raised. DuckDB turns it into text.

    def answer(self, query: Query, facts: Facts) -> Answer:
        self._functions = functions = Functions(facts)
        with self._errors():
            sql = self._prepared(query)
            for name in self._make_all(sql):
                self._fill(name, _rows_of(name, functions))
            relation = self._connection.sql(sql)
            columns = [
                column_of(name, str(kind), True)
                for name, kind in zip(relation.columns, relation.types, strict=True)
            ]
            items = (
                f"{stored(f'#{at}', each.name, each.kind).sql} AS c{at}" for at, each in enumerate(columns, 1)
            )
            table = self._fetched(relation.project(", ".join(items)))
        if functions.needs:
            return Answer(needs=list(functions.needs))
        packer = Packer("arrow")
        (block,) = *packer.add(arrow.encode(table), len(table)), *packer.flush()
        return Answer(columns, block.data, len(table))

    def describe(self, query: Query) -> Answer:
        with self._errors():
            relation = self._connection.sql(self._prepared(query))
            return Answer(
                [
                    column_of(name, str(kind), True)
                    for name, kind in zip(relation.columns, relation.types, strict=True)
                ]
            )

    def parameter_types(self, query: Query) -> dict[int, int]:
        with self._errors():
            return types_in(self._connection, self._prepared(query), True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        self._error = None
        with user_errors():
            try:
                yield
            except PostgresError as error:
                raise BadInput(f"Parser Error: {error.message}") from None
            except (duckdb.Error, OSError) as error:  # The latter come while a result is streamed.
                if missing := re.match(r"Catalog Error: Table with name (.*) does not exist", str(error)):
                    raise BadInput(
                        f"there is no table {missing[1]:.200} in the catalog, "
                        "and a query of the catalog cannot read a dataset or a bucket too"
                    ) from None
                raise self._error or BadInput(str(error).partition("\n\nLINE")[0]) from None

    def _prepared(self, query: Query) -> str:
        text = for_duckdb(query.query).encode()
        tokens = tokens_of(text)
        # A function that ignores its arguments has taken their parameters with it.
        left = {after.text for token, after in pairwise(tokens) if token.text == "$"}
        given = query.params if isinstance(query.params, dict) else {}
        sql = filled(text, tokens, {name: value for name, value in given.items() if name in left}).decode()
        if [each.type for each in self._connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            raise BadInput("any statement but SELECT is not supported on the catalog")
        self._make_all(sql)
        return sql

    def _fetched(self, relation: duckdb.DuckDBPyRelation) -> pa.Table:
        batches, size = [], 0
        with relation.to_arrow_reader(2048) as reader:
            for batch in reader:
                batches.append(batch)
                if (size := size + batch.nbytes) > RESULT_BYTES_MAX:
                    raise TooLarge(
                        f"the result of a query of the catalog exceeds {RESULT_BYTES_MAX >> 20} MiB"
                    )
            return pa.Table.from_batches(batches, reader.schema)

    def _fill(self, name: str, rows: list[tuple[Any, ...]]) -> None:
        if self._filled.get(name) != rows:
            self._filled.pop(name, None)
            self._connection.execute(f"CREATE OR REPLACE TABLE {name} ({_FACTS[name]})")
            if rows:
                columns = {str(at): column for at, column in enumerate(zip(*rows, strict=True))}
                self._connection.from_arrow(pa.table(columns)).insert_into(name)
            self._filled[name] = rows

    def _make_all(self, sql: str) -> set[str]:
        """All that it names. Says which tables of Facts it reads."""
        return set().union(*(self._make(name.replace('"', "")) for name in set(_NAME.findall(sql.lower()))))

    def _make(self, name: str) -> set[str]:
        if name in self._facts_of:
            return self._facts_of[name]
        reads, macros = set[str](), definitions("functions.sql")
        if name in _FACTS:
            reads.add(name)
            self._fill(name, [])
        elif name in SIGNATURES:
            self._register(name)
        elif name == "ring_known_columns":
            reads = self._make_all(_KNOWN_COLUMNS)
            self._connection.execute(f"CREATE VIEW {name} AS {_KNOWN_COLUMNS}")
        elif name in macros:
            reads = self._make_all(macros[name])
            self._connection.execute(f"CREATE MACRO {name}{macros[name]}")
        elif name in self._columns:
            reads = self._make_all(self._rows.get(name, ""))
            self._connection.execute(f"CREATE VIEW {name} AS {self._view(name)}")
        else:
            return reads
        self._facts_of[name] = reads
        return reads

    def _view(self, name: str) -> str:
        kinds = {
            column: kind or "text"
            for column, _, kind in (each.partition(":") for each in self._columns[name])
        }
        types = {
            column: "ring_char" if kind == "char" else BY_NAME[kind].duckdb for column, kind in kinds.items()
        }
        if name not in self._rows:
            return no_rows(types)
        given, zeros = self._connection.sql(self._rows[name]).columns, {} if "." in name else _ZEROS
        values = {
            column: quoted(column) if column in given else zeros.get(kind, "NULL")
            for column, kind in kinds.items()
        }
        items = (f"CAST({value} AS {types[column]}) AS {quoted(column)}" for column, value in values.items())
        return f"SELECT {', '.join(items)} FROM ({self._rows[name]})"

    def _register(self, name: str) -> None:
        def call(*arguments: Any) -> Any:
            function: Callable[..., Any] = getattr(self._functions, name)
            try:
                return None if None in arguments else function(*arguments)
            except RingError as error:
                self._error = error
                raise

        *arguments, result = SIGNATURES[name]
        call.__signature__ = inspect.signature(getattr(self._functions, name))  # type: ignore[attr-defined]
        self._connection.create_function(
            name,
            call,
            list(map(self._connection.sqltype, arguments)),
            self._connection.sqltype(result),
            null_handling=SPECIAL,
        )


@cache
def database() -> Database:
    return Database()
