"""Which job may write which folder. One register has all claims, since a folder may lie within another.

A job claims its folder before it stages anything, and confirms that before it decides its commit. A claim is
made once: a job that has lost its claim fails. A confirmed claim goes only when its job has ended.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import Conflict
from ringmr.model.sinks import FolderTarget
from ringmr_node.engine import job_store
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.store.store import Store

SPACE, _KEY = "folders", "claims"
_ACCEPTING_SECONDS = (
    60.0  # So long a claim stands although its job is not stored. Safety does not rest on it.
)


class Claim(Struct, frozen=True, array_like=True):
    job: str
    path: str
    made: float
    is_confirmed: bool = False


Claimed = dict[str, Claim]  # By the name of the staging folder. A resent submission has another.


def _claims_in(entry: Entry | None) -> Claimed:
    return msgspec.msgpack.decode(entry.body, type=Claimed) if entry else {}


def rivals(claims: Claimed, job: str, path: str) -> Claimed:
    return {
        name: claim
        for name, claim in claims.items()
        if claim.job != job and (f"{path}/".startswith(f"{claim.path}/") or claim.path.startswith(f"{path}/"))
    }


class Claims:
    def __init__(self, store: Store, wall: Callable[[], float]) -> None:
        self._registers = store.registers
        self._wall = wall

    async def _read(self) -> Claimed:
        return _claims_in(await self._registers.read(SPACE, _KEY))

    async def _update(self, change: Callable[[Claimed], Claimed]) -> Claimed:
        def apply(register: Register) -> Entry | None:
            claims = change(_claims_in(register.entry))
            return Entry(b"", msgspec.msgpack.encode(claims)) if claims else None

        return _claims_in(await self._registers.update(SPACE, _KEY, apply))

    async def _stands(self, claim: Claim) -> bool:
        if entry := await self._registers.read(job_store.SPACE, claim.job):
            return job_store.head_of(entry.head).summary.state == "running"
        return not claim.is_confirmed and abs(self._wall() - claim.made) < _ACCEPTING_SECONDS

    async def make(self, job: str, target: FolderTarget) -> None:
        own, claims = Claim(job, target.path, self._wall()), await self._read()
        # The oldest too, or those that dead nodes never released would pile up.
        doubtful = dict(list(claims.items())[:1]) | rivals(claims, job, target.path)
        # A job that has been stored and confirmed since no longer has the same claim.
        lapsed = {name: claim for name, claim in doubtful.items() if not await self._stands(claim)}

        def change(claims: Claimed) -> Claimed:
            kept = {name: claim for name, claim in claims.items() if lapsed.get(name) != claim}
            for rival in rivals(kept, job, target.path).values():
                raise Conflict(f"job {rival.job} is still writing {rival.path}")
            return kept | {target.staging: own}

        await self._update(change)

    async def confirm(self, target: FolderTarget) -> None:
        def change(claims: Claimed) -> Claimed:
            if target.staging not in claims:
                raise Conflict(f"another job took over {target.path} while this one was being submitted")
            return claims | {target.staging: replace(claims[target.staging], is_confirmed=True)}

        await self._update(change)

    async def has_rival(self, job: str, target: FolderTarget) -> bool:
        return bool(rivals(await self._read(), job, target.path))

    async def release(self, target: FolderTarget) -> None:
        await self._update(
            lambda claims: {name: each for name, each in claims.items() if name != target.staging}
        )
