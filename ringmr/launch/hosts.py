"""The ring that `ringmr up --hosts` keeps on other machines, through the system's ssh."""

import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr import registry, settings
from ringmr.errors import BadInput, Conflict, RingError, Unavailable
from ringmr.launch import remote
from ringmr.launch.processes import SETTLE_SECONDS, await_ring
from ringmr.launch.remote import Answer, Start, Stop

_HOST = re.compile(r"(\w[\w.-]*@)?(\w[\w.-]*|[0-9a-fA-F:]*:[0-9a-fA-F:]*:[0-9a-fA-F:]*)", re.ASCII)
# They follow the user's options, and ssh obeys the first of each. Many hosts cannot share one prompt.
_SSH_OPTIONS = "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "ServerAliveInterval=10"
# A shell that ssh starts has not activated any virtual environment, so the client's own is tried first.
_SCRIPT = 'PATH="$1:$PATH"; exec "$2" remote'


class Fleet(Struct, frozen=True):
    """What later commands remember."""

    addresses: dict[str, str] = {}  # By host, as ssh is given it: the name by which nodes reach it.
    port: int = settings.DEFAULT_PORT
    ssh: str = "ssh"
    program: str = "ringmr"

    def url_of(self, host: str) -> str:
        address = self.addresses[host]
        return settings.node_url(f"[{address}]" if ":" in address else address, self.port)

    def ssh_to(self, host: str, *options: str) -> list[str]:
        try:
            return [*shlex.split(self.ssh), *_SSH_OPTIONS, *options, "--", host]
        except ValueError as error:
            raise BadInput(f"--ssh is not a command: {error}") from None


def remembered() -> Fleet | None:
    note = registry.hosts_marker()
    return msgspec.json.decode(note.read_bytes(), type=Fleet) if note.exists() else None


def hosts_in(text: str) -> list[str]:
    hosts = list(dict.fromkeys(host.strip() for host in text.split(",")))
    for host in hosts:
        if not _HOST.fullmatch(host):
            raise BadInput(f"{host!r:.80} is not a host; write HOST or USER@HOST, with commas between them")
    return hosts


def _address_of(fleet: Fleet, host: str) -> str:
    """ssh's configuration may give a host a name that no other machine knows."""
    command = fleet.ssh_to(host, "-G")
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        raise BadInput(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise BadInput(f"{host}: {done.stderr.strip()}")
    found = re.search(r"^hostname (\S+)$", done.stdout, re.MULTILINE)
    return found[1] if found else host.rpartition("@")[2]


def fleet_with(hosts: list[str], port: int | None, ssh: str | None, program: str | None) -> Fleet:
    """The remembered hosts and these, with the remembered settings where none is given."""
    known = remembered() or Fleet()
    fleet = Fleet(known.addresses, port or known.port, ssh or known.ssh, program or known.program)
    new = {host: _address_of(fleet, host) for host in hosts}
    if len(set(new.values())) < len(new):
        raise BadInput("two of the hosts are the same machine; name each once")
    others = {host: address for host, address in known.addresses.items() if address not in new.values()}
    return replace(fleet, addresses=others | new)


class _Session:
    def __init__(self, fleet: Fleet, host: str, stack: ExitStack) -> None:
        self.host = host
        self._errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = shlex.join(["sh", "-c", _SCRIPT, "sh", str(Path(sys.executable).parent), fleet.program])
        pipe = subprocess.PIPE
        ssh = subprocess.Popen(
            [*fleet.ssh_to(host), command], stdin=pipe, stdout=pipe, stderr=self._errors, bufsize=0
        )
        self._ssh = stack.enter_context(ssh)
        assert ssh.stdin and ssh.stdout
        self._input, self._output = ssh.stdin, ssh.stdout

    def _failure(self) -> RingError:
        self.close()
        self._ssh.wait()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip().splitlines()
        advice = "; install ringmr there, or name it with --ringmr" if self._ssh.returncode == 127 else ""
        return Unavailable(f"{self.host}: {said[-1] if said else 'ssh ended with no message'}{advice}")

    def release(self) -> str:
        for line in self._output:  # A login script may print first.
            if remote.READY in line:
                return line.partition(remote.READY)[2].decode(errors="replace").strip()
        raise self._failure()

    def send(self, line: bytes) -> None:
        with suppress(BrokenPipeError):  # Reading the answer says why.
            self._input.write(line)

    def ask(self, request: Start | Stop) -> None:
        self.send(msgspec.json.encode(request) + b"\n")

    def answer(self) -> Answer:
        if not (line := self._output.readline()):
            raise self._failure()
        if (answer := msgspec.json.decode(line, type=Answer)).error:
            raise RingError(f"{self.host}: {answer.error}")
        return answer

    def close(self) -> None:
        self._input.close()


@contextmanager
def _sessions(fleet: Fleet, hosts: list[str]) -> Iterator[tuple[list[_Session], ThreadPoolExecutor]]:
    with ExitStack() as stack:
        sessions = [_Session(fleet, host, stack) for host in hosts]
        threads = stack.enter_context(ThreadPoolExecutor(len(hosts)))
        for session in sessions:
            stack.callback(session.close)  # All before any is waited for, so that the hosts undo together.
        yield sessions, threads


def up(fleet: Fleet, hosts: list[str], options: list[str], data: str | None) -> list[str]:
    """Start the nodes of `hosts` that are down: all of them, or none. Returns the URLs of `hosts`."""
    if not registry.up_marker().exists():  # Other hosts count only while their ring is up.
        fleet = replace(fleet, addresses={host: fleet.addresses[host] for host in hosts})
    elif not remembered():
        raise Conflict("`ringmr up` has started nodes on this machine; stop them first with `ringmr down`")
    token, everyone = settings.token(), list(map(fleet.url_of, fleet.addresses))
    options = [*options, f"--port={fleet.port}", f"--expect={len(everyone)}"]
    options += [f"--join={url}" for url in everyone]
    with _sessions(fleet, hosts) as (sessions, threads):
        for session in sessions:
            if (theirs := session.release()) != remote.release():
                raise Conflict(f"{session.host} has {theirs}, and this machine has {remote.release()}")
        for session in sessions:
            address, url = fleet.addresses[session.host], fleet.url_of(session.host)
            own = f"--host={address}" if settings.is_loopback(address) else f"--advertise={url}"
            session.ask(Start(address, url, token, [*options, own], data))
        # As they come, since the others would wait a long time for a node that has failed.
        for answer in as_completed(threads.submit(session.answer) for session in sessions):
            answer.result()
        registry.hosts_marker().write_bytes(msgspec.json.encode(fleet))
        registry.up_marker().write_text("\n".join(everyone))
        for session in sessions:
            session.send(remote.KEEP)
    urls = list(map(fleet.url_of, hosts))
    await_ring([], urls, token, SETTLE_SECONDS)
    return urls


def down(fleet: Fleet, hosts: list[str], purge: bool) -> tuple[int, list[RingError]]:
    """How many nodes were stopped, and what went wrong on the other hosts."""
    failures, count = dict[str, RingError](), 0
    with _sessions(fleet, hosts) as (sessions, _):
        for session in sessions:
            try:
                session.release()
            except RingError as error:
                failures[session.host] = error
        # Only now, and all at once: nodes that stop in turn hand their data to those that still run.
        reached = [session for session in sessions if session.host not in failures]
        for session in reached:
            session.ask(Stop(fleet.addresses[session.host], purge))
        for session in reached:
            try:
                count += session.answer().was_running
            except RingError as error:
                failures[session.host] = error
    if known := remembered():
        asked = {fleet.addresses[host] for host in hosts}
        others = {host: address for host, address in known.addresses.items() if address not in asked}
        if not others:
            registry.up_marker().unlink(missing_ok=True)
        if purge and others:
            registry.hosts_marker().write_bytes(msgspec.json.encode(replace(known, addresses=others)))
        elif purge:
            registry.hosts_marker().unlink()
    return count, list(failures.values())
