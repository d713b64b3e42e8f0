"""The stored result behind a cached Dataset."""

from contextlib import suppress

from ringmr.client.job import Job
from ringmr.errors import NotFound

_POLL_SECONDS = 0.1


class Cache:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.readers: list[Job] = []  # This client's jobs that have it as an input.
        self.is_released = False

    @property
    def reference(self) -> str:
        if self.is_released:
            raise NotFound(
                f"this Dataset reads a cache that was released (job {self.job.id}); "
                "use the Dataset that `cache()` was called on, or cache that again"
            )
        return f"job:{self.job.id}"

    async def release(self) -> None:
        """In a loop, the next round may still wait for this one. Once planned, it holds the blocks itself."""
        self.is_released = True
        while self.readers:
            with suppress(NotFound):
                status = await self.readers[-1].status()
                while status.state == "running" and not status.stages:
                    status = await self.readers[-1].status(_POLL_SECONDS)
            del self.readers[-1:]
        with suppress(NotFound):
            await self.job.delete()
