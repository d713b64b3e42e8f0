"""Rings with TLS, behind a proxy, very large, and falling apart."""

import base64
import hashlib
import socket
import ssl
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from math import dist

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import expect

from faults.rig import Rig
from ringmr.launch.processes import NodeProcess, await_ring
from ringmr.settings import new_token
from ringmr.trust import signin
from support.interfaces import Cli, Http

pytestmark = pytest.mark.slow


def upload_and_download(tab, name):
    """A request of each kind that the page makes."""
    tab.get_by_role("link", name="Data").click()
    tab.get_by_label("File", exact=True).set_input_files({"name": name, "mimeType": "", "buffer": b"a a"})
    tab.get_by_role("button", name="Upload").click()
    tab.get_by_role("link", name="Run a job on it").click()
    tab.get_by_role("button", name="Run").click()
    with tab.expect_download() as started:
        tab.get_by_role("button", name="Download").click()
    assert started.value.path().read_text() == "key,value\na,2\n"


def test_signing_in_over_tls(browser, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token, url = new_token(), f"https://127.0.0.1:{port}"
    node = NodeProcess(tmp_path / "data", token, ["--workers", "1", "--advertise", url], port, temporary=True)
    try:
        await_ring([node], [url], token, 45)
        served = x509.load_pem_x509_certificate(ssl.get_server_certificate(("127.0.0.1", port)).encode())
        key = served.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        digest = base64.b64encode(hashlib.sha256(key).digest()).decode()
        trust = f"--ignore-certificate-errors-spki-list={digest}"  # It trusts this key, and no other.
        with closing(browser.another([trust])) as trusting:
            tab = trusting.new_page()
            tab.goto(signin.link(url, token))
            upload_and_download(tab, "a")
    finally:
        node.kill()


@contextmanager
def proxy(url, token):
    """It serves the node below a path, and sets `Host` to the node's, as nginx does. It adds any token."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith("/tools/ringmr/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            reply = Http(url, token)(self.command, self.path.removeprefix("/tools/ringmr"), body, headers)
            self.send_response(reply.status)
            for header in reply.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = do_PUT = forward

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/tools/ringmr"
        finally:
            server.shutdown()


@pytest.mark.parametrize("adds_token", [False, True])
def test_signing_in_behind_a_proxy(tab, ring, name, adds_token):
    with proxy(ring.urls[0], ring.token if adds_token else None) as url:
        tab.goto(f"{url}/" if adds_token else signin.link(url, ring.token))
        upload_and_download(tab, name)
        assert tab.url.startswith(f"{url}/#")
        tab.close()


def test_a_hundred_nodes_fit_the_picture(page, http):
    status = http("GET", "/ring").json()
    status["nodes"] = [
        status["nodes"][0]
        | {"id": f"{at:08x}", "url": f"https://node-{at}.example:8701", "spot": at >= 90}
        | {"partitions": list(range(at, status["partitions"], 90)) if at < 90 else []}
        for at in range(100)
    ]
    page.route("**/ring", lambda route: route.fulfill(json=status))
    expect(page.locator(".ring .node")).to_have_count(100)
    expect(page.locator(".ring .node.spot")).to_have_count(10)
    expect(page.card("Nodes").get_by_text("spot", exact=True)).to_have_count(10)
    boxes = "elements => elements.map(each => each.getBoundingClientRect())"
    dials = page.locator(".ring .dial").evaluate_all(boxes)
    for one, other in combinations(dials, 2):
        assert dist((one["x"], one["y"]), (other["x"], other["y"])) > one["width"]
    (card,) = page.card("Ring").evaluate_all(boxes)
    for label in page.locator(".ring .name").evaluate_all(boxes):
        assert all(
            card[low] <= label[low] and label[high] <= card[high]
            for low, high in [("left", "right"), ("top", "bottom")]
        )
    assert page.locator(".ring .name").all_text_contents() == [f"node-{at}" for at in range(100)]


def test_a_page_moves_to_another_node_and_finds_the_running_job_without_a_majority(tab, tmp_path):
    tab.expects_refusals()
    with Rig(3) as rig:
        own, other, last = rig.nodes
        job = rig.ring.submit("range:1", lambda _, n: [(n, time.sleep(600))], name="long")
        tab.goto(signin.link(own.url, rig.token))
        expect(tab.locator(".ring .node.alive")).to_have_count(3)
        tab.goto(f"{own.url}/#/submit/sql")
        tab.get_by_label("Query").fill("SELECT 'typed")
        own.kill()
        tab.get_by_role("link", name=f":{last.port}").click()
        tab.wait_for_url(f"{last.url}/#/submit/sql")
        expect(tab.get_by_label("Query")).to_have_value("SELECT 'typed")

        # A link with no good session changes nothing.
        tab.goto(f'{last.url}/#moved.{{"session":"x","page":"#/submit/sql","draft":{{"query":"DROP"}}}}')
        tab.wait_for_url(f"{last.url}/#/submit/sql")
        expect(tab.get_by_label("Query")).to_have_value("SELECT 'typed")

        other.kill()
        tab.goto(f"{last.url}/#/jobs")
        expect(tab.locator("main")).to_contain_text("only the running jobs are known")
        tab.get_by_role("link", name="long").click()
        expect(tab.locator(".heading")).to_contain_text(job.id)
        tab.close()
        assert job.id in Cli(tmp_path, RINGMR_URL=last.url, RINGMR_TOKEN=rig.token)("jobs", "--running")
