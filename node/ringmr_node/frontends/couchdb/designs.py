"""Design documents. They belong to a bucket's name, so they outlive a job that replaces its keys."""

import msgspec
from msgspec import Struct

from ringmr.errors import Conflict, NotFound
from ringmr.model.buckets import check_bucket, check_key
from ringmr_node.frontends.couchdb.model import Definition
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.storage import Entry, Register

SPACE = "design"


class Design(Struct, frozen=True):
    views: dict[str, Definition]
    text: bytes  # The document as it was given, less `_id` and `_rev`.
    rev: str = ""


_decode = msgspec.msgpack.Decoder(Design).decode


def _key(bucket: str, name: str) -> str:
    return f"{check_bucket(bucket)}?{check_key(name)}"  # No bucket's name has a '?'.


def _missing(bucket: str, name: str) -> NotFound:
    return NotFound(f"there is no design document {name!r:.80} in the bucket {bucket!r}")


def _check_rev(register: Register, rev: str | None) -> None:
    if rev is not None and (register.entry is None or _decode(register.entry.body).rev != rev):
        raise Conflict(f"the design document has changed since the revision {rev!r:.80}")


def signatures_in(entry: Entry) -> list[str]:
    return msgspec.msgpack.decode(entry.head, type=list[str])


class Designs:
    def __init__(self, registers: Registers) -> None:
        self._registers = registers

    async def get(self, bucket: str, name: str) -> Design:
        if (entry := await self._registers.read(SPACE, _key(bucket, name))) is None:
            raise _missing(bucket, name)
        return _decode(entry.body)

    async def put(self, bucket: str, name: str, design: Design, rev: str | None) -> str:
        """Returns the new revision. With `rev`, only that one is replaced."""
        signatures = msgspec.msgpack.encode([view.signature for view in design.views.values()])
        tag, revs = self._registers.new_id().hex(), []

        def change(register: Register) -> Entry:
            _check_rev(register, rev)
            revs.append(f"{register.version + 1}-{tag}")
            return Entry(signatures, msgspec.msgpack.encode(Design(design.views, design.text, revs[-1])))

        await self._registers.update(SPACE, _key(bucket, name), change)
        return revs[-1]

    async def delete(self, bucket: str, name: str, rev: str | None = None) -> None:
        def change(register: Register) -> None:
            if register.entry is None:
                raise _missing(bucket, name)
            _check_rev(register, rev)

        await self._registers.update(SPACE, _key(bucket, name), change)

    async def signatures(self) -> dict[str, dict[str, list[str]]]:
        """Of every view, by bucket and design document."""
        found: dict[str, dict[str, list[str]]] = {}
        for key, head in (await self._registers.heads(SPACE)).items():
            bucket, _, name = key.partition("?")
            found.setdefault(bucket, {})[name] = msgspec.msgpack.decode(head)
        return found
