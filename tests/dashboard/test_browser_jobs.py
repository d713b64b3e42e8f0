"""Submitting jobs and following them, also when replies are lost and screens are small."""

import re
import time

import pytest
from playwright.sync_api import expect

from ringmr.trust import signin

pytestmark = pytest.mark.slow
PHONE = {"width": 360, "height": 640}


def held_source(gate):
    return f"""import os, time
def wait_for_the_gate():
    while not os.path.exists({str(gate)!r}):
        time.sleep(0.02)
def mapper(key, value):
    print("begun", key)
    wait_for_the_gate()
    yield key, value
"""


def run(page):
    page.get_by_role("button", name="Run", exact=True).click()


def test_the_input_stays_as_it_was_left(page, ring, http, name):
    for suffix in "ab":
        http("PUT", f"/datasets/{name}{suffix}", suffix)
    page.visit(f"data/dataset/{name}a")
    page.get_by_role("link", name="Run a job on it").click()
    page.get_by_label("Input").fill(f"{name}b")
    page.get_by_label("Output name").fill(name)
    page.get_by_label("Overwrite the output").check()
    run(page)
    expect(page.card("Result").get_by_role("cell")).to_have_text(["b", "1"])
    page.get_by_role("link", name="Jobs").click()
    page.go_back()
    expect(page.get_by_label("Input")).to_have_value(f"{name}b")
    page.visit(f"data/dataset/{name}a")
    page.get_by_role("link", name="Run a job on it").click()
    expect(page.get_by_label("Output name")).to_have_value("")


def test_a_double_click_or_a_lost_reply_makes_one_job(page, ring, name):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    def count(query):
        expect(page.card("Result").get_by_role("cell")).to_have_text([query.split("'")[1]])
        return [job.name for job in ring.jobs()].count(query)

    page.expects_refusals()
    page.visit("submit/sql")
    page.get_by_label("Query").fill(query := f"SELECT '{name} twice'")
    page.get_by_role("button", name="Run").dblclick(delay=150)
    assert count(query) == 1

    page.route("**/sql?*", lose_the_reply, times=1)
    page.get_by_label("Query").fill(query := f"SELECT '{name} lost'")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("the job may have started")
    expect(page.card("Result")).to_have_count(0)  # The report before is not this query's.
    page.reload()
    run(page)
    assert count(query) == 1


def test_a_typed_query_outlasts_the_session_but_not_signing_out(page, ring):
    page.expects_refusals()
    page.visit("submit/sql")
    page.get_by_label("Query").fill("SELECT 'half")
    expired = signin.issue(ring.token, "session", time.time() - 86401)
    page.evaluate("session => localStorage.setItem('ringmr.session', session)", expired)

    def sign_in():
        page.get_by_label("The ring's token").fill(ring.token)
        page.keyboard.press("Enter")

    sign_in()
    expect(page.get_by_label("Query")).to_have_value("SELECT 'half")
    page.get_by_role("button", name="Sign out").click()
    sign_in()
    expect(page.get_by_label("Query")).to_have_value("")


def test_the_marker_stays_under_its_word_when_the_line_wraps(page):
    page.expects_refusals()
    page.set_viewport_size(PHONE)
    page.visit("submit/sql")
    page.get_by_label("Query").fill("SELECT '日本語😀é' AS text_of_several_widths,\tmisspelt + 1")
    run(page)
    word, carets = page.locator(".trouble mark"), page.get_by_text("^^^^^^^^")
    expect(word).to_have_text("misspelt")
    expect(word).to_be_in_viewport()
    above, below = word.bounding_box(), carets.bounding_box()
    assert (below["x"], below["y"]) == pytest.approx((above["x"], above["y"] + above["height"]), abs=1)


def test_on_a_phone_a_job_is_seen_to_start_print_and_stop(page, http, tmp_path):
    page.set_viewport_size(PHONE)
    page.visit("submit/job")
    page.get_by_label("Job file").fill(held_source(tmp_path / "never"))
    page.get_by_label("Input").fill("range:1")
    run(page)
    expect(page.locator(".heading .badge")).to_be_in_viewport()
    expect(page.card("Log").locator("pre")).to_have_text("begun 0")
    frame = page.card("Profile").get_by_role("button", name="wait_for_the_gate (job.py:2)")
    frame.click()
    assert frame.bounding_box()["width"] > 300

    held = []
    page.route("**/cancel", lambda route: held.append(route))
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Cancelling…")).to_be_in_viewport()
    page.until(lambda: held).pop().continue_()
    expect(page.get_by_role("status").get_by_text("The job is cancelled.")).to_be_in_viewport()
    page.reload()
    expect(page.locator(".heading .badge")).to_have_text("cancelled")
    expect(page.card("Log").locator("pre")).to_have_text("begun 0")
    expect(frame).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_waiting_job_names_the_working_one_which_the_ring_page_shows(page, http, name, tmp_path):
    def submit(input, suffix):
        job = {"input": input, "source": held_source(tmp_path / "go"), "name": name + suffix}
        return http("POST", "/jobs", job).json()["id"]

    last = submit(f"job:{submit('range:1', '-first')}", "-second")
    try:
        expect(page.card("Recent jobs")).to_contain_text(f"{name}-secondwaiting for {name}-first")
        expect(page.card("Latest job").get_by_role("heading")).to_have_text(f"{name}-first")
        page.visit(f"jobs/{last}")
        expect(page.locator(".alert.notice")).to_have_text(f"It waits for the result of {name}-first.")
        expect(page.locator(".heading")).to_contain_text(re.compile(r"· [\d.]+ s"))
    finally:
        (tmp_path / "go").touch()
    expect(page.card("Result")).to_be_visible()


def test_a_slow_map_with_a_quick_reduce_shows_true_progress(page, ring, http, tmp_path):
    job = ring.submit("range:90", lambda _, n: [(0, time.sleep(0.1) or 1)], "sum")
    statuses = []
    while (status := http("GET", f"/jobs/{job.id}?wait=0.05").json())["state"] == "running":
        statuses.append(status)
    mapping = [each for each in statuses if 0 < each["stages"][0]["progress"] < 1]
    last = max(mapping, key=lambda each: each["progress"] / each["stages"][0]["progress"])
    assert last["progress"] > 0.6 * last["stages"][0]["progress"]  # The mean over the stages is half of it.

    page.route(f"**/jobs/{job.id}", lambda route: route.fulfill(json=last))
    page.route(f"**/jobs/{job.id}?*", lambda route: route.fulfill(json=last))
    page.visit(f"jobs/{job.id}")
    expect(page.locator(".heading .gauged")).to_have_text(f"{int(last['progress'] * 100 + 1e-6)}%")


def test_failures_and_records_set_aside_show_every_part(page, ring, http, name):
    http("PUT", f"/datasets/{name}?filename=a.jsonl", '{"n": 1}\nnull\n{"n\n')
    http("PUT", f"/datasets/{name}-text?filename=a.txt", "1\n\n")

    def fails(input, statement):
        source = f"def mapper(key, value):\n    {statement}\n    yield key, 1"
        job = http("POST", "/jobs", {"input": input, "source": source, "max_bad_records": 1}).json()["id"]
        page.visit(f"jobs/{job}")

    for input, statement, shown in [
        (name, "value['n']", "Failing record a.jsonl, line 2null"),
        (f"{name}-text", "assert value, 'x' * 30_000", 'Failing record a.txt, line 2""'),
    ]:
        fails(input, statement)
        for part in shown, "line 2, in mapper", statement, "ringmr replay":
            expect(page.card("Error")).to_contain_text(part)
    fails("range:1", "__import__('os')._exit(1)")
    expect(page.card("Error")).to_contain_text("the worker process died")
    expect(page.card("Error")).not_to_contain_text("replay")

    page.visit("submit/job")
    page.get_by_label("Job file").fill("def mapper(key, value):\n    yield value['n'], 1")
    page.get_by_label("Input").fill(name)
    page.get_by_label("Bad records to set aside").fill("1")
    run(page)
    for part in "a.jsonl, line 2TypeError", "a.jsonl, line 3the line is not valid JSON":
        expect(page.card("Records set aside")).to_contain_text(part)


def test_pages_catch_up_after_a_cut_and_a_deletion_elsewhere(page, ring, name):
    page.expects_refusals()
    job = ring.submit("range:1", lambda _, n: [(n, n)], name=name)
    job.wait()
    page.route("**/preview", lambda route: route.abort())
    page.visit(f"jobs/{job.id}")
    expect(page.card("Result")).to_contain_text("the node does not answer")
    page.context.set_offline(True)
    expect(page.locator(".alerts")).to_contain_text("out of date")
    page.unroute("**/preview")
    page.context.set_offline(False)
    expect(page.card("Result").get_by_role("cell")).to_have_text(["0", "0"])
    expect(page.locator("body")).not_to_contain_text("does not answer")

    listing = page.context.new_page()
    listing.goto(f"{ring.urls[0]}/#/jobs")
    expect(listing.locator("main")).to_contain_text(name)
    job.delete()
    expect(page.locator("main")).to_contain_text(f"There is no job {job.id}")
    expect(listing.locator("main")).not_to_contain_text(
        name, timeout=20_000
    )  # Sooner than it relists anyway.


def test_a_failed_job_is_mended_and_resumed_and_a_rerun_reuses_its_work(page, http, name):
    http("PUT", f"/datasets/{name}", f"{name} {name}\n")
    source = "def mapper(_, line):\n    yield line, 1\ndef reducer(key, values):\n    return sum(values) / "
    page.visit("submit/job")
    page.get_by_label("Job file").fill(source + "0")
    page.get_by_label("Input").fill(name)
    page.get_by_label("Reuse earlier work").check()
    run(page)
    expect(page.card("Error")).to_contain_text("ZeroDivisionError")
    page.get_by_label("Job file").fill(source + "2")
    page.get_by_role("button", name="Resume").click()
    expect(page.card("Result").get_by_role("cell")).to_have_text([f"{name} {name}", "0.5"])
    expect(page.locator(".heading").last).to_contain_text("resumes job.py")
    expect(page.card("Reuse").get_by_role("row", name="map")).to_contain_text("1 of 1 task")

    page.get_by_label("Job file").fill(source + "4")
    run(page)
    expect(page.card("Result").get_by_role("cell")).to_have_text([f"{name} {name}", "0.25"])
    expect(page.card("Stages")).to_contain_text("1 reused")
    expect(page.card("Reuse")).to_contain_text("changed")
    page.visit("storage")
    expect(page.card("Kept for reuse").get_by_role("button", name="Clear")).to_be_visible()
