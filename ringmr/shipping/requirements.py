"""The packages that a job requires."""

import ast
import sys
from collections.abc import Iterable

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput


def declared_in(source: str) -> list[str]:
    """A job file's `requires`, read without running the file, whose imports need those very packages."""
    try:
        statements = ast.parse(source).body if "requires" in source else []
    except (SyntaxError, ValueError):
        return []  # Reported with its place when the file is loaded.
    found: list[str] = []
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name("requires")], ast.expr() as value) | ast.AnnAssign(
                ast.Name("requires"), _, ast.expr() as value
            ):
                found = _strings(value)
            case ast.AugAssign(ast.Name("requires"), ast.Add(), value):
                found += _strings(value)
    return found


def _strings(value: ast.expr) -> list[str]:
    if isinstance(value, ast.List | ast.Tuple):
        found = [e.value for e in value.elts if isinstance(e, ast.Constant) and isinstance(e.value, str)]
        if len(found) == len(value.elts):
            return found
    raise BadInput(
        f'line {value.lineno}: `requires` must be a list of plain strings, such as ["pillow==11.0"], '
        "since it is read before the job file runs"
    )


def checked(requires: list[str]) -> list[str]:
    for each in requires:
        if not each.strip() or each.lstrip().startswith("-") or not each.isprintable():
            raise BadInput(f"{each!r:.100} in `requires` does not name a package")
    return sorted(set(requires))


def environment_name(requires: Iterable[str]) -> str:
    described = repr([sys.implementation.cache_tag, *requires])
    return f"{checksum(described.encode()):016x}"
