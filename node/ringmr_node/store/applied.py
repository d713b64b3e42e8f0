"""The ids of requests that have taken effect, so that a resend changes nothing however late it comes.

A name's register lists its latest requests, since only that is atomic with their effect. An id leaves the
list only after it has been copied to the archive, which is a fixed number of registers for each kind of name.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from xxhash import xxh3_64_digest

from ringmr_node.store.registers.registers import Registers
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.store.registers.updates import ID_BYTES, Update

T = TypeVar("T")

SPACE = "applied"
LISTED_MAX = 32  # Ids in a name's own register. Raising it makes every listing larger.
# So the archive holds about a million ids of each kind, in 8 MB. Past that, the oldest are forgotten.
_REGISTERS = 1 << 14
_IDS_IN_REGISTER = 64


def _with_ids(ids: list[bytes], register: Register) -> Entry | None:
    held = register.entry.body if register.entry else b""
    new = b"".join(id for id in ids if id not in held)
    return Entry(b"", (held + new)[-_IDS_IN_REGISTER * ID_BYTES :]) if new else register.entry


class Archive:
    def __init__(self, registers: Registers, kind: str) -> None:
        self._registers = registers
        self._kind = kind

    def _place(self, name: str, request: str) -> tuple[str, bytes]:
        id = xxh3_64_digest(f"{name}/{request}".encode())
        return f"{self._kind}/{int.from_bytes(id) % _REGISTERS:x}", id

    async def has(self, name: str, request: str) -> bool:
        key, id = self._place(name, request)
        entry = await self._registers.read(SPACE, key)
        return entry is not None and id in entry.body

    async def add(self, name: str, requests: list[str]) -> None:
        by_key: dict[str, list[bytes]] = defaultdict(list)
        for request in requests:
            key, id = self._place(name, request)
            by_key[key].append(id)
        write = self._registers.new_id()
        updates = [Update(key, write, change=partial(_with_ids, ids)) for key, ids in by_key.items()]
        await self._registers.settle(SPACE, updates)
        for update in updates:
            update.result()


class _NeedsArchive(Exception):
    def __init__(self, listed: list[str], archived: int) -> None:
        self.listed = listed
        self.archived = archived


class Resendable:
    """One send of a request that changes a name's register.

    The register has `listed`, its latest ids, and `archived`, the number of those that came before them.
    """

    def __init__(self, archive: Archive, name: str, request: str) -> None:
        self._archive = archive
        self._name = name
        self._request = request
        self._is_archived = False
        self._searched = 0  # So many of the name's first ids are known not to include this one,
        self._copied = 0  # and so many to be in the archive.

    def was_applied(self, listed: list[str], archived: int) -> bool:
        """Call it within the register's change, and that within `run`."""
        if self._is_archived or self._request in listed:
            return True
        if archived > self._searched or len(self.added_to(listed, archived)[0]) > LISTED_MAX:
            raise _NeedsArchive(listed, archived)
        return False

    def added_to(self, listed: list[str], archived: int) -> tuple[list[str], int]:
        dropped = max(0, self._copied - archived)
        return [*listed[dropped:], self._request], archived + dropped

    async def run(self, update: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await update()
            except _NeedsArchive as seen:
                count = seen.archived + len(seen.listed)
                self._is_archived, self._searched = await self._archive.has(self._name, self._request), count
                if len(seen.listed) >= LISTED_MAX:
                    await self._archive.add(self._name, seen.listed)
                    self._copied = count
