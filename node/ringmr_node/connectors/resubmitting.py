"""A request's inputs and output as they are kept for `resume`, with no secret, and given theirs again."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.filesystems.access import access_for
from ringmr.errors import BadInput
from ringmr.model.files import Access
from ringmr.model.folders import Write
from ringmr.model.reuse import Resubmission
from ringmr.model.submission import Input, InputObject
from ringmr.urls import is_url

R = TypeVar("R", bound=Struct)

_PUBLIC = {
    "endpoint": "endpoint_url",
    "region": "region",
    "anon": "anon",
    "addressing_style": "addressing_style",
    "requester_pays": "requester_pays",
}
_UNNAMED = "secret"  # In place of the format of an input whose URLs held secrets.


class Granted(NamedTuple):
    """What the caller of `resume` brings for the job's URLs."""

    accesses: list[Access] | None  # One for each of `places_of`. Python's client resolves these.
    storage_options: dict[str, Any]


def _public(access: Access) -> Access:
    return Access(
        **{name: getattr(access, name) for name in _PUBLIC if "@" not in str(getattr(access, name))}
    )


def _options_of(access: Access | None) -> dict[str, Any]:
    return {option: getattr(access, name) for name, option in _PUBLIC.items() if getattr(access, name, None)}


def kept_input(given: Input, with_files: bool = False) -> Input:
    """Files are listed again when the job is resumed. Of an upload, few jobs need more than the blocks."""
    if isinstance(given, str):
        return kept_input(InputObject(paths=[given])) if is_url(given) else given
    if not given.paths:
        return replace(given, files=given.files[:1]) if given.files[1:] and not with_files else given
    paths, access = access_for(given.whole_paths or given.paths, given.storage_options, resolve=False)
    if access.urls or (given.access and given.access.urls):
        return InputObject(_UNNAMED, paths=paths)
    return InputObject(
        given.format, paths=paths, options=given.options, access=_public(given.access or access)
    )


def kept_write(write: Write | None) -> Write | None:
    return write and replace(write, proof="", access=write.access and _public(write.access))


def resubmission_of(frontend: str, request: bytes, inputs: Iterable[Input]) -> Resubmission:
    uploads = [given for given in inputs if isinstance(given, InputObject) and given.segments]
    segments = sorted({segment for each in uploads for segment in each.segments})
    return Resubmission(
        frontend, request, segments, sum(block.size for each in uploads for block in each.blocks)
    )


def _has_urls(given: Input) -> bool:
    return isinstance(given, InputObject) and any(map(is_url, given.paths))


def places_of(inputs: Iterable[Input], write: Write | None) -> list[tuple[list[str], dict[str, Any]]]:
    """As in Resumable."""
    files = [each for each in inputs if isinstance(each, InputObject) and _has_urls(each)]
    places = [(each.paths, _options_of(each.access)) for each in files]
    return places + ([([write.path], _options_of(write.access))] if write and is_url(write.path) else [])


def with_secrets(
    inputs: list[Input], write: Write | None, given: Granted
) -> tuple[list[Input], Write | None]:
    places, accesses = places_of(inputs, write), given.accesses
    if accesses is None:
        accesses = [
            access_for(urls, known | given.storage_options, resolve=False)[1] for urls, known in places
        ]
    if len(accesses) != len(places):
        raise BadInput(f"`accesses` needs {len(places)} entries, one for each of the job's `places`")
    left = iter(accesses)
    inputs = [
        replace(each, access=next(left) if _has_urls(each) else None)
        if isinstance(each, InputObject)
        else each
        for each in inputs
    ]
    return inputs, replace(write, access=next(left)) if write and is_url(write.path) else write


def check_named(inputs: Iterable[Input]) -> None:
    for given in inputs:
        if isinstance(given, InputObject) and given.format == _UNNAMED:
            raise BadInput(
                f"the URL of {given.label} had a query or a password, which the ring did not keep; "
                "give the job's input again"
            )


def amended(request: R, fields: Mapping[str, Any]) -> R:
    """With the fields of a request's body in place of its own."""
    own = {name: getattr(request, name) for name in request.__struct_fields__}
    try:
        return msgspec.convert(own | dict(fields), type(request), strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"the request's body is not valid: {error}") from None
