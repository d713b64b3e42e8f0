"""What a job can be given as its input."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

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


class FileOptions(ReadOptions, total=False):
    in_place: bool | None  # Whether the nodes read the files where they lie. With None, the client chooses.
    storage_options: Mapping[str, Any] | None


class Files(NamedTuple):
    paths: list[Any]
    options: FileOptions


def is_files(item: object) -> bool:
    return isinstance(item, os.PathLike) or is_url(item)
