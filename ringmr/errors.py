"""Every error that ringmr raises. Each kind has an HTTP status, by which it crosses the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class RingError(Exception):
    """The base of all errors."""

    status = 500


class BadInput(RingError):
    """The request, the job's code or an input file is at fault."""

    status = 400


class Unauthorized(RingError):
    """The token is missing or wrong."""

    status = 401


class Forbidden(RingError):
    """Another site made a browser send the request."""

    status = 403


class NotFound(RingError):
    """The ring agrees that there is no such thing."""

    status = 404


class Stalled(RingError):
    """The request's body stopped coming."""

    status = 408


class Conflict(RingError):
    """The request does not fit the present state: the name exists, or the job is not done."""

    status = 409


class Changed(Conflict):
    """The key is not as a conditional write required."""

    status = 412


class DataLost(RingError):
    """Every node answered, and none has a copy."""

    status = 410


class TooLarge(RingError):
    """A stated limit is exceeded."""

    status = 413


class KeyTooLong(TooLarge):
    """A key exceeds its limit."""

    status = 414


class Unsupported(BadInput):
    """The request's body has an encoding that nodes do not read."""

    status = 415


class NoSuchFile(BadInput):
    """The path or the URL names no file."""


class AccessDenied(BadInput):
    """The file's system refuses this user, or these credentials."""


class ReadFailed(BadInput):
    """The disk or the server did not give a file's bytes. That says nothing of what the file holds."""


class FileChanged(BadInput):
    """An input file is no longer the one that was listed."""

    status = 422

    @classmethod
    def of(cls, name: str, how: str = "changed") -> "FileChanged":
        return cls(f"{name} {how} after it was listed; run the job again once the file is left alone")


class Unreachable(BadInput):
    """This machine cannot reach a file's server, or does not see the file. Another machine may."""

    status = 424


class Busy(RingError):
    """The ring has as many unfinished jobs as it takes."""

    status = 429


class Unavailable(RingError):
    """The nodes needed are out of reach. A write that ends this way may still take effect."""

    status = 503


class Stranded(Unavailable):
    """A node has waited in vain for the only replicas of a partition, as any other node would."""


class DiskFull(RingError):
    """There is no room for new data."""

    status = 507


class JobCancelled(RingError):
    """The job was cancelled before it ended."""


class JobFailed(RingError):
    """The job failed. `file`, `line` and `record` name the input that caused it, where one did."""

    def __init__(
        self,
        message: str,
        traceback: str = "",
        file: str | None = None,
        line: int | None = None,
        record: Any = None,
        is_null: bool = False,
        advice: str = "",
    ) -> None:
        super().__init__(message, traceback, file, line, record, is_null, advice)
        self.message = message
        self.traceback = traceback
        self.file = file
        self.line = line
        self.record = record
        self.is_null = is_null  # Whether None is the record itself, as for a JSON line `null`.
        self.advice = advice  # How to resume the job.

    def __str__(self) -> str:
        lines = [self.message]
        if self.file is not None:
            lines.append(f"  input:  {self.file}" + (f", line {self.line}" if self.line else ""))
        if self.is_null or self.record is not None:
            lines.append(f"  record: {self.record!r:.500}")
        if self.traceback:
            lines.append(self.traceback.rstrip())
        if self.advice:
            lines.append(self.advice)
        return "\n".join(lines)


class JobRefused(JobFailed, BadInput):
    """The job's request proved wrong once its inputs were known, which was after it had been accepted."""


_BY_STATUS: dict[int, type[RingError]] = {
    kind.status: kind
    for kind in list(globals().values())
    if isinstance(kind, type) and issubclass(kind, RingError) and "status" in vars(kind)
}


def error_for(status: int, message: str) -> RingError:
    """Rebuild an error from the status and message that it was sent as."""
    return _BY_STATUS.get(status, RingError)(message)


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Say whose block it is that cannot be read."""
    try:
        yield
    except (DataLost, Unavailable) as error:
        raise type(error)(f"cannot read {what}: {error}") from None
