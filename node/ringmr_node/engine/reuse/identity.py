"""A stage's identity: equal for two stages only if they make the same of the same input."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.model.file_inputs import Reading
from ringmr.model.files import Access
from ringmr.model.graph import Environment
from ringmr.model.plan import Plan, Stage
from ringmr.model.reuse import Fingerprint
from ringmr.model.sources import BucketSplit
from ringmr.trust.sealing import Secrets
from ringmr_node.engine.decisions.stage import digest_of
from ringmr_node.engine.reuse.records import Readings
from ringmr_node.planner.covers import cover_of

RUNTIME_PART = "the runtime"
AMBIGUOUS = "?"  # In place of a name that several of a job's classes have.


class Subject(NamedTuple):
    """What a front end is asked to fingerprint."""

    job: str
    code: bytes
    environment: Environment
    stages: list[Stage]
    formats: set[str]  # Of the job's inputs.


class Fingerprints(Struct, frozen=True):
    stages: list[Fingerprint]  # Of what each one's operators and its output's operator mean.
    classes: dict[str, str] = {}  # As in Reuse.


Fingerprinter = Callable[[Subject], Awaitable[Fingerprints]]


def hashed(*values: object) -> str:
    """The order of a dict counts, as that of columns must."""
    return hashlib.blake2b(msgspec.msgpack.encode(values), digest_size=16).hexdigest()


def with_parts(found: Fingerprint, parts: dict[str, str]) -> Fingerprint:
    return replace(found, digest=hashed(found.digest, sorted(parts.items())), parts=found.parts | parts)


def by_bytes(code_digest: str, stage: Stage) -> Fingerprint:
    """It needs no worker, and suits only code that is sent again byte for byte."""
    return Fingerprint(hashed(code_digest, [each.payload for each in stage.operators], stage.output.payload))


def identified(stage: Stage, code: Fingerprint, surroundings: dict[str, str]) -> Fingerprint:
    output, limit = stage.output, stage.limit and stage.limit.records
    sides = [(each.sides, each.branch) for each in stage.operators]
    wiring = hashed(
        sides, output.kind, output.share, output.format, limit, bool(stage.scan or not stage.shuffles)
    )
    return with_parts(code, {**surroundings, "its place in the job": wiring})


def surroundings_of(plan: Plan, secrets: Secrets) -> dict[str, str]:
    """Variables enter sealed, so that nobody without the token can test a guess against the digest."""
    environment, parts = plan.environment, {RUNTIME_PART: hashed(plan.runtime)}
    if environment.requires:
        # Two paths or URLs may hold different code under one version.
        parts["`requires`"] = hashed(environment.requires, environment.pins)
    if environment.variables:
        parts["`env`"] = hashed(
            secrets.seal(sorted(secrets.open(environment.variables, dict[str, str]).items()))
        )
    return parts


def digest_of_reading(reading: Reading, secrets: Secrets) -> int:
    """Credentials change nothing that is read. A URL's query, a header or an endpoint may."""
    access = secrets.open(reading.access, Access) if reading.access else Access()
    address = access.endpoint, access.urls, access.headers, access.fsspec_options
    sealed = secrets.seal(address) if any(address) else b""
    return digest_of(replace(reading, access=sealed, options=dict(sorted(reading.options.items()))))


def readings_of(plan: Plan, secrets: Secrets) -> Readings:
    return {at: digest_of_reading(reading, secrets) for at, reading in plan.readings.items()}


def obstacle_in(stage: Stage) -> str | None:
    """Why no output of the stage can be kept, whatever its code."""
    target = stage.output.target
    if target.has_stage or target.is_outside:
        return "it writes a folder" if target.is_outside else "it writes a bucket"
    if stage.source != Stage("").source or any(isinstance(split, BucketSplit) for split in stage.scan):
        return "it reads a bucket"
    if not all(map(cover_of, stage.scan)):
        return "it reads a file whose server gives it no version"
    return None
