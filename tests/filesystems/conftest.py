import pytest

from ringmr.data.filesystems import retries
from support.s3 import ceph, moto, real_s3, s3  # noqa: F401


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "PAUSE_SECONDS_MIN", 0.001)
    monkeypatch.setattr(retries, "PAUSE_SECONDS_MAX", 0.005)
