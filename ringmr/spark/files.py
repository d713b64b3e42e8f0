"""The older name of `core.files`, from which most scripts import."""

from ringmr.spark.core.files import SparkFiles

__all__ = ["SparkFiles"]
