"""What a file system does for a folder that jobs write.

Every step of a commit may be repeated, by several nodes at once, or long after the job has ended. So each
either uses up something that the job staged, or needs the job's staging folder, which is never made again.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol

from ringmr.model.folders import Leftover, Listed, Staged


class NewFile(NamedTuple):
    file: IO[bytes]
    finish: Callable[[], Staged]  # Makes it durable, and closes it.


class Folder(Protocol):
    """Paths are below the folder."""

    def guarded(self) -> AbstractContextManager[None]:
        """Turns the file system's errors into Unavailable if they may pass, and else into Conflict."""

    def begin(self) -> bool:
        """Make the staging folder. True if that made the folder itself."""

    def check_begun(self) -> None:
        """Raises Conflict if the staging folder cannot be seen from here."""

    def listing(self) -> Iterator[Listed]:
        """Without what is staged."""

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]: ...

    def create(self, path: str, is_draft: bool = False) -> NewFile:
        """A draft can be read again, and must be `approved` before it is published."""

    def open_draft(self, draft: Staged) -> AbstractContextManager[IO[bytes]]: ...

    def approved(self, draft: Staged) -> Staged: ...

    def stage_marker(self, content: bytes) -> Staged:
        """The content tells it from other jobs' markers, where nothing else does."""

    def check_changes(self, publish: list[Staged], delete: list[str]) -> None:
        """Raises if it can be foreseen that they will fail."""

    def retire_marker(self, version: str | None) -> None:
        """Remove that version of _SUCCESS, and never a later one."""

    def publish(self, files: list[Staged]) -> None: ...

    def delete(self, paths: list[str]) -> None:
        """Does nothing once the staging folder has gone."""

    def leftovers(self) -> list[Leftover]: ...

    def discard(self, leftovers: list[Leftover], if_empty_too: bool) -> None: ...
