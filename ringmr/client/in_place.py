"""Choosing whether the nodes read a job's files where they lie, or the client uploads them."""

import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from ringmr.client.connection import Connection
from ringmr.client.hints import hinting
from ringmr.client.inputs import Files
from ringmr.client.items import Items
from ringmr.client.loop_runner import off_loop
from ringmr.client.transfer import OnBytes, uploaded
from ringmr.data.filesystems.access import access_for, kind_of
from ringmr.data.filesystems.compression import compression_of
from ringmr.data.filesystems.finding import sources_of
from ringmr.data.filesystems.local_file import modified_at
from ringmr.data.formats.cutting import Cut, FileCut
from ringmr.data.formats.damaged import TolerantCut
from ringmr.data.formats.file_sets import file_set_of, plain_options
from ringmr.data.formats.options import ReadOptions, checked, format_of
from ringmr.data.formats.registry import FORMATS
from ringmr.data.formats.snapshots.resolving import list_input
from ringmr.data.formats.transfer import INLINE_BYTES_MAX
from ringmr.errors import BadInput, Unreachable
from ringmr.model.file_inputs import FileRange, FileSet
from ringmr.model.files import Listing
from ringmr.model.submission import Input, InputObject

QUIET_SECONDS = 60  # A log that was written to since will probably grow while the job runs.
_SPAN_BYTES = 100  # What a file adds to a block, about.

T = TypeVar("T")


class Caller(NamedTuple):
    """What the choice depends on, besides the files."""

    waits: bool = False  # One that returns before the job ends may then delete the files.
    sets_aside: bool = False  # Whether a damaged file is a bad record.
    only_explains: bool = False
    on_bytes: OnBytes | None = None


class _Choice:
    def __init__(self, files: Files, caller: Caller) -> None:
        """Blocks, since it lists local files."""
        options: dict[str, Any] = dict(files.options)
        self.forced: bool | None = options.pop("in_place", None)
        if not isinstance(self.forced, bool | None):
            raise BadInput(f"`in_place` is True, False or None, not {self.forced!r:.40}")
        self._paths, self._access = access_for(files.paths, options.pop("storage_options", None))
        self._options = cast(ReadOptions, options)
        self._format = checked(self._options, [])["format"]
        self._listing: Listing | None = None
        self.request = InputObject(paths=self._paths, access=self._access)
        self.upload_reason = "`in_place` is False" if self.forced is False else self._decide(caller)

    def _decide(self, caller: Caller) -> str:
        if "local" not in map(kind_of, self._paths):
            self.request = replace(self.request, options=plain_options(self._options))
            return ""
        if not (self.forced or caller.waits):
            return "the caller does not wait for the job"
        self._listing = listing = list_input(self._paths, self._access, self._options)
        if not self.forced and (reason := _against(listing, self._format)):
            return reason
        try:
            whole = [
                os.path.abspath(os.path.expanduser(each)) if kind_of(each) == "local" else each
                for each in self._paths
            ]
            listed, options = file_set_of(listing, self._options), plain_options(self._options)
            self.request = replace(self.request, listed=listed, whole_paths=whole, options=options)
        except Unreachable as error:
            if self.forced:
                raise
            return str(error)
        return ""

    def _listed(self) -> Listing:
        return self._listing or list_input(self._paths, self._access, self._options, pin_http=False)

    def cut(self, sets_aside: bool) -> Cut:
        if sets_aside:
            return TolerantCut(self._listed(), self._access, self._options)
        return FileCut(sources_of(self._listed(), self._access), self._options)

    def sizes(self) -> InputObject:
        ranges = [FileRange(info, 0, info.size, True) for info in self._listed().files]
        return InputObject(paths=self._paths, listed=FileSet(ranges=ranges), upload_reason=self.upload_reason)


def _against(listing: Listing, format: str | None) -> str:
    """Why local files had better be uploaded."""
    if listing.table:
        return ""  # Its files never change, and with none it still has columns.
    recent = time.time() - QUIET_SECONDS
    for info in listing.files:
        if kind_of(info.location or listing.root) != "local":
            continue
        if not info.has_ranges:
            return f"{info.path} is not a regular file"
        is_fresh = modified_at(info) > recent
        if is_fresh and FORMATS[format_of(info.path, format)].may_grow and not compression_of(info.path):
            return f"{info.path} was written in the last minute, and may grow"
    is_tiny = sum(info.size + _SPAN_BYTES for info in listing.files) <= INLINE_BYTES_MAX
    return "it fits in the request" if is_tiny else ""


async def with_inputs(
    connection: Connection,
    given: Sequence[Input | Files | Items],
    caller: Caller,
    send: Callable[[list[Input]], Awaitable[T]],
) -> T:
    """Call `send` with the inputs as a request names them, and again if the nodes cannot read some in place.

    Uploads are deleted at the end, unless a job reads them by then.
    """
    choices = {
        at: await off_loop(partial(_Choice, each, caller))
        for at, each in enumerate(given)
        if isinstance(each, Files)
    }
    async with AsyncExitStack() as uploads:

        async def upload(cut: Cut) -> Input:
            _, manifest = await uploads.enter_async_context(uploaded(connection, cut, caller.on_bytes))
            return InputObject.of(manifest)

        inputs: list[Input] = []
        for at, item in enumerate(given):
            if isinstance(item, Files):
                inputs.append(choices[at].request)
            else:
                inputs.append(await upload(item) if isinstance(item, Items) else item)
        while True:
            for at in [at for at, choice in choices.items() if choice.upload_reason]:
                choice = choices.pop(at)
                if caller.only_explains:
                    inputs[at] = await off_loop(choice.sizes)
                    continue
                inputs[at] = await upload(await off_loop(partial(choice.cut, caller.sets_aside)))
            try:
                with hinting(inputs):
                    return await send(inputs)
            except Unreachable as error:
                refused = [each for each in choices.values() if str(error).startswith(each.request.refusal)]
                if not refused or any(each.forced for each in refused):
                    raise
                for choice in refused:
                    choice.upload_reason = str(error).removeprefix(choice.request.refusal)


def with_defaults(files: Files, options: Mapping[str, Any]) -> Files:
    """An action's own options come before those that its Dataset was made with."""
    given = {name: value for name, value in options.items() if value is not None}
    return Files(files.paths, cast(Any, {**files.options, **given}))
