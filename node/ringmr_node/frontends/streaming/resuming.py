"""Submitting a streaming job again. Its programs are opaque, so any change to them runs every task."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from ringmr.model.reuse import Resumable
from ringmr.streaming.request import Programs, StreamingJob
from ringmr_node.connectors.resubmitting import Granted, amended, check_named, places_of, with_secrets
from ringmr_node.engine.reuse.identity import Fingerprints, Subject, by_bytes, hashed
from ringmr_node.frontends.streaming.frontend import FRONTEND, submit
from ringmr_node.node import Node


async def fingerprints_of(subject: Subject) -> Fingerprints:
    code = hashed(subject.code)
    return Fingerprints([by_bytes(code, stage) for stage in subject.stages])


class StreamingResumer:
    def __init__(self, node: Node) -> None:
        self._node = node

    def describe(self, request: bytes) -> Resumable:
        kept = msgspec.msgpack.decode(request, type=StreamingJob)
        return Resumable(FRONTEND, [], places_of(kept.input, kept.write))

    async def resume(
        self, job: str, old: str, request: bytes, code: bytes, fields: Mapping[str, Any], granted: Granted
    ) -> None:
        kept = msgspec.msgpack.decode(request, type=StreamingJob)
        inputs, write = with_secrets(kept.input, kept.write, granted)
        programs = msgspec.msgpack.decode(code, type=Programs)
        again = amended(replace(kept, input=inputs, write=write, programs=programs), fields)
        check_named(again.input)
        await submit(job, again, self._node, resumes=old)
