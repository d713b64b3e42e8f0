"""The older name of `core.context`, from which most scripts import."""

from ringmr.spark.core.context import SparkContext

__all__ = ["SparkContext"]
