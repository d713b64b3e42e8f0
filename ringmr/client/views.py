"""A bucket's design documents and views."""

import dis
import inspect
import json
import textwrap
import warnings
from collections.abc import Callable, Mapping
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ringmr.client.connection import Connection, path_of
from ringmr.data.encoding.text import to_json
from ringmr.errors import BadInput

ViewFunction = str | Callable[..., Any]


class Row(NamedTuple):
    key: Any
    value: Any
    id: str | None = None  # None in a reduced row.
    doc: Any = None


class ViewResult(list[Row]):
    """With `total_rows` and `offset` unless reduced, and the number of documents that the map `skipped`."""

    def __init__(self, reply: dict[str, Any]) -> None:
        super().__init__(Row(**row) for row in reply["rows"])
        self.total_rows: int | None = reply.get("total_rows")
        self.offset: int | None = reply.get("offset")
        self.skipped: int = reply["skips"]["count"]
        for id, reason in reply["skips"]["first"][:1]:
            warnings.warn(
                f"the view skipped {self.skipped} documents, such as {id!r}: {reason}", stacklevel=1
            )


def _globals_of(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals_of(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _source_of(function: ViewFunction) -> str:
    """A view outlives this process and its version of Python, so it is kept as source."""
    if isinstance(function, str):
        return function
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        raise BadInput("a view's function is a `def`, or source text")
    used = {
        name: function.__globals__[name]
        for name in _globals_of(function.__code__) & function.__globals__.keys()
    }
    imports = []
    for name, value in sorted((used | dict(inspect.getclosurevars(function).nonlocals)).items()):
        if isinstance(value, ModuleType):
            imports.append(f"import {value.__name__} as {name}\n")
        elif value is not function:
            raise BadInput(
                f"{function.__name__} uses `{name}` from outside it; define or import that inside it"
            )
    try:
        return "".join(imports) + textwrap.dedent(inspect.getsource(function))
    except OSError:
        raise BadInput(f"the source of {function.__name__} is not available; give it as text") from None


def _language(views: Mapping[str, Mapping[str, ViewFunction | None]]) -> str:
    return (
        "python" if any(callable(each) for view in views.values() for each in view.values()) else "javascript"
    )


def _sources(view: Mapping[str, ViewFunction | None]) -> dict[str, str]:
    return {role: _source_of(function) for role, function in view.items() if function is not None}


class Views:
    def __init__(self, connection: Connection, bucket: str) -> None:
        self._connection = connection
        self._path = path_of("buckets", bucket)

    async def _send(self, method: str, *parts: str, body: object = None) -> Any:
        content = None if body is None else to_json(body)
        return json.loads(await self._connection.request(method, self._path + path_of(*parts), body=content))

    async def define(
        self, design: str, views: Mapping[str, Mapping[str, ViewFunction | None]], language: str | None = None
    ) -> None:
        """Store a design document of views, each `{"map": ..., "reduce": ...}`. Text alone is JavaScript."""
        sources = {name: _sources(view) for name, view in views.items()}
        await self._send(
            "PUT", "_design", design, body={"language": language or _language(views), "views": sources}
        )

    async def get(self, design: str) -> dict[str, Any]:
        """The stored design document."""
        return dict(await self._send("GET", "_design", design))

    async def delete(self, design: str) -> None:
        """Remove a design document and its indexes."""
        await self._send("DELETE", "_design", design)

    async def info(self, design: str) -> dict[str, Any]:
        """For each view: `total_rows`, `skipped` and the first `errors`."""
        return dict((await self._send("GET", "_design", design, "_info"))["views"])

    async def query(self, /, design: str, view: str, **parameters: Any) -> ViewResult:
        """Query a view. It takes CouchDB's parameters, with keys as Python values."""
        return ViewResult(await self._send("POST", "_design", design, "_view", view, body=parameters))

    async def temporary(
        self,
        /,
        map: ViewFunction,
        reduce: ViewFunction | None = None,
        language: str | None = None,
        **parameters: Any,
    ) -> ViewResult:
        """Query a view that is not stored."""
        view = {"map": map, "reduce": reduce}
        body = {"language": language or _language({"": view}), **_sources(view), **parameters}
        return ViewResult(await self._send("POST", "_temp_view", body=body))
