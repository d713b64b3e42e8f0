"""Design documents. They belong to a bucket's name, so they outlive a job that replaces its keys."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import NotFound
from ringmr.model.buckets import Selection, check_bucket, check_key
from ringmr_node.frontends.couchdb.errors import conflict
from ringmr_node.frontends.couchdb.model import Definition
from ringmr_node.frontends.scripts.script import Function
from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.storage import Entry, Register

SPACE = "design"


class Design(Struct, frozen=True):
    views: dict[str, Definition]
    text: bytes  # The document as it was given, less `_id` and `_rev`.
    rev: str = ""
    validation: Definition | None = None  # Its `map` is the source of `validate_doc_update`.
    unserved: dict[str, str] = {}  # By view: an option that would change its rows, and is not supported.

    @property
    def validator(self) -> Function | None:
        return self.validation.function("validation", self.validation.map) if self.validation else None


_decode = msgspec.msgpack.Decoder(Design).decode


def _key(bucket: str, name: str) -> str:
    return f"{check_bucket(bucket)}?{check_key(name)}"  # No bucket's name has a '?'.


def _missing(bucket: str, name: str) -> NotFound:
    return NotFound(f"there is no design document {name!r:.80} in the bucket {bucket!r}")


def _check_rev(register: Register, rev: str | None, needs_rev: bool) -> None:
    if (rev is not None or needs_rev) and rev != (register.entry and _decode(register.entry.body).rev):
        raise conflict()


def signatures_in(entry: Entry) -> list[str]:
    return msgspec.msgpack.decode(entry.head, type=list[str])


class Designs:
    def __init__(self, registers: Registers) -> None:
        self._registers = registers

    async def get(self, bucket: str, name: str) -> Design:
        if (entry := await self._registers.read(SPACE, _key(bucket, name))) is None:
            raise _missing(bucket, name)
        return _decode(entry.body)

    async def names(self, bucket: str) -> list[str]:
        """In order."""
        heads, _ = await self._registers.page(SPACE, *Selection(_key(bucket, "")).bounds, -1)
        return [key.partition("?")[2] for key in heads]

    async def put(self, bucket: str, name: str, design: Design, rev: str | None, needs_rev: bool) -> str:
        """Returns the new revision. With `rev`, or with `needs_rev`, only that one is replaced."""
        signatures = msgspec.msgpack.encode([view.signature for view in design.views.values()])
        tag, revs = self._registers.new_id().hex(), []

        def change(register: Register) -> Entry:
            _check_rev(register, rev, needs_rev)
            revs.append(f"{register.version + 1}-{tag}")
            return Entry(signatures, msgspec.msgpack.encode(replace(design, rev=revs[-1])))

        await self._registers.update(SPACE, _key(bucket, name), change)
        return revs[-1]

    async def delete(self, bucket: str, name: str, rev: str | None = None, needs_rev: bool = False) -> str:
        tag, revs = self._registers.new_id().hex(), []

        def change(register: Register) -> None:
            if register.entry is None:
                raise _missing(bucket, name)
            _check_rev(register, rev, needs_rev)
            revs.append(f"{register.version + 1}-{tag}")

        await self._registers.update(SPACE, _key(bucket, name), change)
        return revs[-1]

    async def signatures(self) -> dict[str, dict[str, list[str]]]:
        """Of every view, by bucket and design document."""
        found: dict[str, dict[str, list[str]]] = {}
        for key, head in (await self._registers.heads(SPACE)).items():
            bucket, _, name = key.partition("?")
            found.setdefault(bucket, {})[name] = msgspec.msgpack.decode(head)
        return found
