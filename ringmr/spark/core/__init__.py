"""The classes that PySpark keeps in `pyspark.core`."""
