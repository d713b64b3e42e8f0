"""One script of random pipelines runs on PySpark and, with only its import changed, on a ring."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import pytest

SEEDS = os.environ.get("RINGMR_SPARK_SEEDS", "0:19")  # Together these have every step and action.
ON_LOOPBACK = (
    "spark.driver.host=127.0.0.1",
    "spark.driver.bindAddress=127.0.0.1",
    "spark.ui.enabled=false",
    "spark.ui.showConsoleProgress=false",
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not (find_spec("pyspark") and shutil.which("java")), reason="needs pyspark and Java"),
]


def outcomes(module, settings, **variables):
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            Path(__file__).with_name("random_script.py"),
            module,
            folder,
            SEEDS,
            *settings,
        ]
        done = subprocess.run(command, env=os.environ | variables, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    return json.loads(done.stdout)


def on_pyspark():
    return outcomes(
        "pyspark",
        [*ON_LOOPBACK, "spark.python.daemon.module=quick_daemon"],
        PYTHONPATH=str(Path(__file__).parent),
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
        JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    )


def test_random_pipelines_give_what_pyspark_gives(ring):
    expected, address = on_pyspark(), {"RINGMR_URL": ring.urls[0], "RINGMR_TOKEN": ring.token}
    small = outcomes("ringmr.spark", [], **address)
    large = outcomes("ringmr.spark", ["spark.ringmr.exactBytes=0"], **address)  # As if the input were large.
    in_another_order = 0
    for theirs, exact, free in zip(expected, small, large, strict=True):
        elements, collected = list(chain.from_iterable(theirs["partitions"])), free.pop("collected")
        assert exact == theirs | {"collected": elements}
        assert free == theirs
        assert sorted(collected) == sorted(elements), theirs["steps"]
        in_another_order += collected != elements
    assert in_another_order, "the free forms never ran"
