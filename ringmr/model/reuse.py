"""What a job carries so that it can take over the work of earlier jobs, and later ones can take over its."""

from typing import Any

from msgspec import Struct


class Fingerprint(Struct, frozen=True):
    digest: str
    parts: dict[str, str] = {}  # Short digests by readable names, which tell what has changed.
    obstacle: str | None = None  # Why there is no digest.


class Resubmission(Struct, frozen=True):
    """How a job's front end can submit it again. It holds no secret."""

    frontend: str
    request: bytes
    segments: list[str] = []  # Of what was uploaded for this job alone,
    size: int = 0  # and its bytes.


class Resumable(Struct, frozen=True):
    """What `resume` must be given again, since the ring forgets a job's secrets when it ends."""

    frontend: str
    env: list[str] = []  # The names of its variables.
    # The URLs of each input and of its output, with those of their storage options that are no secret.
    places: list[tuple[list[str], dict[str, Any]]] = []
    in_place: bool = False  # Whether it reads files where they lie.
    out: str | None = None


class StageReuse(Struct, frozen=True):
    identity: str = ""  # Under which the cache gets its output. With none, it does not.
    is_current: bool = False  # Whether the cache has all of that already, and has lately seen it used.
    changed: list[str] = []  # Why some of its tasks must run.


class Reuse(Struct, frozen=True):
    """The part of a Plan that looks back and ahead."""

    stages: list[StageReuse]
    facts: bytes  # The splits and receipts that the job begins with.
    segments: list[str]  # Where the output of those lies.
    classes: dict[str, str] = {}  # Names, by the ids under which values carry the job's classes.
    outline: tuple[str, bytes] | None = None  # A key and, sealed, what tells a later job what has changed.
