"""What a job's processes start with: variables, and packages, each set installed once in its own folder."""

import asyncio
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.metadata import distributions
from pathlib import Path

from ringmr import settings
from ringmr.errors import BadInput
from ringmr.origins import PACKAGES_VARIABLE
from ringmr.shipping.requirements import environment_name

INSTALL_SECONDS_MAX = 1800.0  # Past this, the job fails.
_KEEP_SECONDS = 30 * 24 * 3600  # A folder unused for so long goes at the next install.
_CONSTRAINT = "numpy>=2"  # The worker itself runs on the job's versions, and numpy 1 hashes keys wrongly.
_PIP = ["-P", "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", "--no-user"]
_PIP_OUTPUT_MAX = 3000
_FOR_PIP = re.compile(r"PIP_|(https?|all)_proxy$", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|CONNECTION_STRING|TOKEN(?![A-Z])|(API|ACCESS|PRIVATE)_?KEY"
    r"|(^|_)(KEY|PASS|PAT|SAS|AUTH|AUTHORIZATION|DSN|JWT)(_|$)|_PWD$|^(IDENTITY|MSI)_|^AZURE_CLIENT_",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"://[^/@\s:]*:[^/@\s]+@|[?&;](sig|password)=|PRIVATE KEY-----", re.IGNORECASE)


def variables(folder: Path | None) -> dict[str, str]:
    """For a process that finds the packages in `folder` before any others."""
    if folder is None:
        return {PACKAGES_VARIABLE: ""}
    firsts = {"PYTHONPATH": folder, "PATH": folder / "bin"}
    return {PACKAGES_VARIABLE: str(folder)} | {
        name: os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
        for name, first in firsts.items()
    }


def job_variables() -> dict[str, str]:
    """This process's, less its secrets. RINGMR_JOB_ENV names those that jobs are meant to have."""
    allowed = os.environ.get("RINGMR_JOB_ENV", "").replace(",", " ").split()
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RINGMR_TOKEN")
        and (any(fnmatchcase(name, pattern) for pattern in allowed) or not _is_secret(name, value))
    }


def _is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def versions_in(folder: Path) -> tuple[str, ...]:
    return tuple(sorted(f"{each.name}=={each.version}" for each in distributions(path=[str(folder)])))


def _is_installed(folder: Path) -> bool:
    try:
        os.utime(folder)
    except FileNotFoundError:
        return False
    return True


async def install(requires: Sequence[str], pins: Sequence[str] | None, cache: Path) -> Path:
    """With `pins`, at exactly those versions. The folder appears whole or not at all."""
    folder = cache / environment_name(requires)
    if pins is not None and not (_is_installed(folder) and versions_in(folder) == tuple(pins)):
        folder = cache / environment_name([*requires, "", *pins])
    if _is_installed(folder):
        return folder
    try:
        cache.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=cache))
        try:
            await _pip(requires, pins or (), draft)
            if not folder.exists():  # Another command may have been quicker.
                (draft / "packages").rename(folder)
        finally:
            await asyncio.to_thread(_sweep, cache, draft)
    except OSError as error:
        raise BadInput(f"cannot install {', '.join(requires)}: {error}") from None
    return folder


async def _pip(requires: Sequence[str], pins: Sequence[str], draft: Path) -> None:
    (draft / "packages").mkdir()
    (draft / "constraints").write_text("\n".join([_CONSTRAINT, *pins]))
    options = ["--target", str(draft / "packages"), "--constraint", str(draft / "constraints")]
    with (draft / "log").open("wb") as log:
        pip = await asyncio.create_subprocess_exec(
            *("nice", sys.executable, *_PIP, *options, "--no-warn-conflicts", *requires),
            env=job_variables() | {name: value for name, value in os.environ.items() if _FOR_PIP.match(name)},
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


def restart_with(requires: Sequence[str], pins: Sequence[str] | None = None) -> None:
    """Run this command anew with the packages, unless it has them."""
    if requires:
        folder = asyncio.run(install(requires, pins, settings.home() / "environments"))
        if os.environ.get(PACKAGES_VARIABLE) != str(folder):
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables(folder))
