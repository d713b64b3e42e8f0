"""Who is in the ring, as one node believes. Pure: news and the time go in, changes come out."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

NodeId = str
State = Literal["alive", "suspect", "dead", "stopped", "left"]
_RANK = {"alive": 0, "suspect": 1, "dead": 2, "stopped": 3, "left": 4}


class Member(Struct, frozen=True, array_like=True, gc=False):
    id: NodeId
    url: str
    workers: int
    boot: int  # Grows at each start. Tasks of an earlier boot are gone.
    incarnation: int = 0  # Grows when the node contradicts news of its death.
    state: State = "alive"
    leaving: bool = False
    since: float = 0.0  # The wall time at which it went down; only used to drop old entries.
    zone: str = ""  # Nodes that may fail together share one.
    stopping: bool = False  # It was told to stop. It lasts until the next boot.
    gpus: int = 0
    spot: bool = False  # It takes tasks, but holds no copy that counts and has no vote.

    @property
    def up(self) -> bool:
        return self.state in ("alive", "suspect")

    @property
    def working(self) -> bool:
        """Whether it takes new tasks."""
        return self.up and not (self.leaving or self.stopping)

    @property
    def staying(self) -> bool:
        """Whether it takes new data too, and owns tasks."""
        return self.working and not self.spot

    @property
    def has_departed(self) -> bool:
        """Nobody waits for such a node to return."""
        return self.state == "left" or (self.spot and not self.up)

    @property
    def label(self) -> str:
        """The state that users see."""
        if self.up and not self.working:
            return "stopping" if self.stopping else "leaving"
        return self.state

    def supersedes(self, other: "Member") -> bool:
        return self._version > other._version

    @property
    def _version(self) -> tuple[bool, int, int, int]:
        return self.state == "left", self.boot, self.incarnation, _RANK[self.state]

    @property
    def fingerprint(self) -> int:
        if self.state == "dead" or (self.spot and not self.up):
            return 0
        return xxh3_64_intdigest(f"{self.id}{self._version}".encode())


class Members:
    def __init__(self, me: Member, known: Iterable[Member], now: float) -> None:
        self.all: dict[NodeId, Member] = {}
        self.suspected_at: dict[NodeId, float] = {}
        self.digest = 0
        self._id = me.id
        for member in (*known, me):
            self.set(member, now)

    @property
    def me(self) -> Member:
        return self.all[self._id]

    def merge(self, news: Iterable[Member], now: float) -> list[Member]:
        """Take what is newer. Bad news of this node comes back as its refutation, unless it was forgotten."""
        changes = []
        for member in news:
            known = self.all.get(member.id)
            if known and not member.supersedes(known):
                continue
            if member.id == self._id and member.state != "left":
                if not self.me.up:
                    continue
                rumour = member
                member = replace(self.me, boot=member.boot, incarnation=member.incarnation + 1)
                assert member.supersedes(rumour), "a refutation must outrank what it refutes"
            assert known is None or member.supersedes(known), "news of a node never goes back"
            self.set(member, now)
            changes.append(member)
        assert self.me.state not in ("suspect", "dead"), "a node never believes in its own death"
        return changes

    def set(self, member: Member, now: float) -> None:
        self.remove(member.id)
        self.all[member.id] = member
        self.digest ^= member.fingerprint
        if member.state == "suspect":
            self.suspected_at[member.id] = now

    def remove(self, node: NodeId) -> None:
        if known := self.all.pop(node, None):
            self.digest ^= known.fingerprint
        self.suspected_at.pop(node, None)

    def doubted(self, news: Iterable[Member]) -> list[Member]:
        """News with its deaths made suspicions: a node that was cut off believes everyone dead."""
        return [
            replace(member, state="suspect")
            if member.state == "dead" and member.id in self.all and self.all[member.id].up
            else member
            for member in news
        ]

    def overdue(self, before: float) -> list[Member]:
        return [self.all[node] for node, since in self.suspected_at.items() if since <= before]
