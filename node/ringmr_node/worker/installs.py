"""The packages that jobs require, as this node installs them."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from ringmr.model.graph import Environment
from ringmr.shipping.environments import install, versions_in


class Installs:
    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._running: dict[tuple[tuple[str, ...], tuple[str, ...] | None], asyncio.Task[Path]] = {}
        self._by_job: dict[str, asyncio.Task[Path]] = {}

    def _start(self, environment: Environment) -> asyncio.Task[Path]:
        """Shared by all who need the same packages meanwhile. A failure is tried again for the next job."""
        key = environment.requires, environment.pins

        def ended(task: asyncio.Task[Path]) -> None:
            del self._running[key]
            if not task.cancelled():
                task.exception()  # The job that wanted it may be gone.

        if key not in self._running:
            self._running[key] = asyncio.create_task(install(*key, self._cache))
            self._running[key].add_done_callback(ended)
        return self._running[key]

    def prepare(self, job: str, environment: Environment) -> bool:
        if environment.requires and job not in self._by_job:
            self._by_job[job] = self._start(environment)
        return job not in self._by_job or self._by_job[job].done()

    async def folder(self, job: str, environment: Environment) -> Path | None:
        if not environment.requires:
            return None
        return await asyncio.shield(self._by_job.get(job) or self._start(environment))

    async def resolve(self, environment: Environment) -> Environment:
        folder = await self.folder("", environment)
        return replace(environment, pins=versions_in(folder)) if folder else environment

    def forget(self, job: str) -> None:
        self._by_job.pop(job, None)

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()
