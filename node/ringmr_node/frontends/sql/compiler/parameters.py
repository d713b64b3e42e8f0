"""Bound parameters, as literals in the query's text. Whatever a value holds, it stays one value."""

import re
from typing import Any

from ringmr.errors import BadInput
from ringmr_node.frontends.sql.compiler.dialect import Token

_TYPE = re.compile(r"\w+( \w+){0,3}(\(\d+(, ?\d+)?\))?(\[\])*", re.ASCII)


def literal(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool() | int():
            return str(value)
        case float():
            return f"CAST('{value!r}' AS DOUBLE)"
        case str():
            return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in value.split("\0"))
        case bytes():
            return f"unhex('{value.hex()}')"
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case {"type": str(kind), "value": inner} if len(value) == 2 and _TYPE.fullmatch(kind):
            return f"CAST({literal(inner)} AS {kind})"
    raise BadInput(
        f'{value!r:.80} cannot be a parameter: give a scalar, a list, or {{"type": "DATE", "value": ...}}'
    )


def filled(text: bytes, tokens: list[Token], params: list[Any] | dict[str, Any]) -> bytes:
    """Replaces ?, ?1, $1 and $name."""
    values = params if isinstance(params, dict) else {str(at): each for at, each in enumerate(params, 1)}
    parts, at, count, used = [], 0, 0, set()
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if following and (token.text == "$" or (token.text == "?" and following.text.isdecimal())):
            name, end = following.text, following.end
        elif token.text == "?":
            name, end = str(count := count + 1), token.end
        else:
            continue
        if name not in values:
            raise BadInput(f"no value is given for the parameter ${name}")
        used.add(name)
        parts += [text[at : token.start], f"({literal(values[name])})".encode()]
        at = end
    if unused := values.keys() - used:
        raise BadInput(f"the query has no parameter ${min(unused):.80}")
    return b"".join([*parts, text[at:]])
