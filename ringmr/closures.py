"""Looking into a function object."""

from collections.abc import Iterator
from types import CellType, CodeType
from typing import Any


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions, classes and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def cell_contents(cell: CellType) -> tuple[Any, ...]:
    """Empty if the variable has no value yet."""
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()
