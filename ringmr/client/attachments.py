"""Uploading attachments, and leasing them for as long as anything in this process refers to them."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from time import time
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.msgpack import encode

from ringmr.client.connection import Connection, new_id, path_of
from ringmr.client.loop_runner import off_loop
from ringmr.client.transfer import OnBytes, uploaded
from ringmr.data.encoding.blocks import Packed
from ringmr.errors import RingError
from ringmr.model.attachments import Attachment
from ringmr.model.http import MSGPACK
from ringmr.model.manifest import StoredFile
from ringmr.model.schema import Schema
from ringmr.shipping.broadcast import Broadcast, Upload
from ringmr.shipping.bundle import Bundle
from ringmr.shipping.large_files import has_origins, with_attachments
from ringmr.shipping.packing import pack
from ringmr.shipping.payloads import Payload

T = TypeVar("T")

_RENEW_SECONDS = 3.0
_LAPSE_SECONDS = 15.0  # With no renewal for so long, the ring may have deleted them.
_REUSE_SECONDS = 60.0  # A job's functions and files stay so long, for the next job that has the same.


class _PayloadCut:
    format = "file"
    size = 0

    def __init__(self, payload: Payload) -> None:
        self.files: list[StoredFile] = []
        self.schema: Schema = {}
        self._payload = payload

    def __iter__(self) -> Iterator[Packed]:
        return (Packed(data, 1) for data in self._payload.blocks())


class Attachments:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._held: WeakValueDictionary[str, Attachment] = WeakValueDictionary()  # By segment.
        self._reusable: WeakValueDictionary[str, Attachment] = WeakValueDictionary()  # By digest.
        self._recent: dict[str, tuple[float, Attachment]] = {}
        self._lease, self._leased = new_id(), set[str]()
        self._renewed = time()  # The monotonic clock stands still while the machine sleeps.
        self._lock = asyncio.Lock()
        self._renewing: asyncio.Task[None] | None = None

    async def broadcast(self, value: T, on_bytes: OnBytes | None) -> Broadcast[T]:
        packed = await off_loop(lambda: pack(value, "the broadcast", embeds=False))
        assert packed.payload
        attachment = await self._put(packed.payload, on_bytes)
        upload = Upload(attachment, packed.imports, packed.installed, packed.broadcasts, self._renew_soon)
        return Broadcast.of(new_id(), value, upload)

    async def for_job(self, payload: Payload) -> Attachment:
        attachment = await self._put(payload, None)
        self._recent[attachment.segment] = time(), attachment
        return attachment

    async def of_bundle(self, encoded: bytes) -> tuple[bytes, list[Attachment]]:
        """The bundle as nodes can unpack it, and the attachments that it names."""
        if not has_origins(bundle := Bundle.decode(encoded)):
            return encoded, []
        bundle, payloads = await off_loop(lambda: with_attachments(bundle))
        return bundle.encode(), [await self.for_job(payload) for payload in payloads]

    async def _put(self, payload: Payload, on_bytes: OnBytes | None) -> Attachment:
        digest = await off_loop(lambda: payload.digest)
        self._notice_lapse()
        if known := self._reusable.get(digest):
            return known
        async with uploaded(self._connection, _PayloadCut(payload), on_bytes) as (segment, manifest):
            self._held[segment] = made = Attachment(digest, payload.label, segment, tuple(manifest.blocks))
            self._renewing = self._renewing or asyncio.create_task(self._keep())
            await self.renew()
        self._reusable[digest] = made
        return made

    def _notice_lapse(self) -> None:
        if time() - self._renewed > _LAPSE_SECONDS:
            self._reusable.clear()

    def _renew_soon(self) -> asyncio.Task[None]:
        return asyncio.create_task(self.renew())

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            since = time() - _REUSE_SECONDS
            self._recent = {segment: use for segment, use in self._recent.items() if use[0] > since}
            await self.renew()

    async def renew(self) -> None:
        """A lease only grows, so to give a segment up is to take a new lease and end the old one."""
        async with self._lock:
            segments, old = set(self._held), self._lease
            lease = old if segments >= self._leased else new_id()
            with suppress(RingError):  # The next round tries again.
                if segments:
                    body, headers = encode(list(segments)), {"Content-Type": MSGPACK}
                    await self._connection.request(
                        "PUT", path_of("leases", lease), body=body, headers=headers
                    )
                self._notice_lapse()
                self._lease, self._leased, self._renewed = lease, segments, time()
                if lease != old:
                    await self._connection.request("DELETE", path_of("leases", old), patience=0)

    async def close(self) -> None:
        if self._renewing:
            self._renewing.cancel()
            await asyncio.wait([self._renewing])
            self._held.clear()
            await self.renew()
