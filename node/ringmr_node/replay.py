"""The process behind `ringmr replay`: runs a failed task again in the foreground, as a worker would."""

import asyncio
import os
import pdb
import sys
import tempfile
import zlib
from collections.abc import Iterator
from importlib import import_module

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.stored_pickles import loads
from ringmr.data.filesystems.access import access_for
from ringmr.data.formats.block_reader import Batch
from ringmr.errors import JobFailed, RingError
from ringmr.model.attachments import FOLDER_VARIABLE, Attachment
from ringmr.model.manifest import Manifest
from ringmr.model.variables import Mask
from ringmr.operators.exchange.spill import Scratch
from ringmr.operators.failures import describe
from ringmr.shipping.environments import restart_with
from ringmr_node.frontends.python.migration import REPLACED
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.replay_case import Case
from ringmr_node.worker.task import JobState, Task

_MEMORY_BYTES = 1 << 30


class _Replayed(Task):
    is_replayed = True
    record = b""

    def batches(self) -> Iterator[Batch]:
        return iter([Batch(*loads(self.record))]) if self.record else super().batches()


async def _download(attachments: tuple[Attachment, ...], folder: str) -> None:
    from ringmr import aio
    from ringmr.client.transfer import download

    async with aio.connect() as ring:
        for each in attachments:
            with open(os.path.join(folder, each.digest), "wb") as file:
                async for data in download(ring.connection, Manifest("", list(each.blocks)), each.label):
                    file.write(data)
    os.environ[FOLDER_VARIABLE] = folder


def replay(code: bytes, case: Case, debug: bool) -> int:
    with tempfile.TemporaryDirectory(prefix="ringmr-replay-") as folder:
        spec = replace(case.spec, path=os.path.join(folder, "output"))
        if spec.environment.attachments:
            asyncio.run(_download(spec.environment.attachments, folder))
        scratch = Scratch(folder, _MEMORY_BYTES)
        task = _Replayed(spec, JobState(code), Cursor(spec.start, spec.stop, None), scratch)
        task.record = case.record
        try:
            import_module(spec.runtime).run(task)
        except (Exception, SystemExit) as error:
            _show(error, debug, Mask(os.environ.get(name, "") for name in spec.environment.variable_names))
            return 1
        finally:
            task.close()
    print("it did not fail this time", file=sys.stderr)
    return 0


def _show(error: BaseException, debug: bool, mask: Mask) -> None:
    while isinstance(error, JobFailed) and error.traceback and error.__context__:
        error = error.__context__
    message, traceback = describe(error)
    print(mask.text(traceback.rstrip() or message), file=sys.stderr, flush=True)
    if debug:
        pdb.post_mortem(error.__traceback__)


def main() -> None:
    descriptor, mode = sys.argv[1:]
    size = os.fstat(int(descriptor)).st_size
    code, case, storage_options = msgspec.msgpack.decode(os.pread(int(descriptor), size, 0))
    try:
        restored: Case = loads(zlib.decompress(case), REPLACED)
        if scan := restored.spec.scan:
            _, access = access_for(scan.reading.root, storage_options)
            restored = restored._replace(spec=replace(restored.spec, scan=replace(scan, access=access)))
        restart_with(restored.spec.environment.requires, restored.spec.environment.pins)
        if missing := [name for name in restored.spec.environment.variable_names if name not in os.environ]:
            print(
                f"the job had {', '.join(missing)} in its `env`; give the values with --env", file=sys.stderr
            )
        sys.exit(replay(code, restored, mode == "pdb"))
    except RingError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
