"""Running an outside program as a filter, with bounded memory and no thread."""

import fcntl
import os
import selectors
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, cast

from ringmr.errors import JobFailed

LINE_BYTES_MAX = 64 << 20  # A longer line of output fails the job.
_PIPE_BYTES = 1 << 20
_TRICKLE_BYTES = 32 << 10  # Most programs write 4 KB at a time. Waking for each would cost more than they do,
_TRICKLE_SECONDS = 0.001  # so after a short read the pipe gets this long to fill.
_TAIL_BYTES = 2048  # Of stderr, quoted when the program fails.
_LINES_AT_A_TIME = 256
_SHELL = ["bash", "-o", "pipefail", "-c"]  # Without pipefail, `broken | sort` would succeed.

Command = str | Sequence[str]  # A str goes through the shell.


def _to_stderr(lines: bytes) -> None:
    sys.stderr.write(lines.decode(errors="replace"))


class _Lines:
    """Turns what a pipe gives into runs of whole lines."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def add(self, data: bytes) -> bytes:
        """Empty `data` is the end, which completes a last line."""
        if not data and self.rest:
            data = b"\n"
        end = data.rfind(b"\n") + 1
        if not end:
            self.rest += data
            return b""
        lines = b"".join([self.rest, memoryview(data)[:end]])
        self.rest = bytearray(data[end:])
        return lines


def piped(
    command: Command,
    chunks: Iterable[bytes],
    environment: Mapping[str, str] | None = None,
    on_stderr: Callable[[bytes], None] = _to_stderr,
    *,
    check: bool = True,
    ok_codes: Collection[int] = (),
    role: str = "program",
) -> Iterator[bytes]:
    """Feed `chunks` to the program, and yield its output as runs of whole lines.

    A program may stop reading early; the rest of `chunks` is then not taken. One that ends with a
    status other than 0 and the `ok_codes` raises JobFailed, if that is to be checked.
    """
    arguments = [*_SHELL, command] if isinstance(command, str) else list(command)
    name = f"the {role} `{command if isinstance(command, str) else shlex.join(command):.200}`"
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(arguments, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
    except OSError as error:
        raise JobFailed(f"cannot start {name}: {error.strerror}") from None
    tail, output, errors = b"", _Lines(), _Lines()
    with process:
        try:
            for is_output, data in _exchange(process, iter(chunks)):
                if is_output:
                    if lines := output.add(data):
                        yield lines
                    elif len(output.rest) > LINE_BYTES_MAX:
                        raise JobFailed(f"{name} wrote a line of more than {LINE_BYTES_MAX >> 20} MiB")
                    continue
                tail = (tail + data)[-_TAIL_BYTES:]
                if lines := errors.add(data) or (errors.add(b"") if len(errors.rest) > _PIPE_BYTES else b""):
                    on_stderr(lines)
            status = process.wait()
        finally:
            process.kill()
    was_cut_short = isinstance(command, str) and status == 128 + signal.SIGPIPE  # As in `sort | head`.
    if check and status not in (0, *ok_codes) and not was_cut_short:
        how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        said = tail.decode(errors="replace").strip()
        raise JobFailed(f"{name} {how}; its stderr ends:\n{said}" if said else f"{name} {how}")


def _exchange(process: "subprocess.Popen[bytes]", chunks: Iterator[bytes]) -> Iterator[tuple[bool, bytes]]:
    """What comes from stdout (True) and stderr (False), each ending with empty bytes."""
    stdin, stdout, stderr = cast(list[IO[bytes]], [process.stdin, process.stdout, process.stderr])
    os.set_blocking(stdin.fileno(), False)
    with suppress(OSError):  # The user's share of pipe memory is used up.
        for each in (stdin, stdout):
            fcntl.fcntl(each, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    with selectors.PollSelector() as selector:
        selector.register(stdin, selectors.EVENT_WRITE)
        selector.register(stdout, selectors.EVENT_READ)
        selector.register(stderr, selectors.EVENT_READ)
        unsent = memoryview(b"")
        while selector.get_map():
            for ready, _ in selector.select():
                if ready.fileobj is not stdin:
                    if not (data := os.read(ready.fd, _PIPE_BYTES)):
                        selector.unregister(ready.fileobj)
                    yield ready.fileobj is stdout, data
                    if ready.fileobj is stdout and 0 < len(data) < _TRICKLE_BYTES:
                        time.sleep(_TRICKLE_SECONDS)
                    continue
                if unsent := unsent or memoryview(next(filter(None, chunks), b"")):
                    with suppress(BrokenPipeError):
                        with suppress(BlockingIOError):
                            unsent = unsent[os.write(ready.fd, unsent) :]
                        continue
                selector.unregister(stdin)
                stdin.close()


def piped_text(
    command: Command,
    lines: Iterable[str],
    environment: Mapping[str, str] | None = None,
    ok_codes: Collection[int] = (),
) -> Iterator[str]:
    """As `piped`, for lines without their ends. `environment` adds to this process's own."""
    rest = iter(lines)
    batches = iter(lambda: list(islice(rest, _LINES_AT_A_TIME)), [])
    chunks = ("\n".join([*batch, ""]).encode(errors="surrogateescape") for batch in batches)
    for output in piped(command, chunks, {**os.environ, **(environment or {})}, ok_codes=ok_codes):
        yield from output[:-1].decode(errors="surrogateescape").split("\n")
