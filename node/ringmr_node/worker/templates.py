"""Template processes, as their node sees them, and which of them a job's workers are forked from.

A job finds imported only what it names itself, and libraries that ringmr's own code uses.
"""

import asyncio
import select
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import msgspec
import psutil

from ringmr.allocator import HUGE_PAGES
from ringmr.shipping.environments import job_variables, variables
from ringmr.shipping.versions import Inventory, inventory
from ringmr_node.worker.devices import Variables
from ringmr_node.worker.log_file import take_log
from ringmr_node.worker.protocol import End, Fork

_IDLE_SECONDS = 120.0  # A template with imports or packages ends when it has had no child for so long.
_IDLE_MAX = 6
_DEFAULTS = {
    "OMP_NUM_THREADS": "1",  # There is a worker for each core.
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # Or no template could import pyarrow.
}


def is_open(connection: socket.socket) -> bool:
    """Whether the process at its other end still lives."""
    if connection.fileno() < 0:
        return False
    poll = select.poll()
    poll.register(connection, select.POLLHUP)
    return not poll.poll(0)


class Root(NamedTuple):
    """What must be settled before a process imports anything, so that no fork can change it."""

    installed: Inventory  # What was installed beside ringmr at that time.
    packages: Path | None = None  # The folder of those that its jobs require.
    variables: Variables = ()


class Template:
    def __init__(self, stem: Path, root: Root, imports: frozenset[str]) -> None:
        self.stem = stem
        self.root = root
        self.imports = imports
        self.is_bare = False  # Whether it is the one for jobs that need nothing, which never ends.
        self.children: set[Path] = set()
        self.used = monotonic()
        self.stats: psutil.Process | None = None  # Once it serves.
        self._parent: Template | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._socket, self._theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._starting: asyncio.Task[None] | None = None

    def execute(self, budget: int, warm_up: str, common: dict[str, str]) -> None:
        command = [sys.executable, "-P", "-m", "ringmr_node.worker.forkserver"]
        environment = HUGE_PAGES | _DEFAULTS | job_variables() | variables(self.root.packages)
        with self._theirs, self.stem.with_suffix(".log").open("ab") as log:
            self._process = subprocess.Popen(
                [*command, str(self._theirs.fileno()), str(budget), warm_up],
                env=environment | common | dict(self.root.variables) | {"PYTHONHASHSEED": "0"},
                pass_fds=[self._theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def fork_from(self, parent: "Template") -> None:
        self._parent = parent
        with self._theirs:
            parent.fork(self.stem, self._theirs, sorted(self.imports - parent.imports))

    @property
    def alive(self) -> bool:
        return is_open(self._socket)

    @property
    def serves(self) -> bool:
        return self.stats is not None and self.alive

    def starting(self) -> asyncio.Task[None]:
        """Ends when it serves, or has died."""
        self._starting = self._starting or asyncio.create_task(self._hear())
        return self._starting

    async def _hear(self) -> None:
        self._socket.setblocking(False)
        with suppress(OSError, psutil.Error):
            if pid := await asyncio.get_running_loop().sock_recv(self._socket, 4):
                self.stats = psutil.Process(int.from_bytes(pid))
            self._socket.settimeout(1)  # It reads at once, so only a burst of requests makes one wait.

    def last_words(self) -> str:
        return take_log(str(self.stem.with_suffix(".log")), 4096)

    def fork(self, stem: Path, connection: socket.socket, imports: list[str] | None = None) -> None:
        """If this template has died, the child's connection just closes."""
        stem.with_suffix(".log").touch()
        self.children.add(stem)
        with suppress(OSError):
            request = msgspec.msgpack.encode(Fork(str(stem), imports))
            socket.send_fds(self._socket, [request], [connection.fileno()])

    def end(self, stem: Path) -> None:
        stem.with_suffix(".log").unlink(missing_ok=True)
        self.children.discard(stem)
        self.used = monotonic()
        with suppress(OSError):
            self._socket.send(msgspec.msgpack.encode(End(str(stem))))

    def close(self) -> None:
        if self._starting:
            self._starting.cancel()
        self._socket.close()
        if self._parent:
            self._parent.end(self.stem)
        elif self._process:
            self._process.terminate()
            self._process.poll()  # If it has not ended yet, subprocess reaps it at the next start of one.
            self.stem.with_suffix(".log").unlink(missing_ok=True)


def _of_ringmr(installed: Inventory) -> set[str]:
    return {name for name, _ in installed if name.startswith("ringmr-")}


class Templates:
    def __init__(
        self,
        new_stem: Callable[[], Path],
        budget: int,
        warm_up: str,
        imports_ahead: bool,
        variables: dict[str, str],
    ) -> None:
        self._variables = variables
        self.all: dict[tuple[Root, frozenset[str]], Template] = {}
        self._new_stem = new_stem
        self._budget = budget
        self._warm_up = warm_up
        self._imports_ahead = imports_ahead
        self._common: frozenset[str] = frozenset()
        self._installed = inventory()

    def installed(self) -> Inventory:
        """After an install, new jobs get new templates. The old ones have the old versions loaded.

        A new version of ringmr itself waits for a restart, since workers must match their node.
        """
        found = inventory()
        if found is not self._installed and _of_ringmr(found) == _of_ringmr(self._installed):
            self._installed = found
            for each in self.all.values():
                each.is_bare &= each.root.installed == found
        return self._installed

    def root(self, root: Root) -> Template:
        """The one that has imported only what every worker needs."""
        key = root, frozenset[str]()
        if key in self.all and not self.all[key].alive:
            self._remove(self.all[key])
        if key not in self.all:
            self.all[key] = Template(self._new_stem(), *key)
            self.all[key].is_bare = root == Root(self._installed)
            self.all[key].execute(self._budget, self._warm_up, self._variables)
        return self.all[key]

    def note_common(self, modules: Iterable[str]) -> None:
        """Modules of ours, or that ours use, which a worker had to import."""
        self._common = self._common.union(modules)

    async def template_for(self, kind: Root, imports: Iterable[str] | None) -> Template:
        """Waits only for what the job would have to import anyway."""
        root, named = self.root(kind), frozenset(imports or ())
        if root.stats is None:
            await asyncio.wait([root.starting()])
        if imports is None or not (self._imports_ahead and root.serves):
            return root
        wanted = named | self._common
        nearest = self._nearest(root, wanted)
        if nearest.imports != wanted and (kind, wanted) not in self.all:
            self.all[kind, wanted] = Template(self._new_stem(), kind, wanted)
            self.all[kind, wanted].fork_from(nearest)
            self.all[kind, wanted].starting()
        if not named <= nearest.imports:
            await asyncio.wait([self.all[kind, wanted].starting()])
        return self._nearest(root, wanted)

    def _nearest(self, root: Template, wanted: frozenset[str]) -> Template:
        fitting = (
            each
            for each in self.all.values()
            if each.root == root.root and each.imports <= wanted and each.serves
        )
        return max(fitting, key=lambda each: len(each.imports), default=root)

    def trim(self, everything: bool = False) -> bool:
        """End the one that has been idle longest, if it is due. One that died is retried only then."""
        idle = [
            each
            for each in self.all.values()
            if not each.is_bare and not each.children and each.starting().done()
        ]
        oldest = min(idle, key=lambda each: each.used, default=None)
        if oldest and (everything or len(idle) > _IDLE_MAX or monotonic() - oldest.used > _IDLE_SECONDS):
            self._remove(oldest)
            self._common = self._common.intersection(name for _, names in self.all for name in names)
            return True
        return False

    def _remove(self, template: Template) -> None:
        del self.all[template.root, template.imports]
        template.close()

    def close(self) -> None:
        for template in list(self.all.values()):
            self._remove(template)
