"""The OpenAPI document, built on first request from the routes' own descriptions."""

import inspect
import re
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from aiohttp import web

from ringmr.errors import (
    BadInput,
    Forbidden,
    NotFound,
    RingError,
    Stalled,
    TooLarge,
    Unauthorized,
    Unavailable,
    Unsupported,
)
from ringmr.model.http import MISDIRECTED, MSGPACK, RING_HEADER
from ringmr_node.server.routes import all_routes
from ringmr_node.web.description import HEADERS, JSON, LINES, Content, described, description_of

routes = web.RouteTableDef()

_ABOUT = """Every node serves every route, and HEAD wherever there is GET.
A body may be sent with `Content-Encoding: gzip` or `deflate`.
With `Accept: application/msgpack`, replies that offer it come as msgpack; errors are always JSON."""
_PLACEHOLDER = re.compile(r"\{(\w+)(?::((?:[^{}]|\{[\d,]+\})+))?\}")
_ALWAYS = {
    414: "The URL or a key exceeds its limit.",
    MISDIRECTED: f"The `{RING_HEADER}` header names another ring.",
    431: "The headers exceed their limit.",
}

Json = dict[str, Any]


class _Schemas:
    """Hands out empty schemas, and fills them all at once, so that they share their components."""

    def __init__(self) -> None:
        self._wanted: list[tuple[Any, Json]] = []

    def of(self, kind: Any) -> Json:
        if kind is bytes:
            return {"format": "binary"}  # With no type, since the bytes may be JSON.
        self._wanted.append((kind, schema := Json()))
        return schema

    def fill(self) -> Json:
        kinds, empty = zip(*self._wanted, strict=True)
        found, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
        for schema, contents in zip(empty, found, strict=True):
            schema.update(contents)
        return components


def _content(content: Content, schemas: _Schemas) -> Json:
    by_media = content if isinstance(content, dict) else dict.fromkeys((JSON, MSGPACK), content)
    return {
        media: {"schema": schemas.of(str), "x-line-schema": schemas.of(kind)}
        if media == LINES
        else {"schema": schemas.of(kind)}
        for media, kind in by_media.items()
    }


def _parameters(path: str, given: described, schemas: _Schemas) -> list[Json]:
    in_path = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": "string", "pattern": f"^{pattern or '[^{}/]+'}$"},
        }
        for name, pattern in _PLACEHOLDER.findall(path)
    ]
    in_query = [
        {"name": name, "in": "query", "schema": schemas.of(kind)} for name, kind in given.query.items()
    ]
    meanings = given.headers if isinstance(given.headers, dict) else HEADERS
    in_headers = [
        {"name": name, "in": "header", "description": meanings[name], "schema": schemas.of(str)}
        for name in given.headers
    ]
    return in_path + in_query + in_headers


def _responses(path: str, given: described, schemas: _Schemas) -> Json:
    kinds: list[type[RingError]] = [BadInput, Unavailable, *given.errors]
    kinds += [NotFound] if "{" in path else []
    kinds += [] if given.public else [Unauthorized, Forbidden]
    kinds += [] if given.body is None else [Stalled, TooLarge, Unsupported]
    errors = {kind.status: inspect.getdoc(kind) for kind in kinds} | _ALWAYS
    responses = {
        status: {"description": text, "content": _content({JSON: given.error_shape}, schemas)}
        for status, text in errors.items()
    }
    for status, content in given.replies.items():
        responses[status] = {"description": HTTPStatus(status).phrase}
        if content is not None:
            responses[status]["content"] = _content(content, schemas)
    return {str(status): responses[status] for status in sorted(responses)}


def _operation(route: web.RouteDef, given: described, schemas: _Schemas) -> Json:
    summary, _, details = (inspect.getdoc(route.handler) or "").partition("\n\n")
    operation = {
        "tags": [re.sub(r"\.\w*routes$", "", route.handler.__module__).rpartition(".")[2]],
        "operationId": route.method.lower() + re.sub(r"\W+", "_", _PLACEHOLDER.sub(r"by_\1", route.path)),
        "summary": summary,
        "parameters": _parameters(route.path, given, schemas),
        "responses": _responses(route.path, given, schemas),
    }
    if details:
        operation["description"] = details
    if given.body is not None and route.method != "GET":
        operation["requestBody"] = {"required": given.needs_body, "content": _content(given.body, schemas)}
    return operation | {"security": []} if given.public else operation


@cache
def document() -> bytes:
    schemas, paths = _Schemas(), dict[str, Json]()
    for route in all_routes():
        if given := description_of(route.handler):
            operations = paths.setdefault(_PLACEHOLDER.sub(r"{\1}", route.path), {})
            operations[route.method.lower()] = _operation(route, given, schemas)
    ways_in = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    text = msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "ringmr", "version": version("ringmr"), "description": _ABOUT},
            "security": [{scheme: []} for scheme in ways_in],
            "paths": dict(sorted(paths.items())),
            "components": {"schemas": schemas.fill(), "securitySchemes": ways_in},
        }
    )
    # JSON Schema's patterns are JavaScript's, which spells Python's anchors otherwise.
    return re.sub(rb'"pattern":"\\\\A([^"]*)\\\\Z"', rb'"pattern":"^\1$"', text)


@routes.get("/openapi.json")
@described({200: {JSON: Json}})
async def get_document(request: web.Request) -> web.Response:
    """This description."""
    return web.Response(body=document(), content_type=JSON)
