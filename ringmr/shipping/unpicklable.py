"""Finding the name by which a job's code reaches an object that cannot be pickled."""

import functools
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType

_SEARCH_MAX = 200_000  # Objects looked through before the name is given up on.

Definition = FunctionType | ModuleType | type


def place_of(
    culprit: object, definitions: list[Definition], program: object
) -> tuple[Definition | None, str]:
    """The function, class or module nearest to the object, and how it reaches it."""
    queue = deque(
        (definition, name, part)
        for definition in [*definitions, None]
        for name, part in _parts(definition or program)
    )
    seen: set[int] = set()
    while queue and len(seen) < _SEARCH_MAX:
        definition, path, value = queue.popleft()
        if value is culprit:
            return definition, path.removeprefix(".")
        if id(value) not in seen and not isinstance(value, Definition):
            seen.add(id(value))
            queue.extend((definition, path + name, part) for name, part in _parts(value))
    return None, ""


def _parts(value: object) -> Iterator[tuple[str, object]]:
    match value:
        case FunctionType(__code__=code):
            yield from ((name, value.__globals__.get(name)) for name in _names_in(code))
            yield from zip(
                code.co_varnames[: code.co_argcount][::-1], (value.__defaults__ or ())[::-1], strict=False
            )
            yield from (value.__kwdefaults__ or {}).items()
            for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
                with suppress(ValueError):  # Not yet assigned.
                    yield name, cell.cell_contents
        case MethodType():
            yield ".__self__", value.__self__
        case functools.partial():
            yield from ((".args", value.args), (".keywords", value.keywords))
        case dict():
            yield from ((f"[{key!r:.40}]", part) for key, part in value.items())
        case list() | tuple():
            yield from ((f"[{index}]", part) for index, part in enumerate(value))
        case _:
            names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
            yield from ((f".{name}", getattr(value, name, None)) for name in names if name[:2] != "__")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
