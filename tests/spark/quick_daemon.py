"""PySpark's own worker daemon, without two chores that cost each tiny task a tenth of a second."""

import gc
import importlib
import runpy
import sys

if __name__ == "__main__":
    sys.path[:] = [each for each in sys.path if not each.endswith((".zip", ".jar"))]
    importlib.invalidate_caches = gc.collect = lambda: None
    runpy.run_module("pyspark.daemon", run_name="__main__")
