"""The request that submits a streaming job."""

from typing import Literal

from msgspec import Struct

from ringmr.model.attachments import Attachment
from ringmr.model.folders import Write
from ringmr.model.submission import Input


class Programs(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a streaming job does, in Hadoop's own words."""

    mapper: str | None = None
    combiner: str | None = None
    reducer: str | None = None
    settings: dict[str, str] = {}
    environment: dict[str, str] = {}
    bundle: bytes = b""


class StreamingJob(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    input: list[Input]
    programs: Programs
    folders: list[str] = []  # For each input, what comes before its files' paths in their full names.
    out: str | None = None
    write: Write | None = None  # In place of `out`: a new folder, in Hadoop's layout.
    attachments: tuple[Attachment, ...] = ()  # Those that the bundle names.


class Operator(Struct, frozen=True):
    """What the streaming runtime does in one stage."""

    action: Literal["map", "reduce"]
    folders: list[str] = []  # As in StreamingJob.
