"""Firefox, driven over WebDriver BiDi. Playwright can drive only a build of its own."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import asynccontextmanager
from itertools import count

import aiohttp

# With no names resolved and its own services off, it reaches nothing but the addresses that a test gives it.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.startup.page": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "toolkit.telemetry.enabled": False,
    "browser.download.folderList": 2,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


class Tab:
    def __init__(self, socket):
        self.complaints = []  # What its console reports.
        self.context = None
        self._socket, self._ids = socket, count()

    async def command(self, method, **params):
        await self._socket.send_json({"id": (id := next(self._ids)), "method": method, "params": params})
        while (message := await self._socket.receive_json()).get("id") != id:
            self.complaints.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    async def goto(self, url):
        await self.command("browsingContext.navigate", context=self.context, url=url, wait="complete")

    async def find(self, selector, text=""):
        """Waits for an element that has the text."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        expression = f"{found}.find(each => each.textContent.includes({json.dumps(text)}))"
        async with asyncio.timeout(60):
            while True:
                reply = await self.command(
                    "script.evaluate",
                    expression=expression,
                    target={"context": self.context},
                    awaitPromise=False,
                )
                if reply["result"]["type"] == "node":
                    return {"sharedId": reply["result"]["sharedId"]}
                await asyncio.sleep(0.2)

    async def click(self, selector, text=""):
        await self.command(
            "script.callFunction",
            functionDeclaration="element => element.click()",
            arguments=[await self.find(selector, text)],
            target={"context": self.context},
            awaitPromise=False,
            userActivation=True,
        )

    async def choose_file(self, selector, path):
        element = await self.find(selector)
        await self.command("input.setFiles", context=self.context, element=element, files=[str(path)])


@asynccontextmanager
async def firefox(program, folder):
    """Its profile and its downloads are in `folder`."""
    (profile := folder / "profile").mkdir()
    preferences = _PREFERENCES | {"browser.download.dir": str(folder)}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    process = await asyncio.create_subprocess_exec(
        *[program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"],
        env=os.environ
        | {"HOME": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        while b"ws://" not in (line := await process.stderr.readline()):
            assert line, "Firefox has ended"
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{line.split()[-1].decode()}/session", max_msg_size=0) as socket,
        ):
            tab = Tab(socket)
            await tab.command("session.new", capabilities={})
            await tab.command("session.subscribe", events=["log.entryAdded"])
            tab.context = (await tab.command("browsingContext.getTree"))["contexts"][0]["context"]
            yield tab
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()
