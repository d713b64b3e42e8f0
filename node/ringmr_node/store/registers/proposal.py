"""The proposer's decisions in one round over a batch of registers. Pure: `rounds` sends the messages."""

from collections import Counter

from msgspec.structs import replace

from ringmr.model.buckets import BATCH_BYTES
from ringmr_node.store.registers.storage import Ballot, Register
from ringmr_node.store.registers.updates import BUSY_WRITES_KEPT, WRITES_KEPT, Update


class Proposal:
    """The first updates, as many as fit, applied to the `present` registers of one replica.

    Their outcomes count only once every replica and learner has accepted the `wanted` registers.
    """

    def __init__(
        self, updates: list[Update], present: dict[str, Register], epoch: int, writer: int, hot: set[str]
    ) -> None:
        counter = max([each.ballot[1] for each in present.values()] + [each.counter for each in updates])
        self._ballot = ballot = epoch, counter + 1, writer
        self._present = present
        self._outcomes = outcomes = list[Register | Exception]()
        self.wanted = wanted = dict[str, Register]()
        budget, busy = BATCH_BYTES, hot
        if len(updates) > len(present):
            busy = hot | {key for key, count in Counter(each.key for each in updates).items() if count > 1}
        for update in updates:
            key = update.key
            if budget < 0 or key not in present:
                break
            register = wanted[key] if key in wanted else present[key]
            outcome = update.apply(register, ballot, BUSY_WRITES_KEPT if key in busy else WRITES_KEPT)
            outcomes.append(outcome)
            if outcome is not register and isinstance(outcome, Register):
                assert outcome.ballot is ballot, "a new value must have the round's ballot"
                wanted[key] = outcome
                budget -= 0 if outcome.entry is None else len(outcome.entry.body)
            elif update.tried_after is not None or update.since is not None:
                wanted[key] = replace(register, ballot=ballot)  # Some node may yet get an earlier try.
        self.updates = updates[: len(outcomes)]
        self.unchanged = [key for key in present if key not in wanted]

    def compare(self, ballots: list[Ballot]) -> None:
        """Take another node's ballots of the `unchanged` keys. One that differs must be written back."""
        for key, theirs in zip(self.unchanged, ballots, strict=False):
            if theirs != self._present[key].ballot:
                self.wanted[key] = replace(self._present[key], ballot=self._ballot)

    def finish(self, lost: dict[str, Ballot]) -> None:
        """`lost` has the keys that some node refused, each with the ballot that came first."""
        for update, outcome in zip(self.updates, self._outcomes, strict=True):
            assert update.outcome is None, "an update is decided once"
            if update.key in lost:
                update.counter = max(update.counter, lost[update.key][1])
            else:
                update.outcome = outcome
