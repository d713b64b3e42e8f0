"""A worker is killed unless its job left work for Python's exit, which takes several times a small job."""

import subprocess
import sys

import pytest

SCRIPT = """
import socket, sys, weakref
from ringmr_node.frontends.python.rehearsal import rehearse
from ringmr_node.worker.child import Child

open(sys.argv[1] + ".log", "w").close()
ends = socket.socketpair()
child = Child(ends[0], sys.argv[1], 1 << 30)
exec(sys.argv[2])
rehearse(child._run_task)
print(child.has_exit_work)
"""


@pytest.mark.parametrize(
    ("before", "expected"),
    [("weakref.finalize(child, int)()", False), ("weakref.finalize(child, int)", True)],
)
def test_only_a_finalizer_that_is_still_due_is_exit_work(before, expected, tmp_path):
    command = [sys.executable, "-c", SCRIPT, str(tmp_path / "worker"), before]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == f"{expected}\n"
