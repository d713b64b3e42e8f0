"""The way from a file to a saved result, in Firefox."""

import asyncio
import shutil

import pytest

from ringmr.trust import signin
from support.firefox import firefox
from support.interfaces import eventually

pytestmark = pytest.mark.slow


async def test_a_file_is_uploaded_counted_and_saved(ring, name, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    (file := tmp_path / f"{name}.csv").write_bytes("who,n\nJosé,1\nJosé,\n".encode("cp1252"))
    async with firefox(program, tmp_path) as tab:
        await tab.goto(signin.link(ring.urls[0], ring.token))
        await tab.find(".ring .figure")
        await tab.click("nav a", "Storage")
        await tab.find(".stacked")
        await tab.click("nav a", "Data")
        await tab.choose_file("input[type=file]", file)
        await tab.click("button", "Upload")
        await tab.click("button", "Windows-1252")
        await tab.click("a", "Run a job on it")
        await tab.click("button", "Run")
        await tab.find(".chart .bar.done")
        await tab.click("button", "Download")
        saved = await asyncio.to_thread(
            eventually, lambda: "".join(each.read_text() for each in tmp_path.glob("result-*.csv"))
        )
        assert (saved, tab.complaints) == ("key,value\nJosé,2\n", [])
