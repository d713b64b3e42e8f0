import os
import time

import pytest


@pytest.fixture
def folder(tmp_path):
    """Makes files that have been left alone for an hour, and gives their folder."""

    def make(files):
        for path, data in files.items():
            file = tmp_path / "in" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            os.utime(file, (time.time() - 3600,) * 2)
        return tmp_path / "in"

    return make
