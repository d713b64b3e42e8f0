"""Tickets and sessions, and what a node serves without them."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringmr.trust.signin import is_valid, issue
from support.interfaces import Http


@pytest.mark.parametrize(("kind", "seconds"), [("ticket", 900), ("session", 86400)])
def test_a_pass_holds_for_its_time_its_kind_and_its_token(kind, seconds):
    made = issue("secret", kind, 1000)
    assert is_valid(made, "secret", kind, 1000 + seconds - 1)
    assert not is_valid(made, "secret", kind, 1000 + seconds)
    assert not is_valid(made, "other", kind, 1000)
    other = "session" if kind == "ticket" else "ticket"
    assert not is_valid(made, "secret", other, 1000)
    assert not is_valid(made.replace(kind, other), "secret", other, 1000)


@given(st.integers(0, 50), st.integers(0, 3), st.text(max_size=3) | st.text("0123456789", max_size=3))
def test_no_edit_of_a_pass_is_valid(at, removed, inserted):
    made = issue("secret", "session", 1000)
    edited = made[:at] + inserted + made[at + removed :]
    assert is_valid(edited, "secret", "session", 1000) == (edited == made)


def test_a_printed_link_buys_a_session_and_nothing_else(ring, cli):
    links = cli("dashboard", "--all").split()
    assert [link.partition("/#")[0] for link in links] == ring.urls
    assert ring.token not in "".join(links)
    url, _, ticket = cli("dashboard").strip().partition("/#")
    stranger = Http(url, None)
    assert Http(url, ticket)("GET", "/ring").status == 401

    reply = stranger("POST", "/signin", ticket)
    session = reply.json()["session"]
    assert "Set-Cookie" not in reply.headers
    assert Http(url, session)("GET", "/ring").status == 200
    for refused in (session, issue(ring.token, "ticket", time.time() - 901), "", b"\xff", ring.token[:-1]):
        assert stranger("POST", "/signin", refused).status == 401
    assert Http(url, issue(ring.token, "session", time.time() - 86401))("GET", "/ring").status == 401


def test_only_the_dashboards_own_files_are_public(http):
    page, stranger = http("GET", "/"), Http(http.url, None)
    assert (page.status, page.headers.get_content_type()) == (200, "text/html")
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert stranger("GET", "/").status == 401
    assert stranger("GET", "/", headers={"Accept": "text/html"}).status == 200
    assert stranger("GET", "/dashboard/main.js").headers.get_content_type() == "text/javascript"
    for path in (
        "/dashboard/../app.py",
        "/dashboard/..%2F..%2Ffrontends/scripts/driver.js",
        "/dashboard/lib",
    ):
        assert stranger("GET", path).status in (401, 404)
    for path in ("/activity", "/jobs/1/timeline", "/jobs/1/preview", "/buckets/b/preview"):
        assert stranger("GET", path).status == 401
