"""Working with jobs and data, and watching the ring change, in a real browser."""

import os
import re
import time

import pytest
from playwright.sync_api import expect

from faults.rig import Rig
from ringmr.trust import signin
from support.interfaces import eventually

pytestmark = pytest.mark.slow


def test_a_file_is_uploaded_and_counted(page, ring, name):
    page.visit("data")
    file = {"name": f"{name}.txt", "mimeType": "text/plain", "buffer": b"b a\nb c b\n"}
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_role("button", name="Upload").click()
    expect(page.card("Preview").get_by_role("cell")).to_have_text(["b a", "b c b"])
    page.get_by_role("link", name="Run a job on it").click()
    page.get_by_label("Output name").fill(f"{name}-counts")
    page.get_by_label("Sort by key").check()
    page.get_by_role("button", name="Run").click()
    expect(page.card("Result").get_by_role("cell")).to_have_text(["a", "1", "b", "3", "c", "1"])
    assert ring.dataset(f"{name}-counts").collect() == [("a", 1), ("b", 3), ("c", 1)]

    page.get_by_label("Sort by key").uncheck()
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_contain_text("exists")
    expect(page.card("Result")).to_have_count(0)
    assert "409" in page.complaints.pop()


def test_a_query_is_run_with_the_keyboard_alone(page):
    def tab_to(target):
        for _ in range(15):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab does not reach {target}")

    for link in ("Submit", "SQL query"):
        tab_to(page.locator("nav").get_by_role("link", name=link))
        page.keyboard.press("Enter")
    tab_to(page.get_by_role("textbox", name="Query"))
    page.keyboard.type("SELECT 9007199254740993 AS n, 'x' AS t")
    page.keyboard.press("Control+Enter")
    expect(page.card("Result").get_by_role("columnheader")).to_have_text(["n", "t"])
    expect(page.card("Result").get_by_role("cell")).to_have_text(["9007199254740993", "x"])

    page.keyboard.type(", misspelt")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("^")
    expect(page.get_by_role("alert")).to_have_css("font-family", re.compile("monospace"))
    assert "400" in page.complaints.pop()


def test_a_job_is_cancelled_and_deleted(page, ring, http, name):
    job = ring.submit("range:1000", mapper=lambda _, n: [(n, time.sleep(0.2))], out=name)
    page.card("Recent jobs").locator(f"a[href$='{job.id}']").click()
    page.get_by_role("button", name="Cancel").focus()
    expect(page.locator(".chart .bar.done").first).to_be_visible()  # The focus outlasts these updates.
    expect(page.locator(".chart .bar.split").first).to_be_attached()
    page.keyboard.press("Enter")
    expect(page.locator(".heading .badge")).to_have_text("cancelled")
    assert http("GET", f"/jobs/{job.id}").json()["state"] == "cancelled"
    expect(page.locator(".bar.running")).to_have_count(0)
    expect(page.locator(".heading")).to_contain_text(name)
    expect(page.get_by_role("link", name=name)).to_have_count(0)  # There is no such dataset.

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    page.expects_refusals()  # The page may ask for the job once more before it hears that it is gone.
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text(job.id)
    assert http("GET", f"/jobs/{job.id}").status == 404


def test_a_failure_shows_its_record_and_traceback_at_any_width(page, ring, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": 1, "n": 1}\n{"id": 9007199254740993, "n": 0}\n')
    job = ring.submit(
        tmp_path / "in.jsonl", mapper=lambda _, row: [(print("\x1b[1mseen\x1b[0m"), 1 / row["n"])]
    )
    page.visit(f"jobs/{job.id}")
    for part in ("ZeroDivisionError", "in.jsonl, line 2", '"id": 9007199254740993', '1 / row["n"]'):
        expect(page.card("Error")).to_contain_text(part)
    expect(page.card("Log").locator("pre")).to_have_text(re.compile(r"^(seen\s*)+$"))
    expect(page.card("Stages")).to_contain_text("0 of 1 task")
    expect(page.card("Stages")).not_to_contain_text("0 ms")  # No task has finished, so none was timed.

    page.set_viewport_size({"width": 360, "height": 700})
    places = {f"jobs/{job.id}": "Error", "ring": "Nodes", "jobs": "Newest first", "data": "Datasets"}
    places["storage"] = "By node"
    for address, title in {**places, "submit": "Progress"}.items():
        page.visit(address)
        expect(page.card(title)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address


def test_a_hidden_tab_asks_nothing(page):
    def set_hidden(hidden):
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def is_silent():
        before = len(page.sent)
        page.wait_for_timeout(2500)
        return len(page.sent) == before

    set_hidden(True)
    eventually(is_silent)  # A round that was under way still ends.
    with page.expect_request("**/ring"):
        set_hidden(False)


def test_traffic_a_death_a_join_and_the_loss_of_the_pages_own_node(tab, tmp_path):
    def mapper(_, n):
        while (tmp_path / "hold").exists():
            (tmp_path / f"held-{os.getpid()}").touch()
            time.sleep(0.05)
        time.sleep(0 if (tmp_path / "hurry").exists() else 0.1)
        yield n, os.urandom(20_000)

    with Rig(3) as rig:
        own, victim, _ = rig.nodes
        tab.goto(signin.link(own.url, rig.token))
        expect(tab.locator(".ring .node.alive")).to_have_count(3)
        for node in rig.ring.status().nodes:
            ticks = tab.locator(f".node[data-key='{node.id}'] .band").get_attribute("d").count("M")
            assert ticks == len(node.partitions)
        expect(tab.locator(".stream")).to_have_count(0)

        job = rig.ring.submit("range:2000", mapper=mapper, reducer=lambda _, values: len(values))
        expect(tab.locator(".stream").first).to_be_attached()
        expect(tab.locator(".ring .figure")).to_contain_text("B/s")
        (tmp_path / "hold").touch()  # So that the victim is in the middle of a task.
        eventually(lambda: len(list(tmp_path.glob("held-*"))) == 3)
        expect(tab.locator(".chart .bar.running")).to_have_count(3)
        victim.kill()
        events = tab.get_by_role("region", name="Events")
        expect(events).to_contain_text(f":{victim.port} died")
        expect(tab.locator(".ring .node.dead")).to_have_count(1)
        expect(tab.locator(".alerts")).to_contain_text("ringmr forget")
        joiner = rig.add()
        expect(events).to_contain_text(f":{joiner.port} joined")
        (tmp_path / "hurry").touch()
        (tmp_path / "hold").unlink()
        job.wait()
        tab.get_by_role("region", name="Latest job").get_by_role("link").click()
        expect(tab.locator(".heading .badge")).to_have_text("done")
        expect(tab.locator(".row", has_text=f":{victim.port}").locator(".bar.died").first).to_be_attached()
        expect(tab.locator(".chart .bar.rerun.done").first).to_be_attached()

        assert tab.complaints == []
        tab.expects_refusals()
        own.kill()
        expect(tab.locator(".alerts")).to_contain_text("the node does not answer")
        page = f"{joiner.url}/#/jobs/{job.id}"
        expect(tab.get_by_role("link", name=f":{joiner.port}")).to_have_attribute("href", page)
        own.start()
        expect(tab.locator(".alerts")).not_to_contain_text("out of date")
        tab.close()
