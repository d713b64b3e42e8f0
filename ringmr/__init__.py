"""Masterless peer-to-peer MapReduce on a consistent-hash ring."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ringmr.context import count, params
from ringmr.errors import (
    BadInput,
    Busy,
    Changed,
    Conflict,
    DataLost,
    DiskFull,
    JobCancelled,
    JobFailed,
    KeyTooLong,
    NotFound,
    RingError,
    TooLarge,
    Unauthorized,
    Unavailable,
)

if TYPE_CHECKING:
    from ringmr import aio
    from ringmr.client.plain.dataset import Dataset
    from ringmr.client.plain.job import Job
    from ringmr.client.plain.ring import Ring, connect
    from ringmr.compute.inline import run_inline
    from ringmr.launch.temporary import local

__all__ = [
    "BadInput",
    "Busy",
    "Changed",
    "Conflict",
    "DataLost",
    "Dataset",
    "DiskFull",
    "Job",
    "JobCancelled",
    "JobFailed",
    "KeyTooLong",
    "NotFound",
    "Ring",
    "RingError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "aio",
    "connect",
    "count",
    "local",
    "params",
    "run_inline",
]

# Loaded on first use, so that workers and `ringmr --help` do not pay for aiohttp.
_HOMES = {
    "Dataset": "ringmr.client.plain.dataset",
    "Job": "ringmr.client.plain.job",
    "Ring": "ringmr.client.plain.ring",
    "connect": "ringmr.client.plain.ring",
    "local": "ringmr.launch.temporary",
    "run_inline": "ringmr.compute.inline",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "aio":
            return import_module("ringmr.aio")
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        raise AttributeError(f"module 'ringmr' has no attribute {name!r}")
