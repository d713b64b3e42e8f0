"""Masterless peer-to-peer MapReduce on a consistent-hash ring."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ringmr.context import count, params
from ringmr.errors import (
    AccessDenied,
    BadInput,
    Busy,
    Changed,
    Conflict,
    DataLost,
    DiskFull,
    FileChanged,
    JobCancelled,
    JobFailed,
    KeyTooLong,
    NoSuchFile,
    NotFound,
    ReadFailed,
    RingError,
    TooLarge,
    Unauthorized,
    Unavailable,
    Unreachable,
)

if TYPE_CHECKING:
    from ringmr import aio
    from ringmr.client.executor.executor import Executor
    from ringmr.client.folders import Folder
    from ringmr.client.sync.dataset import Dataset
    from ringmr.client.sync.job import Job
    from ringmr.client.sync.ring import Ring, connect
    from ringmr.inline import run_inline
    from ringmr.launch.temporary import local
    from ringmr.shipping.broadcast import Broadcast

__all__ = [
    "AccessDenied",
    "BadInput",
    "Broadcast",
    "Busy",
    "Changed",
    "Conflict",
    "DataLost",
    "Dataset",
    "DiskFull",
    "Executor",
    "FileChanged",
    "Folder",
    "Job",
    "JobCancelled",
    "JobFailed",
    "KeyTooLong",
    "NoSuchFile",
    "NotFound",
    "ReadFailed",
    "Ring",
    "RingError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
    "aio",
    "connect",
    "count",
    "local",
    "params",
    "run_inline",
]

# Loaded on first use, so that workers and `ringmr --help` do not pay for aiohttp.
_LAZY_MODULES = {
    "Broadcast": "ringmr.shipping.broadcast",
    "Dataset": "ringmr.client.sync.dataset",
    "Executor": "ringmr.client.executor.executor",
    "Folder": "ringmr.client.folders",
    "Job": "ringmr.client.sync.job",
    "Ring": "ringmr.client.sync.ring",
    "connect": "ringmr.client.sync.ring",
    "local": "ringmr.launch.temporary",
    "run_inline": "ringmr.inline",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "aio":
            return import_module("ringmr.aio")
        if name in _LAZY_MODULES:
            return getattr(import_module(_LAZY_MODULES[name]), name)
        raise AttributeError(f"module 'ringmr' has no attribute {name!r}")
