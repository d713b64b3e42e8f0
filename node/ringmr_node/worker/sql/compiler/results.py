"""How a result holds the types that Arrow lacks."""

import re

from ringmr.errors import BadInput

_STAND_INS = dict.fromkeys(("HUGEINT", "UHUGEINT"), "DECIMAL(38, 0)")
_STAND_INS |= dict.fromkeys(("BIT", "BIGNUM", "TIME WITH TIME ZONE", "UUID", "JSON"), "VARCHAR")
# In a type as DuckDB prints it, a field's name is quoted or has a space after it.
_PARTS = re.compile(r""""[^"]*"|\bENUM\((?:'[^']*'|, )*\)|\bUNION\(|\bTIME WITH TIME ZONE|\b\w+\b(?! )""")


def kept_type(name: str, kind: str) -> str:
    """The type that a later query finds in the result."""
    if "UNION(" in _PARTS.findall(kind):
        raise BadInput(f"a result cannot hold the UNION in the column {name}; cast it to VARCHAR")
    return _PARTS.sub(lambda part: "JSON" if part[0] == "VARIANT" else part[0], kind)


def stand_in(kind: str) -> str:
    return _PARTS.sub(
        lambda part: "VARCHAR" if part[0].startswith("ENUM(") else _STAND_INS.get(part[0], part[0]), kind
    )
