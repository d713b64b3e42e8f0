"""What a route takes and gives, said beside its handler. `/openapi.json` and the gate both go by it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Annotated, Any

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Meta, Struct

from ringmr.errors import BadInput, Busy, Conflict, DataLost, DiskFull, NotFound, RingError
from ringmr.model.http import PREFER, WITH_RESULT

JSON = "application/json"
LINES = "application/x-ndjson"  # Its type is that of one line.
ANY_MEDIA = "*/*"
IDEMPOTENCY_KEY = "Idempotency-Key"
HEADERS = {
    IDEMPOTENCY_KEY: "Any text that is new for each request. It makes a resend safe, to any node.",
    PREFER: f"With `{WITH_RESULT}`, the reply waits a moment for the job, and has a small result in it.",
    "If-Match": "Go on only if the ETag or the revision is this.",
    "If-None-Match": "Go on only if the ETag is not this. With `*`, only if the key does not exist.",
    "Link": "The value's links to other keys.",
}

# A type stands for what `parse` and `reply` speak: JSON, or msgpack. A dict gives a type for each media type.
Content = Any


def about(kind: Any, text: str, **constraints: Any) -> Any:
    """The type with a description, and any of msgspec's constraints."""
    return Annotated[kind, Meta(description=text, **constraints)]


CANCEL_IF_GONE = {
    "cancel_if_gone": about(bool, "Cancel the job if this connection closes and no other takes its place.")
}
WAIT = {"wait": about(float, "Seconds to wait for the job's end.", ge=0, le=1e9)}
SUBMITTING = (NotFound, Conflict, DataLost, Busy, DiskFull)  # The errors of a route that starts a job.


class UnknownParameter(BadInput):
    pass


class Error(Struct, frozen=True):
    error: str


class Id(Struct, frozen=True):
    id: str


@dataclass(frozen=True, slots=True)
class described:
    """A decorator, below the route's. The handler's docstring is the summary.

    A query parameter that is not listed is refused, so that a misspelt one never goes unnoticed.
    """

    replies: Mapping[int, Content]  # By status. None has no body.
    body: Content = None
    needs_body: bool = True
    query: Mapping[str, Any] = field(default_factory=dict)
    checks_query: bool = True  # If not, the handler decides about parameters that are not listed.
    headers: Sequence[str] | dict[str, str] = ()  # Some of HEADERS, or any with their descriptions.
    errors: Sequence[type[RingError]] = ()  # Besides those that any request or any body can meet.
    error_shape: type = Error
    public: bool = False  # Whether it is served without the token.
    takes_cookie: bool = False  # Whether a cookie may stand in for the token, if no browser sends it.

    def __call__(self, handler: Handler) -> Callable[[web.Request], Any]:
        @wraps(handler)
        async def handle(request: web.Request) -> web.StreamResponse:
            if request.rel_url.raw_query_string and self.checks_query and not self.public:
                self._check(request)
            return await handler(request)

        vars(handle)["description"] = self
        return handle

    def _check(self, request: web.Request) -> None:
        if unknown := request.query.keys() - self.query.keys():
            known = f"choose from {', '.join(self.query)}" if self.query else "this route takes none"
            raise UnknownParameter(f"there is no parameter {min(unknown)!r:.40}; {known}")


def description_of(handler: object) -> described | None:
    return getattr(handler, "description", None)
