"""Installing the packages that jobs require, each set once, into a folder of its own."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ringmr import settings
from ringmr.compute.shipping.requirements import VARIABLE, environment_name
from ringmr.errors import BadInput

INSTALL_SECONDS_MAX = 1800.0  # Past this, the job fails.
_KEEP_SECONDS = 30 * 24 * 3600  # A folder unused for so long goes at the next install.
_CONSTRAINTS = "numpy>=2\n"  # The worker itself runs on the job's versions, and numpy 1 hashes keys wrongly.
_PIP = ["-P", "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", "--no-user"]
_PIP_OUTPUT_MAX = 3000


def variables(folder: Path | None) -> dict[str, str]:
    """For a process that finds the packages in `folder` before any others."""
    if folder is None:
        return {VARIABLE: ""}
    firsts = {"PYTHONPATH": folder, "PATH": folder / "bin"}
    return {VARIABLE: str(folder)} | {
        name: os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
        for name, first in firsts.items()
    }


def installed(requires: list[str], cache: Path) -> Path | None:
    folder = cache / environment_name(requires)
    try:
        os.utime(folder)
    except FileNotFoundError:
        return None
    return folder


async def install(requires: list[str], cache: Path) -> Path:
    """The folder appears whole or not at all."""
    if folder := installed(requires, cache):
        return folder
    folder = cache / environment_name(requires)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=cache))
        try:
            await _pip(requires, draft)
            if not folder.exists():  # Another command may have been quicker.
                (draft / "packages").rename(folder)
        finally:
            await asyncio.to_thread(_sweep, cache, draft)
    except OSError as error:
        raise BadInput(f"cannot install {', '.join(requires)}: {error}") from None
    return folder


async def _pip(requires: list[str], draft: Path) -> None:
    (draft / "packages").mkdir()
    (draft / "constraints").write_text(_CONSTRAINTS)
    options = ["--target", str(draft / "packages"), "--constraint", str(draft / "constraints")]
    with (draft / "log").open("wb") as log:
        pip = await asyncio.create_subprocess_exec(
            *("nice", sys.executable, *_PIP, *options, "--no-warn-conflicts", *requires),
            env={name: value for name, value in os.environ.items() if name != "RINGMR_TOKEN"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        status = await asyncio.wait_for(pip.wait(), INSTALL_SECONDS_MAX)
    except TimeoutError:
        raise BadInput(f"installing {', '.join(requires)} took over {INSTALL_SECONDS_MAX:.0f} s") from None
    finally:
        if pip.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(pip.pid, signal.SIGKILL)
    if status:
        said = (draft / "log").read_text(errors="replace")[-_PIP_OUTPUT_MAX:].strip()
        raise BadInput(f"cannot install {', '.join(requires)}:\n{said}")


def _sweep(cache: Path, draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    for folder in cache.iterdir():
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _KEEP_SECONDS:
                shutil.rmtree(folder.rename(folder.with_suffix(".old")))


def restart_with(requires: list[str]) -> NoReturn:
    """Run this command anew, with the packages."""
    folder = asyncio.run(install(requires, settings.home() / "environments"))
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables(folder))
