"""`ringmr replay`."""

import os
import sys
from typing import Any

import click

from ringmr.cli.display import say
from ringmr.cli.env_option import env_option
from ringmr.cli.storage_option import storage_option


async def _fetch(id: str) -> tuple[bytes, bytes]:
    from ringmr import aio
    from ringmr.client.connection import path_of

    async with aio.connect() as ring:
        case = await ring.connection.call("GET", path_of("jobs", id, "replay"), tuple[bytes, bytes])
        status = await ring.job(id).status()
    line = f", line {status.line}" if status.line else ""
    place = f" from {status.file}{line}" if status.file else ""
    what = "the failing task" if status.record is None and not status.is_null else f"{status.record!r:.200}"
    say(f"replaying {what}{place}")
    return case


def _edited(code: bytes, path: str) -> bytes:
    """The job file as it is now, with the parameters and side data that the job had."""
    import msgspec
    from msgspec.structs import replace

    from ringmr.errors import BadInput
    from ringmr.model.submission import Code
    from ringmr.shipping.bundle import Bundle
    from ringmr.shipping.code import code_of_file

    old, new = msgspec.msgpack.decode(code, type=Code), code_of_file(path)
    if old.source is None:
        raise BadInput("--job is for a job that was submitted as a job file")
    bundle = Bundle.decode(old.bundle)
    bundle = replace(bundle, members=bundle.members | Bundle.decode(new.bundle).members)
    return msgspec.msgpack.encode(
        replace(old, source=new.source, filename=new.filename, bundle=bundle.encode())
    )


@click.command()
@click.argument("id")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where it fails.")
@click.option("--job", "job_file", metavar="FILE", help="Use this edited job file, to try a fix.")
@storage_option
@env_option
def replay(
    id: str, debug: bool, job_file: str | None, storage_options: dict[str, Any] | None, env: dict[str, str]
) -> None:
    """Run a failed job's code here, on the record or key that made it fail."""
    import asyncio
    import tempfile

    import msgspec

    from ringmr.shipping.environments import variables

    code, case = asyncio.run(_fetch(id))
    with tempfile.TemporaryFile() as file:
        code = _edited(code, job_file) if job_file else code
        file.write(msgspec.msgpack.encode((code, case, storage_options)))
        file.flush()
        os.set_inheritable(file.fileno(), True)
        module = ["-P", "-m", "ringmr_node.replay", str(file.fileno()), "pdb" if debug else "run"]
        os.execve(
            sys.executable,
            [sys.executable, *module],
            os.environ | env | variables(None) | {"PYTHONHASHSEED": "0"},
        )
