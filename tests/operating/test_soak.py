import os
import subprocess
import sys
from random import Random

import pytest

from faults.soak.trends import Gauge


def test_a_slow_leak_is_told_from_noise_and_warming_up():
    random, gauge = Random(0), Gauge("memory", len, slack=4)
    steady = [min(minute, 8) * 5 + random.uniform(0, 10) for minute in range(30) for _ in range(50)]
    assert gauge.judge(steady)[2]
    assert not gauge.judge([value + at / 100 for at, value in enumerate(steady)])[2]
    assert not Gauge("log", len, bound=45).judge(steady)[2]


@pytest.mark.slow
def test_a_short_soak_is_exact_and_flat():
    """It ends before the caches have filled, so it needs more slack and finds only gross leaks."""
    options = "--minutes 0.5 --pause 0.4 --every 2 --slack 5"
    done = subprocess.run(
        [sys.executable, "-m", "faults.soak", *options.split()],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Everything is flat" in done.stdout, done.stdout + done.stderr
