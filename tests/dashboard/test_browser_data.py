"""From a file to a saved result, with no terminal."""

import csv
import io
import json

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def upload(page, file, content):
    page.get_by_label("File", exact=True).set_input_files({"name": file, "mimeType": "", "buffer": content})
    page.get_by_role("button", name="Upload", exact=True).click()


def download(page, title, format):
    page.card(title).get_by_label("Download format").select_option(label=format)
    with page.expect_download() as started:
        page.card(title).get_by_role("button", name="Download").click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def cells(page, title):
    return expect(page.card(title).get_by_role("cell"))


def test_a_spreadsheets_file_is_read_corrected_queried_saved_and_deleted(page, ring, name):
    page.expects_refusals()
    page.visit("data")
    upload(page, f"{name}.2024.csv", "who,day\nJosé,01/02/2024\n=1+1,\n".encode("cp1252"))
    expect(page.get_by_role("alert")).to_contain_text("line 2: the input is not valid UTF-8")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    page.get_by_role("button", name="Read it as Windows-1252").click()
    page.get_by_role("alert").get_by_role("button", name="Dates: day first").click()
    cells(page, "Preview").to_have_text(["José", "2024-02-01", "=1+1", "NULL"])
    expect(page.get_by_role("heading", name=f"{name}.2024")).to_be_visible()
    cells(page, "Files").to_have_text([f"{name}.2024.csv", "csv", "2", "31 B"])

    file, content = download(page, "Preview", "CSV for Excel")
    assert (file, content.decode()) == (f"{name}.2024.csv", "\ufeffwho,day\nJosé,2024-02-01\n'=1+1,\n")

    upload(page, f"{name}.2024.csv", b"who,n\nnull,1\nAnn,\n")
    page.get_by_role("button", name="Overwrite the dataset").click()
    cells(page, "Preview").to_have_text(["null", "1", "Ann", "NULL"])
    expect(page.card("Preview").locator(".null")).to_have_count(1)

    page.get_by_role("link", name="Query it").click()
    page.get_by_role("button", name="Run").click()
    rows = [{"who": "null", "n": 1}, {"who": "Ann", "n": None}]
    assert pq.read_table(io.BytesIO(download(page, "Result", "Parquet")[1])).to_pylist() == rows
    assert json.loads(download(page, "Result", "JSON")[1]) == rows

    page.go_back()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.card("Preview")).to_contain_text("Choose a dataset")
    assert f"{name}.2024" not in [each.name for each in ring.datasets()]


def test_a_binary_file_is_refused_with_a_way_on(page, name):
    page.expects_refusals()
    page.visit("data")
    upload(page, f"{name}.xlsx", b"PK\3\4")
    expect(page.get_by_role("alert")).to_contain_text("an Excel workbook")
    upload(page, f"{name}[1].png", image := b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    expect(page.get_by_role("alert")).to_contain_text("a PNG image")
    page.get_by_role("button", name="Format: whole file").click()
    with page.expect_download() as started:
        page.card("Files").get_by_role("button", name="Download").click()
    assert started.value.path().read_bytes() == image


def test_an_upload_outlasts_a_click_elsewhere(page, name):
    page.expects_refusals()
    held = []
    page.route("**/datasets/*?filename=*", lambda route: held.append(route))

    def leave_during(file, content):
        page.visit("data")
        upload(page, file, content)
        page.get_by_role("link", name="Jobs").click()
        expect(page.get_by_role("status").get_by_role("progressbar")).to_be_visible()
        page.until(lambda: held).pop().continue_()

    leave_during(f"{name}.json", b"{")
    expect(page.get_by_role("status")).to_contain_text(f"The upload failed: {name}.json")
    leave_during(f"{name}.txt", b"a")
    expect(page.get_by_role("status").get_by_role("link")).to_have_text(name)
    assert page.url.endswith("#/jobs")


def test_a_preview_follows_its_dataset(page, http, name):
    page.expects_refusals()
    http("PUT", f"/datasets/{name}", "old")
    page.visit(f"data/dataset/{name}")
    cells(page, "Preview").to_have_text(["old"])
    http("DELETE", f"/datasets/{name}")
    upload(page, f"{name}.txt", b"new")
    cells(page, "Preview").to_have_text(["new"])
    http("PUT", f"/datasets/{name}?overwrite=true", "newer")
    cells(page, "Preview").to_have_text(["newer"])


def test_a_sample_runs_on_what_was_chosen(page, ring, http, name):
    http("PUT", f"/datasets/{name}?filename=a.csv", 'a """b""" \\,n\nx,1\nx,2\n')
    http("PUT", f"/datasets/{name}-lines?filename=a.jsonl", '{"k": [1]}\n{"k": [1]}\n')
    ring.bucket(name).put_many([("a&b/1", 1), ("c", 2)])
    for address, result in [
        (f"dataset/{name}", ["x", "2"]),
        (f"dataset/{name}-lines", ["[1]", "2"]),
        (f"bucket/{name}", ["a&b/1", "1"]),
    ]:
        page.visit(f"data/{address}")
        if address.startswith("bucket"):
            page.get_by_label("Key prefix").fill("a&b/")
        page.get_by_role("link", name="Run a job on it").click()
        page.get_by_role("button", name="Run").click()
        cells(page, "Result").to_have_text(result)
    assert list(csv.reader(download(page, "Result", "CSV")[1].decode().splitlines()))[1:] == [result]


def test_storage_shows_what_takes_the_space(page, ring, http, name):
    http("PUT", f"/datasets/{name}", "word\n" * 400_000)
    page.visit("storage")
    largest = max(ring.datasets(), key=lambda each: each.size)
    expect(page.card("Largest").get_by_role("link", name=largest.name, exact=True).first).to_be_visible()
    expect(page.card("By node").locator(".stacked")).to_have_count(3)
    expect(page.card("On all disks")).to_contain_text("Blocks")
