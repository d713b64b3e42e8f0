"""The Ibis backend that `ibis.ringmr.connect()` gives. Ibis's DuckDB compiler writes the SQL."""

import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import ParseResult
from weakref import WeakValueDictionary

import ibis
import ibis.common.exceptions as ibis_errors
import ibis.expr.operations as ops
import pandas as pd
import pyarrow as pa
from ibis.backends.duckdb.converter import DuckDBPandasData, DuckDBPyArrowData
from ibis.backends.sql import SQLBackend
from ibis.backends.sql.compilers.duckdb import DuckDBCompiler
from sqlglot import exp

from ringmr.client.folders import Folder
from ringmr.client.sync.ring import Ring, connect
from ringmr.client.sync.sql import Result
from ringmr.data.formats.writing import parts_of, to_arrow
from ringmr.errors import BadInput, NotFound
from ringmr.model.sql import no_table
from ringmr.urls import is_url

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class _Compiler(DuckDBCompiler):  # type: ignore[misc]
    def to_sqlglot(self, expr: Any, **options: Any) -> Any:
        query = super().to_sqlglot(expr, **options)
        for each in query.find_all(exp.Lambda):
            each.set("colon", True)  # DuckDB 2 takes `x -> y` for JSON's operator.
        return query


class _View(NamedTuple):
    sql: str
    expression: Any  # It keeps its memtables alive.


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def _check_database(database: object) -> None:
    if database not in (None, "main"):
        raise ibis_errors.UnsupportedArgumentError(
            f"a ring has only the database 'main', and no {database!r}"
        )


class Backend(SQLBackend):  # type: ignore[misc]
    """Runs Ibis expressions on a ring. `con` is the `Ring`.

    Datasets and buckets are its tables. Files, views and temporary tables have names on this connection only.
    """

    name = "ringmr"
    compiler = _Compiler()
    supports_temporary_tables = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._named: dict[
            str, Any
        ] = {}  # Datasets of files, Results and _Views, in the order of their making.
        self._in_memory: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self.db_identity = f"ringmr_{id(self)}"  # The default is made of the arguments, which have the token.

    def do_connect(
        self, address: str | Sequence[str] | None = None, token: str | None = None, **options: Any
    ) -> None:
        """Connect to a ring, with the arguments and the defaults of `ringmr.connect`."""
        self.con = connect(address, token, **options)

    @classmethod
    def from_connection(cls, con: Ring, /) -> Self:
        """Use a `Ring` that is open already, such as one from `ringmr.local`."""
        backend = cls()
        backend._can_reconnect, backend.con = False, con
        return backend

    def _from_url(self, url: ParseResult, **options: Any) -> Any:
        return self.connect(url.netloc or None, **options)

    @property
    def version(self) -> str:
        return version("ringmr")

    def raw_sql(self, query: str, **options: Any) -> Result:
        """Run a statement as `Ring.sql` does, with this connection's files and temporary tables."""
        return self.con.sql(query, tables=self._tables_in(query), **options)

    def _words_in(self, query: str) -> set[str]:
        return {token.text.lower() for token in self.dialect().tokenize(query)}

    def _tables_in(self, query: str) -> dict[str, Any]:
        """Only those that it may name, since each is listed or uploaded."""
        words = self._words_in(query) if self._named or self._in_memory else set()
        tables = {
            name: table.data.to_pyarrow(table.schema)
            for name, table in self._in_memory.items()
            if name.lower() in words
        }
        named = {name: table for name, table in self._named.items() if name.lower() in words}
        return tables | {name: table for name, table in named.items() if not isinstance(table, _View)}

    def _with_views(self, query: str) -> str:
        views = {name: each.sql for name, each in self._named.items() if isinstance(each, _View)}
        words = self._words_in(query) if views else set()
        used = ", ".join(
            f"{_quoted(name)} AS ({sql})" for name, sql in views.items() if name.lower() in words
        )
        return f"WITH {used} SELECT * FROM ({query}\n)" if used else query

    def _query(self, expr: Any, **options: Any) -> str:
        self._run_pre_execute_hooks(expr)
        return self._with_views(self.compile(expr.as_table(), **options))

    def _typed_query(self, table: Any, schema: Any = None, **options: Any) -> str:
        """With the schema's columns and types. DuckDB's own may be wider, as for a sum of integers."""
        items = []
        for name, kind in (schema or table.schema()).items():
            value = _quoted(name) if name in table.columns else "NULL"
            if schema or not (kind.is_decimal() or kind.is_null() or kind.is_unknown()):
                value = f"CAST({value} AS {self.compiler.type_mapper.to_string(kind)})"
            items.append(f"{value} AS {_quoted(name)}")
        return f"SELECT {', '.join(items)} FROM ({self._query(table, **options)})"

    def _register_in_memory_tables(self, expr: Any) -> None:
        for table in self._verify_in_memory_tables_are_unique(expr):
            self._register_in_memory_table(table)

    def _register_in_memory_table(self, op: Any) -> None:
        self._in_memory[op.name] = op

    def _register_udfs(self, expr: Any) -> None:
        for function in expr.op().find(ops.ScalarUDF):
            if function.__input_type__.name != "BUILTIN":
                raise ibis_errors.UnsupportedOperationError(
                    f"a query cannot call the Python function {function.__func_name__}; use `map_batches`"
                )

    def list_tables(self, *, like: str | None = None, database: str | None = None) -> list[str]:
        _check_database(database)
        stored = (name for (name,) in self.con.sql("SHOW TABLES"))
        return list(self._filter_with_like({*stored, *self._named}, like))

    def table(self, name: str, /, *, database: str | None = None) -> Any:
        return ops.DatabaseTable(name, self.get_schema(name, database=database), self).to_expr()

    def get_schema(self, name: str, *, catalog: str | None = None, database: str | None = None) -> Any:
        _check_database(catalog or database)
        try:
            return self._get_schema_using_query(f"SELECT * FROM {_quoted(name)}")
        except BadInput as error:
            if str(error).startswith(str(no_table(name, ""))):
                raise ibis_errors.TableNotFound(name) from error
            raise

    def _get_schema_using_query(self, query: str) -> Any:
        kind_of = self.compiler.type_mapper.from_string
        described = self.raw_sql(f"DESCRIBE {self._with_views(query)}")
        return ibis.schema(
            {name: "null" if kind == '"NULL"' else kind_of(kind) for name, kind, *_ in described}
        )

    def _define(self, name: str, table: Any) -> Any:
        """A table that cannot be read gets no name."""
        before = dict(self._named)
        self._named[name] = table
        try:
            return self.table(name)
        except BaseException:
            self._named = before
            raise

    def _read(self, paths: Paths, name: str | None, options: Mapping[str, Any]) -> Any:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        files = self.con.dataset(
            [each if is_url(each) else Path(each).absolute() for each in listed], **options
        )
        return self._define(name or ibis.util.gen_name("read"), files)

    def read_parquet(self, paths: Paths, /, *, table_name: str | None = None, **options: Any) -> Any:
        """A table of files, folders, globs or URLs. The options are those of `Ring.dataset`."""
        return self._read(paths, table_name, {"format": "parquet", **options})

    def read_csv(self, paths: Paths, /, *, table_name: str | None = None, **options: Any) -> Any:
        """As `read_parquet`, for CSV."""
        return self._read(paths, table_name, {"format": "csv", **options})

    def read_json(self, paths: Paths, /, *, table_name: str | None = None, **options: Any) -> Any:
        """As `read_parquet`, for JSON or JSON Lines, which the extension tells apart."""
        return self._read(paths, table_name, options)

    def read_delta(
        self, path: str | os.PathLike[str], /, *, table_name: str | None = None, **options: Any
    ) -> Any:
        """As `read_parquet`, for a Delta table."""
        return self._read(path, table_name, {"format": "delta", **options})

    def _check_free(self, name: str, overwrite: bool) -> None:
        if name in self._named and not overwrite:
            raise ibis_errors.IbisError(f"this connection has a table {name!r} already; use overwrite=True")

    def create_table(
        self,
        name: str,
        /,
        obj: Any = None,
        *,
        schema: Any = None,
        database: str | None = None,
        temp: bool = False,
        overwrite: bool = False,
    ) -> Any:
        """Store the rows as a dataset. With `temp`, they are a query's result, kept as long as any job's."""
        _check_database(database)
        self._check_free(name, overwrite)
        if obj is None and schema is None:
            raise ValueError("give `obj` or `schema`")
        schema = None if schema is None else ibis.schema(schema)
        table = ibis.literal(1).name("__none").as_table().limit(0) if obj is None else _as_table(obj)
        if schema and obj is not None and (unknown := set(table.columns) - set(schema)):
            raise ibis_errors.IbisInputError(f"the schema has no column {min(unknown)!r}")
        query = self._typed_query(table, schema)
        if temp:
            return self._define(name, self.raw_sql(query))
        self.raw_sql(f"CREATE {'OR REPLACE ' if overwrite else ''}TABLE {_quoted(name)} AS {query}")
        self._named.pop(name, None)
        return self.table(name)

    def insert(self, name: str, /, obj: Any, *, database: str | None = None, overwrite: bool = False) -> None:
        """Append rows to a dataset: by name if it has all their columns' names, and otherwise by position."""
        schema, table = self.get_schema(name, database=database), _as_table(obj)
        if not set(table.columns) <= set(schema):
            if len(table.columns) != len(schema):
                raise ibis_errors.IbisInputError(f"the table {name!r} has the columns {', '.join(schema)}")
            table = table.select(**dict(zip(schema, table.columns, strict=True)))
        if overwrite and name not in self._named:
            self.create_table(name, table, schema=schema, overwrite=True)
        else:
            self.raw_sql(f"INSERT INTO {_quoted(name)} BY NAME {self._query(table)}")

    def truncate_table(self, name: str, /, *, database: str | None = None) -> None:
        self.insert(name, self.table(name, database=database).limit(0), overwrite=True)

    def upsert(self, *arguments: Any, **options: Any) -> None:
        raise ibis_errors.UnsupportedOperationError("a dataset has no keys; use create_table(overwrite=True)")

    def drop_table(self, name: str, /, *, database: str | None = None, force: bool = False) -> None:
        """Forget a name of this connection, or else remove the dataset."""
        _check_database(database)
        if self._named.pop(name, None) is None:
            try:
                self.con.remove(name)
            except NotFound as error:
                if not force:
                    raise ibis_errors.TableNotFound(name) from error

    def create_view(
        self, name: str, /, obj: Any, *, database: str | None = None, overwrite: bool = False
    ) -> Any:
        """Name an expression, on this connection."""
        _check_database(database)
        self._check_free(name, overwrite)
        return self._define(name, _View(self._query(obj), obj))

    def drop_view(self, name: str, /, *, database: str | None = None, force: bool = False) -> None:
        _check_database(database)
        if isinstance(self._named.get(name), _View):
            del self._named[name]
        elif not force:
            raise ibis_errors.TableNotFound(name)

    def _drop_cached_table(self, name: str) -> None:
        self._named.pop(name, None)  # The garbage collector calls this, in any thread.

    def _fetched(self, expr: Any, params: Any, limit: Any) -> Any:
        table = self.raw_sql(self._query(expr, params=params, limit=limit)).to_arrow()
        return table.rename_columns(list(expr.as_table().columns))

    def execute(self, expr: Any, /, *, params: Any = None, limit: Any = None, **_: Any) -> Any:
        table = self._fetched(expr, params, limit)
        frame = pd.DataFrame(dict(zip(table.column_names, map(_values_of, table.columns), strict=True)))
        return expr.__pandas_result__(DuckDBPandasData.convert_table(frame, expr.as_table().schema()))

    def to_pyarrow(self, expr: Any, /, *, params: Any = None, limit: Any = None, **_: Any) -> Any:
        return expr.__pyarrow_result__(self._fetched(expr, params, limit), data_mapper=DuckDBPyArrowData)

    def to_pyarrow_batches(
        self, expr: Any, /, *, params: Any = None, limit: Any = None, chunk_size: int = 1_000_000, **_: Any
    ) -> Any:
        """The result's blocks are fetched as the batches are read."""
        result, schema = self.raw_sql(self._query(expr, params=params, limit=limit)), expr.as_table().schema()

        def batches() -> Iterator[Any]:
            for block in result.blocks():
                table = to_arrow(parts_of([block])).rename_columns(list(schema))
                yield from DuckDBPyArrowData.convert_table(table, schema).to_batches(chunk_size)

        return pa.RecordBatchReader.from_batches(schema.to_pyarrow(), batches())

    def _save(self, expr: Any, path: Any, format: str, params: Any, options: Mapping[str, Any]) -> None:
        result = self.raw_sql(self._typed_query(expr.as_table(), params=params))
        result.save(path, format, **{"overwrite": True, **options})

    def to_parquet(self, expr: Any, /, path: Any, *, params: Any = None, **options: Any) -> None:
        """Write one file, through this process. The options are those of `Job.save`."""
        self._save(expr, path, "parquet", params, options)

    def to_csv(self, expr: Any, /, path: Any, *, params: Any = None, **options: Any) -> None:
        """As `to_parquet`, for CSV."""
        self._save(expr, path, "csv", params, options)

    def to_json(self, expr: Any, /, path: Any, *, params: Any = None, **options: Any) -> None:
        """As `to_parquet`, for JSON Lines."""
        self._save(expr, path, "jsonl", params, options)

    def to_parquet_dir(self, expr: Any, /, directory: Any, *, params: Any = None, **options: Any) -> None:
        """Have the nodes write a folder. The options are those of `Dataset.write`."""
        self.raw_sql(
            self._typed_query(expr.as_table(), params=params), write=Folder(directory, "parquet", **options)
        )


def _as_table(given: Any) -> Any:
    return given.as_table() if isinstance(given, ibis.Expr) else ibis.memtable(given)


def _values_of(column: Any) -> Any:
    """As Ibis's converter expects them: lists rather than numpy arrays, and None for a missing value."""
    return column.to_pylist() if column.null_count or pa.types.is_nested(column.type) else column.to_pandas()
