"""What a job can be given as its input."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ringmr.client.connection import Connection
from ringmr.client.loop_runner import off_loop
from ringmr.client.transfer import OnBytes, uploaded
from ringmr.data.filesystems.finding import Paths, find
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.options import ReadOptions
from ringmr.model.manifest import Manifest
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.urls import is_url


@runtime_checkable
class JobHandle(Protocol):
    @property
    def id(self) -> str: ...


@runtime_checkable
class BucketHandle(Protocol):
    def select(self) -> str: ...


JobInput = str | os.PathLike[str] | Manifest | Pipeline | JobHandle | BucketHandle


class Files(NamedTuple):
    paths: list[Any]
    options: ReadOptions


def is_files(item: object) -> bool:
    return isinstance(item, os.PathLike) or is_url(item)


@asynccontextmanager
async def staged(
    connection: Connection, paths: Paths, reading: ReadOptions, on_bytes: OnBytes | None = None
) -> AsyncIterator[Manifest]:
    """Upload files under no name. They are deleted at the end, unless a job reads them by then."""
    cut = FileCut(await off_loop(partial(find, paths)), reading)
    async with uploaded(connection, cut, on_bytes) as (_, manifest):
        yield manifest
