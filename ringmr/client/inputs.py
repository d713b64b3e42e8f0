"""What a job can be given as its input."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol, runtime_checkable

from ringmr.client.connection import Connection
from ringmr.client.portal import off_loop
from ringmr.client.transfer import OnBytes, uploaded
from ringmr.data.formats import sources
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.options import ReadOptions
from ringmr.model.manifest import Manifest
from ringmr.operators.flow.pipeline import Pipeline


@runtime_checkable
class JobHandle(Protocol):
    @property
    def id(self) -> str: ...


@runtime_checkable
class BucketHandle(Protocol):
    def select(self) -> str: ...


JobInput = str | os.PathLike[str] | Manifest | Pipeline | JobHandle | BucketHandle


def is_files(item: object) -> bool:
    return isinstance(item, os.PathLike) or sources.is_url(item)


@asynccontextmanager
async def staged(
    connection: Connection, paths: sources.Paths, reading: ReadOptions, on_bytes: OnBytes | None = None
) -> AsyncIterator[Manifest]:
    """Upload files under no name. They are deleted at the end, unless a job reads them by then."""
    cut = FileCut(await off_loop(partial(sources.find, paths)), reading)
    async with uploaded(connection, cut, on_bytes) as (_, manifest):
        yield manifest
