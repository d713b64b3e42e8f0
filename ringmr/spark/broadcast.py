"""The older name of `core.broadcast`, from which most scripts import."""

from ringmr.spark.core.broadcast import Broadcast

__all__ = ["Broadcast"]
