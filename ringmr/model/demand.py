"""What a task needs of a node: `cpus=` and `gpus=`."""

from collections.abc import Iterable
from math import ceil
from numbers import Real

from msgspec import Struct

from ringmr.errors import BadInput

AMOUNT_MAX = 1 << 16  # Far above any machine's.


class Demand(Struct, frozen=True, omit_defaults=True):
    cpus: int = 0  # So many of the node's workers. With 0 it was not given, and the task takes one.
    gpus: float = 0  # Whole devices, or a share of one.

    def __bool__(self) -> bool:
        return bool(self.cpus or self.gpus)

    def __str__(self) -> str:
        amounts = [(self.cpus, "CPU"), (self.gpus, "GPU")]
        return " and ".join(f"{count:g} {unit}{'s' * (count > 1)}" for count, unit in amounts if count)

    @property
    def workers(self) -> int:
        return max(1, self.cpus)

    @property
    def share(self) -> float:
        """Of each device that it gets."""
        return min(1, self.gpus)

    def or_else(self, default: "Demand") -> "Demand":
        return Demand(self.cpus or default.cpus, self.gpus or default.gpus)


NO_DEMAND = Demand()


def demand_of(cpus: float | None, gpus: float | None) -> Demand:
    """From a user's options. A task is a process, so a fraction of a CPU counts as a whole one."""
    for name, amount in (("cpus", cpus), ("gpus", gpus)):
        is_number = isinstance(amount, Real) and not isinstance(amount, bool)
        if amount is not None and not (is_number and 0 <= amount <= AMOUNT_MAX):
            raise BadInput(f"`{name}` is a number from 0 to {AMOUNT_MAX}, not {amount!r:.100}")
    if gpus and gpus > 1 and gpus % 1:
        raise BadInput(f"`gpus` is a whole number, or a fraction of one GPU, not {gpus!r}")
    return Demand(ceil(cpus or 0), float(gpus or 0))


def greatest(demands: Iterable[Demand]) -> Demand:
    """Of steps that take turns in one worker."""
    listed = [NO_DEMAND, *demands]
    return Demand(max(each.cpus for each in listed), max(each.gpus for each in listed))
