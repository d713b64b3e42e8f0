import os
import secrets
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ringmr
from ringmr.data.filesystems import retries
from support.interfaces import Cli, Http
from support.s3 import ceph, moto, real_s3, s3  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell that runs the tests in the background ignores Ctrl-C for them, and commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_ring(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RINGMR_HOME", str(tmp_path_factory.mktemp("home")))
        patch.delenv("RINGMR_URL", raising=False)
        patch.delenv("RINGMR_TOKEN", raising=False)
        yield


@pytest.fixture(scope="session")
def ring(_away_from_the_users_ring):
    """Three real nodes, shared by the tests that do them no harm."""
    with ringmr.local(nodes=3, workers=1) as shared:
        yield shared


@pytest.fixture
def name():
    """A name that nothing on the shared ring has."""
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
def http(ring):
    return Http(ring.urls[0], ring.token)


@pytest.fixture
def cli(ring, tmp_path):
    return Cli(tmp_path, RINGMR_URL=",".join(ring.urls), RINGMR_TOKEN=ring.token)


@pytest.fixture
def fresh_cli(tmp_path):
    """The command on a machine where no ring runs."""
    command = Cli(tmp_path, RINGMR_HOME=str(tmp_path / "home"))
    yield command
    if (tmp_path / "home" / "nodes").exists():
        command("down", "--purge")


@pytest.fixture
def public_data():
    """The folder of public inputs with known answers. Tests that use it are marked slow."""
    if "RINGMR_PUBLIC_DATA" not in os.environ:
        pytest.skip("RINGMR_PUBLIC_DATA is not set")
    return Path(os.environ["RINGMR_PUBLIC_DATA"])


@pytest.fixture
def short_pauses(monkeypatch):
    """Between this process's attempts to reach a URL."""
    monkeypatch.setattr(retries, "PAUSE_SECONDS_MIN", 0.001)
    monkeypatch.setattr(retries, "PAUSE_SECONDS_MAX", 0.005)


def pytest_collection_modifyitems(items):
    """The limit only guards against hangs. A slow test that computes gets a small share of busy cores."""
    for item in items:
        if item.get_closest_marker("slow") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(600))
