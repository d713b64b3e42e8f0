"""The variables by which a worker learns which GPUs, and how many threads, are its own."""

import os

from ringmr.errors import BadInput
from ringmr.model.demand import Demand
from ringmr_node.worker.protocol import Devices

Variables = tuple[tuple[str, str], ...]

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_THREADS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"),
    *("TF_NUM_INTRAOP_THREADS", "LOKY_MAX_CPU_COUNT"),
)


class Gpus:
    """A node's devices, by the names that CUDA knows them by."""

    def __init__(self, count: int) -> None:
        visible = os.environ.get(_VISIBLE)
        names = map(str, range(count)) if visible is None else visible.replace(",", " ").split()
        self.names = [name for name in names if name != "-1"][:count]
        if len(self.names) < count:
            raise BadInput(f"--gpus is {count}, but {_VISIBLE}={visible} names {len(self.names)}")

    @property
    def hidden(self) -> dict[str, str]:
        """For a worker with no demand. A node that declares no GPU leaves them to its jobs."""
        return {_VISIBLE: ""} if self.names else {}

    def variables(self, demand: Demand, devices: Devices) -> Variables:
        threads = [(name, str(demand.cpus)) for name in _THREADS if demand.cpus]
        visible = [(_VISIBLE, ",".join(self.names[device] for device in devices))] if devices else []
        return (*threads, *visible)
