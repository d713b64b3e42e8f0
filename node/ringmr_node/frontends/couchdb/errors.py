"""Errors as CouchDB's clients expect them: a name, and a reason."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from msgspec import Struct

from ringmr.errors import BadInput, Conflict, RingError

E = TypeVar("E", bound=RingError)

_NAMES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    409: "conflict",
    412: "file_exists",
    413: "too_large",
    414: "too_large",
    500: "view_error",
}


class CouchError(Struct, frozen=True):
    error: str
    reason: str = ""

    @classmethod
    def of(cls, error: RingError) -> "CouchError":
        usual = _NAMES.get(error.status, "service_unavailable")
        return cls(next(iter(getattr(error, "__notes__", ())), usual), str(error))


def named(name: str, error: E) -> E:
    error.add_note(name)
    return error


@contextmanager
def called(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        error.add_note(name)
        raise


def conflict() -> Conflict:
    return Conflict("Document update conflict.")  # Programs compare this text.
