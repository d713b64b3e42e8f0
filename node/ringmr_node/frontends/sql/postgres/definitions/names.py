"""Which tables and functions the catalog has. A node uses this to tell the queries that are meant for it."""

import re
from functools import cache
from importlib.resources import files

# Each gives this, whatever its arguments are: all is allowed and visible, and nothing has a definition.
CONSTANTS = {
    **dict.fromkeys(
        (
            *(f"has_{what}_privilege" for what in ("table", "column", "any_column", "schema", "database")),
            *(f"has_{what}_privilege" for what in ("function", "sequence", "tablespace", "type", "language")),
            *(f"pg_{what}_is_visible" for what in ("table", "type", "function", "collation", "operator")),
            *(f"pg_{what}_is_visible" for what in ("opclass", "opfamily", "conversion", "statistics_obj")),
            *(f"pg_ts_{what}_is_visible" for what in ("config", "dict", "parser", "template")),
            "pg_has_role",
        ),
        "true",
    ),
    **dict.fromkeys(("pg_is_in_recovery", "pg_is_other_temp_schema", "pg_relation_is_publishable"), "false"),
    **dict.fromkeys(
        (
            *(f"pg_get_{what}def" for what in ("view", "index", "constraint", "trigger", "rule", "function")),
            *(f"pg_get_function_{what}" for what in ("result", "arguments", "identity_arguments", "sqlbody")),
            *("pg_get_expr", "pg_get_partkeydef", "pg_get_partition_constraintdef", "pg_get_serial_sequence"),
            *("pg_get_statisticsobjdef", "pg_get_statisticsobjdef_columns", "pg_tablespace_location"),
            *("obj_description", "col_description", "shobj_description", "oidvectortypes"),
            *("inet_server_addr", "inet_client_addr", "pg_advisory_unlock_all"),
        ),
        "NULL::VARCHAR",
    ),
    **dict.fromkeys(("inet_server_port", "inet_client_port", "pg_tablespace_size"), "NULL::INTEGER"),
    **dict.fromkeys(("pg_my_temp_schema", "pg_indexes_size", "pg_stat_get_numscans"), "0"),
    **dict.fromkeys(("pg_encoding_to_char", "getdatabaseencoding", "pg_client_encoding"), "'UTF8'"),
}
OID_TYPES = "regclass", "regtype", "regnamespace", "regrole", "regproc", "regprocedure"
_OTHER_FUNCTIONS = (
    "format_type",
    "current_setting",
    "parse_ident",
    "quote_ident",
    "version",
    "current_database",
)


def _read(name: str, comment: str) -> str:
    return re.sub(rf"(?m)^{comment}.*\n", "", (files(__package__) / name).read_text())


@cache
def table_columns() -> dict[str, list[str]]:
    """Each as `name` or `name:type`."""
    entries = (each.split() for each in re.split(r"\n(?=\S)", _read("columns.txt", "#")))
    return {name: columns for name, *columns in entries}


@cache
def definitions(file: str) -> dict[str, str]:
    """The entries of rows.sql or functions.sql, each by its name and without it."""
    return dict(re.findall(r"(?ms)^([\w.]+)(.*?);$", _read(file, "--")))


def is_empty(name: str | None) -> bool:
    return name in table_columns() and name not in definitions("rows.sql")


def is_relation(name: str) -> bool:
    return name.startswith("pg_") and (name in table_columns() or name in definitions("functions.sql"))


def is_function(name: str) -> bool:
    return any(name in each for each in (CONSTANTS, _OTHER_FUNCTIONS, definitions("functions.sql")))
