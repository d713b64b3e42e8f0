"""A query of PostgreSQL's catalog in DuckDB's dialect. The two share most of their grammar."""

from dataclasses import dataclass

from ringmr_node.frontends.sql.postgres.definitions.names import CONSTANTS, OID_TYPES, is_empty
from ringmr_node.frontends.sql.postgres.statements.lexer import END, Token, quoted, syntax_error, tokens_of

STANDARD_SCHEMA = "ring_standard"  # For information_schema, since DuckDB has one of its own.

_TYPES = {"oid": "UINTEGER", "xid": "UINTEGER", "name": "VARCHAR", "int2vector": "SMALLINT[]"}
_TYPES |= {"oidvector": "UINTEGER[]", "numeric": "DECIMAL(38, 10)", "float": "DOUBLE"}
_TEXTS = "text", "varchar", "name", "character"
_TYPE_WORDS = "varying", "precision", "with", "without", "time", "zone"
_FUNCTIONS = {"json_build_object": "json_object", "jsonb_build_object": "json_object", "cardinality": "len"}
_FUNCTIONS |= {"json_build_array": "json_array", "current_setting": "ring_setting"}
_OF_ONE_VALUE = "string_to_array", "current_schemas", "parse_ident"  # PostgreSQL takes these in FROM too.
_ENDS_ITEMS = "from", "where", "group", "having", "order", "limit", "offset", "union", "except", "intersect"
_BEFORE_OPERAND = (
    *(
        "select",
        "distinct",
        "where",
        "and",
        "or",
        "not",
        "when",
        "then",
        "else",
        "case",
        "on",
        "in",
        "by",
        "as",
    ),
    *(
        "having",
        "like",
        "ilike",
        "between",
        "is",
        "from",
        "join",
        "lateral",
        "union",
        "all",
        "limit",
        "offset",
    ),
)


@dataclass
class _Group:
    """What a pair of brackets holds."""

    opening: str
    items: list["_Item"]


@dataclass
class _Operand:
    """A name, a call, a constant or a group, with its subscripts, fields and casts."""

    sql: str
    name: str | None = None  # That PostgreSQL gives a column of it.
    oid_type: str = ""  # If it is a regclass or the like. Its `sql` then gives the number.

    def shown(self) -> str:
        return f"ring_name('{self.oid_type}', {self.sql})" if self.oid_type else self.sql


_Item = Token | _Group
_Part = Token | _Operand


def for_duckdb(query: str) -> str:
    stack = [_Group("", [])]
    for token in tokens_of(query):
        if token.text in ("(", "["):
            stack[-1].items.append(group := _Group(token.text, []))
            stack.append(group)
        elif token.text in (")", "]"):
            if stack.pop().opening + token.text not in ("()", "[]"):
                raise syntax_error(f'syntax error at or near "{token.text}"')
        else:
            stack[-1].items.append(token)
    return _text(_parts(stack[0].items))


def _word(item: _Item | _Part) -> str:
    return item.word if isinstance(item, Token) else ""


def _text(parts: list[_Part]) -> str:
    return "".join(each.space + each.text if isinstance(each, Token) else f" {each.sql} " for each in parts)


def _parts(items: list[_Item]) -> list[_Part]:
    """Keywords and operators stay tokens, and all else becomes operands."""
    parts: list[_Part] = []
    left, clause = items[::-1], ""
    while left:
        word = _word(left[-1])
        if word == "similar":  # DuckDB has it, with another meaning.
            raise syntax_error("a query of the catalog cannot use SIMILAR TO; use LIKE or ~")
        if word == "collate":
            del left[-2:]
        elif word == "operator" and len(left) > 1 and isinstance(group := left[-2], _Group):
            parts += [
                Token(
                    "symbol",
                    "".join(
                        map(_word, group.items[2 * (len(group.items) > 2 and _word(group.items[1]) == ".") :])
                    ),
                )
            ]
            del left[-2:]
        elif isinstance(token := left[-1], Token) and (
            token.kind == "symbol" or word in (*_BEFORE_OPERAND, *_ENDS_ITEMS)
        ):
            is_comparison = word == "from" and parts and _word(parts[-1]) == "distinct"
            clause = word if word in ("select", *_ENDS_ITEMS) and not is_comparison else clause
            parts.append(token)
            left.pop()
        else:
            before = _word(parts[-1]) if parts else ""
            parts.append(_operand(left, clause == "from" and before in ("from", "join", "lateral", ",")))
            if (
                before in ("=", ">")
                and _text(parts[-1:]).strip() == "0"
                and _is_function_column(parts[-4:-2])
            ):
                parts[-1] = _Operand("'-'")  # The text for no function.
            if before in ("like", "ilike") and not (left and _word(left[-1]) in ("escape", "|")):
                parts += tokens_of(r" ESCAPE '\' ")  # It is PostgreSQL's default, and DuckDB has none.
    return _with_names(_plainly_empty(parts))


def _plainly_empty(parts: list[_Part]) -> list[_Part]:
    """DuckDB does not see that two kinds of subquery give no rows, and would ask for every table's columns.

    One unnests the keys of constraints, of which there are none. The other looks for a table by its row type.
    """
    words = list(map(_word, parts))
    names = [each.name if isinstance(each, _Operand) else None for each in parts]
    for at in range(len(parts) - 1):
        if (names[at], words[at + 1]) == ("reltype", "="):
            parts[at] = _Operand("NULL")
    if "from" not in words[:-1] or {"union", "limit", "right", "full"} & {*words, *names}:
        return parts
    start = words.index("from")
    is_vain = "unnest" in names[:start] and is_empty(names[start + 1])
    return [*parts, *tokens_of(" LIMIT 0")] if is_vain else parts


def _is_function_column(parts: list[_Part]) -> bool:
    operands = [each for each in parts if isinstance(each, _Operand)]
    return bool(operands) and operands[-1].name in ("typinput", "typoutput", "typreceive", "typsend")


def _operand(left: list[_Item], is_table: bool) -> _Operand:
    """Takes it from the end of `left`."""
    operand = _first(left, is_table)
    while left:
        if isinstance(group := left[-1], _Group) and group.opening == "[":
            operand = _Operand(f"{operand.sql}[{_text(_parts(group.items))}]", operand.name)
            left.pop()
        elif _word(left[-1]) == "." and len(left) > 1 and isinstance(field := left[-2], Token):
            operand = _Operand(f"{operand.sql}.{field.text}", field.name)
            del left[-2:]
        elif _word(left[-1]) == "::" and len(left) > 1:
            left.pop()
            operand = _cast(operand, _type(left))
        else:
            break
    return operand


def _first(left: list[_Item], is_table: bool) -> _Operand:
    first = left.pop()
    if isinstance(first, _Group):
        inner = _parts(first.items)
        if first.opening == "[":
            return _Operand(f"[{_text(inner)}]")
        only = inner[0] if len(inner) == 1 and isinstance(inner[0], _Operand) else _Operand("")
        return _Operand(f"({_text(inner)})", only.name, only.oid_type)
    if first.name == "information_schema" and len(left) > 1 and _word(left[-1]) == ".":
        if not _word(left[-2]).startswith("_pg_"):
            return _Operand(STANDARD_SCHEMA)
        left.pop()
        return _first(left, is_table)
    if first.name and left and isinstance(group := left[-1], _Group) and group.opening == "(":
        left.pop()
        return _call(first, group.items, left, is_table)
    return _Operand(first.text, None if first.word in ("null", "true", "false", "end") else first.name)


def _call(function: Token, arguments: list[_Item], left: list[_Item], is_table: bool) -> _Operand:
    name, words = function.value, list(map(_word, arguments))
    if name in CONSTANTS:
        return _Operand(f"({CONSTANTS[name]})", name)
    if name == "cast" and "as" in words[:-1]:
        at = words.index("as")
        return _cast(_first([_Group("(", arguments[:at])], False), _type(arguments[:at:-1]))
    if name == "substring" and words[-2:-1] == ["from"] and words[-1].startswith("'"):
        source, pattern = _text(_parts(arguments[:-2])), _text(_parts(arguments[-1:]))
        return _Operand(f"nullif(regexp_extract({source}, {pattern}, {int('(' in pattern)}), '')", name)
    if name == "format" and "," in words:
        pattern, values = (
            _text(_parts(arguments[: words.index(",")])),
            _text(_parts(arguments[words.index(",") + 1 :])),
        )
        return _Operand(f"ring_format({pattern}, json_array({values}) ->> '$[*]')", name)
    more = ", false" if name == "current_setting" and "," not in words else ""
    sql = f"{_FUNCTIONS.get(name, function.text)}({_text(_parts(arguments))}{more})"
    if is_table and name in _OF_ONE_VALUE:
        alias = next(
            (each.text for each in left[:-3:-1] if isinstance(each, Token) and each.word != "as"), name
        )
        return _Operand(f"(SELECT {sql} AS {alias if alias.isidentifier() else name})")
    return _Operand(f"unnest({sql})" if name == "generate_series" and not is_table else sql, name)


def _type(left: list[_Item]) -> list[_Item]:
    taken = [left.pop()]
    if _word(taken[0]) == "information_schema" and len(left) > 1:
        del left[-2:]
        return [Token("word", "varchar")]
    while left and (isinstance(left[-1], _Group) or _word(left[-1]) in _TYPE_WORDS):
        taken.append(left.pop())
    return taken


def _cast(operand: _Operand, kind: list[_Item]) -> _Operand:
    first = kind[0].value if isinstance(kind[0], Token) else ""
    name, rest = operand.name or first, _text(_parts(kind[1:]))
    if first in ("regproc", "regprocedure"):  # The catalog's tables name functions by text.
        return _Operand(f"replace({operand.sql}::VARCHAR, 'pg_catalog.', '')", name)
    if first in OID_TYPES and not rest:
        return _Operand(f"ring_oid('{first}', {operand.sql}::VARCHAR, true)", name, first)
    target = "UINTEGER" if first in OID_TYPES else first if "(" in rest else _TYPES.get(first, first)
    return _Operand(f"CAST({operand.shown() if first in _TEXTS else operand.sql} AS {target}{rest})", name)


def _with_names(parts: list[_Part]) -> list[_Part]:
    """Each item of a SELECT gets the name that PostgreSQL gives it, and a regclass is shown by its name."""
    is_selecting, padded = False, [END, *parts, END]
    for at, part in enumerate(parts):
        before, after = _word(padded[at]), padded[at + 2]
        if _word(part) in ("select", *_ENDS_ITEMS):
            is_selecting = _word(part) == "select"
        elif is_selecting and isinstance(part, _Operand) and before in ("select", "distinct", ","):
            is_last = after is END or _word(after) in (",", *_ENDS_ITEMS)
            if is_last and not part.sql.endswith("*"):
                parts[at] = _Operand(f"{part.shown()} AS {quoted(part.name or '?column?').text}")
            elif _word(after) == "as" or isinstance(after, _Operand):
                parts[at] = _Operand(part.shown())
    return parts
