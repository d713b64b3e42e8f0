"""How the route that resumes a job finds the front end which submitted it."""

from collections.abc import Mapping
from typing import Any, Protocol

from aiohttp import web

from ringmr.model.reuse import Resumable
from ringmr_node.connectors.resubmitting import Granted


class Resumer(Protocol):
    def describe(self, request: bytes) -> Resumable:
        """`request` is that of the job's Resubmission."""

    async def resume(
        self, job: str, old: str, request: bytes, code: bytes, fields: Mapping[str, Any], granted: Granted
    ) -> None:
        """Submit `job` as `old` was submitted, but for `fields`."""


_RESUMERS = web.AppKey("resumers", dict[str, Resumer])


def resumers_of(app: web.Application) -> dict[str, Resumer]:
    """By front end. Each adds its own as it is attached."""
    if _RESUMERS not in app:
        app[_RESUMERS] = {}
    return app[_RESUMERS]
