"""Changing the token, as docs/security.md tells it."""

import json
import time

import pytest

from ringmr.trust.signin import issue
from support.interfaces import Http


@pytest.mark.slow
def test_a_new_token_keeps_the_data_and_ends_the_old_one_and_its_sessions(fresh_cli, tmp_path):
    fresh_cli("up", "-n", 1)
    fresh_cli("put", "kept", "-", stdin=b"a line\n")
    old = fresh_cli("token").strip()
    fresh_cli("down")
    (tmp_path / "home" / "token").unlink()
    fresh_cli("up", "-n", 1)
    url, new = json.loads(fresh_cli("status", "--json"))["nodes"][0]["url"], fresh_cli("token").strip()
    for token, status in [(old, 401), (new, 200)]:
        for credential in (token, issue(token, "session", time.time())):
            assert Http(url, credential)("GET", "/datasets/kept").status == status
