"""Signing in, other sites, and users' text, in a real browser."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from ringmr.trust.signin import issue, link

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;#%"


def test_the_link_of_up_signs_in_and_the_token_goes_nowhere(tab, fresh_cli, tmp_path):
    printed = fresh_cli.run("up", "-n", 1).stderr.partition("dashboard: ")[2].strip()
    token, (url, _, ticket) = fresh_cli("token").strip(), printed.partition("/#")
    for load in (lambda: tab.goto(printed), tab.reload):
        load()
        expect(tab.get_by_role("img", name="A ring of 1 node")).to_be_visible()
    assert tab.url == f"{url}/"
    assert tab.context.cookies() == []
    traces = [printed, str(tab.context.storage_state()), *(f"{each.url} {each.headers}" for each in tab.sent)]
    assert token not in "".join(traces)
    (log,) = (path.read_text() for path in tmp_path.rglob("node.log"))
    assert token not in log and ticket not in log


def test_the_form_takes_the_token_until_one_signs_out(tab, ring):
    tab.goto(f"{ring.urls[0]}/#{issue(ring.token, 'ticket', time.time() - 901)}")
    expect(tab.get_by_role("alert")).to_contain_text("the link has expired")
    field = tab.get_by_label("The ring's token")
    expect(field).to_be_focused()
    field.fill("wrong")
    field.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("not this ring's token")
    assert [each for each in tab.complaints if "401" not in each] == []
    tab.complaints.clear()

    field.fill(ring.token)
    field.press("Enter")
    expect(tab.get_by_role("img", name="A ring of 3 nodes")).to_be_visible()
    assert ring.token not in tab.url + str(tab.context.storage_state())
    tab.get_by_role("button", name="Sign out").click()
    expect(field).to_be_visible()
    assert tab.evaluate("localStorage.length") == 0


def test_an_expired_session_leads_back_to_the_form(page, ring):
    expired = issue(ring.token, "session", time.time() - 86401)
    page.evaluate("session => localStorage.setItem('ringmr.session', session)", expired)
    expect(page.get_by_label("The ring's token")).to_be_visible()
    page.complaints[:] = [each for each in page.complaints if "401" not in each]


def test_no_sign_in_is_needed_where_a_proxy_adds_the_token(tab, ring):
    tab.set_extra_http_headers({"Authorization": f"Bearer {ring.token}"})
    tab.goto(ring.urls[0])
    expect(tab.get_by_role("img", name="A ring of 3 nodes")).to_be_visible()


@contextmanager
def another_site(content):
    """On another port of the same host. Yields its address and the headers that it receives."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(content.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", received
        finally:
            server.shutdown()


def test_another_site_can_neither_submit_nor_frame_nor_learn_the_session(browser, ring, http, name):
    source = "def mapper(key, value): yield key, value #"
    target = f"{ring.urls[0]}/jobs?input=range:1&name={name}"
    form = (
        f'<form method=post enctype=text/plain action="{target}"><input name="{source}"><button>Go</button>'
    )
    with (
        # The worst case: besides its session, the browser remembers the token as a password.
        browser.new_context(http_credentials={"username": "", "password": ring.token}) as context,
        another_site(f'<iframe src="{ring.urls[0]}/"></iframe>{form}') as (site, received),
    ):
        page, other = context.new_page(), context.new_page()
        page.goto(link(ring.urls[0], ring.token))
        expect(page.get_by_role("img", name="A ring of 3 nodes")).to_be_visible()
        other.goto(site)
        assert other.frames[1].url.startswith("chrome-error:")
        assert other.evaluate("localStorage.length + document.cookie.length") == 0
        for mode in ("no-cors", "cors"):
            options = {"method": "POST", "body": source, "credentials": "include", "mode": mode}
            other.evaluate("([url, options]) => fetch(url, options).catch(() => {})", [target, options])
        other.get_by_role("button").click()
        expect(other.locator("body")).to_contain_text("other sites are refused")
    assert "session." not in "".join(received)
    assert name not in [job["name"] for job in http("GET", "/jobs").json()]
    # With the token, the very same request does submit.
    assert http("POST", target.removeprefix(http.url), source).status == 202


def test_names_logs_results_and_errors_stay_text(page, ring, http, name):
    named = name + MARKUP

    def run(body, **fields):
        source = f"import ringmr\ndef mapper(key, value):\n    print(value)\n    {body}"
        page.visit(f"jobs/{http('POST', '/jobs', {'input': named, 'source': source, **fields}).json()['id']}")

    def shows(*titles):
        for title in titles:
            expect(page.card(title)).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)

    ring.put_records(named, [(MARKUP, MARKUP)])
    ring.bucket(named).put(MARKUP, {MARKUP: MARKUP})
    run("ringmr.count(value); yield key, {value: value}", name=MARKUP, out=f"{named}2")
    shows("Result", "Log", "Counters")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.get_by_role("link", name=f"{named}2").click()
    shows("Datasets", "Buckets", "Preview")
    page.card("Buckets").get_by_role("link", name=named).click()
    assert page.url.endswith(quote(named, safe="'()"))
    shows("Preview")
    run("raise ValueError(value)", name=MARKUP)
    shows("Error", "Log")
    page.visit("ring")
    shows("Recent jobs")
    assert "TrustedHTML" in page.evaluate(
        "() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.message; } }"
    )
    page.complaints[:] = [each for each in page.complaints if "TrustedHTML" not in each]
