"""`unnest` of a struct, which gives a column for each field."""

from ringmr_node.frontends.sql.compiler.catalog import columns_in, parts_of_type, type_id
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.terms import Term, call, column, labelled, number, unnested
from ringmr_node.frontends.sql.session import no_rows

_LISTS, _STRUCTS = ("list", "array"), ("struct", "tuple")


def unnested_fields(context: Context, item: Term) -> list[tuple[str, Term]]:
    """With their names. There are none unless the item unnests a struct, or lists down to one."""
    if item.kind != "unnest":
        return []
    value, *options = item.parts[0].parts
    kind, depth = context.type_of(value), 0
    # DuckDB says what the options come to. Levels are then taken apart until they give the same.
    wanted = columns_in(f"SELECT {call('unnest', column('v'), *options).sql} FROM ({no_rows({'v': kind})})")
    types = [each.type for each in wanted]
    while type_id(kind) in _LISTS and (not depth or [kind] != types):
        kind, depth = parts_of_type(kind)[0][1], depth + 1
    if [kind] == types or type_id(kind) not in _STRUCTS:
        return []
    if depth:
        value = unnested(call("unnest", value, labelled("max_depth", number(depth))))
    fields = [(value, kind)]
    while [kind for _, kind in fields] != types and any(type_id(kind) in _STRUCTS for _, kind in fields):
        fields = [part for each in fields for part in _fields_of(*each)]
    return [(each.name, term) for each, (term, _) in zip(wanted, fields, strict=True)]


def _fields_of(value: Term, kind: str) -> list[tuple[Term, str]]:
    if type_id(kind) not in _STRUCTS:
        return [(value, kind)]
    parts = enumerate(parts_of_type(kind), 1)
    return [(call("struct_extract_at", value, number(at)), part) for at, (_, part) in parts]
