"""Starting a streaming job's programs: their variables, and what they report on stderr."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from string import Template
from tempfile import TemporaryDirectory

from ringmr.context import count
from ringmr.errors import JobFailed
from ringmr.operators.flow.piping import Command, piped
from ringmr.shipping.bundle import working_in
from ringmr.streaming.settings import OLDER_NAMES, Settings
from ringmr_node.frontends.streaming.lines import with_newlines

_COUNTER = re.compile(r"^reporter:counter:([^,\n]*),([^,\n]*), *([-+]?[0-9]{1,19})\s*?\n", re.MULTILINE)
_STATUS = re.compile(r"^reporter:status:", re.MULTILINE)


def _report(lines: bytes) -> None:
    text = lines.decode(errors="replace")
    if "reporter:" in text:
        for group, name, amount in _COUNTER.findall(text):
            count(f"{group}.{name}", int(amount))
        text = _STATUS.sub("status: ", _COUNTER.sub("", text))
    sys.stderr.write(text)


def _variables(settings: Mapping[str, str]) -> dict[str, str]:
    older = {OLDER_NAMES[name]: value for name, value in settings.items() if name in OLDER_NAMES}
    return {re.sub("[^0-9A-Za-z]", "_", name): value for name, value in (older | dict(settings)).items()}


class Launcher:
    """For the programs of one task. Each works in a new folder in `scratch`, with links to the `files`."""

    def __init__(
        self,
        settings: Settings,
        environment: Mapping[str, str],
        job: str,
        is_map: bool,
        files: str,
        scratch: str,
    ) -> None:
        self._settings = settings
        self._job = job
        self._is_map = is_map
        self._files = files
        self._scratch = scratch
        inherited = dict(os.environ)
        of_phase = settings.map_environment if is_map else settings.reduce_environment
        expanded = {
            name: Template(value).safe_substitute(defaultdict(str, inherited))
            for name, value in of_phase.items()
        }
        self._inherited = inherited | expanded | _variables(settings.given)
        self._chosen = environment

    def _environment(self, number: int, file: str | None, folder: str) -> dict[str, str]:
        task = f"{self._job}_{'m' if self._is_map else 'r'}_{number:06}"
        known = {
            "mapreduce.job.id": f"job_{self._job}",
            "mapreduce.job.reduces": str(self._settings.reduces),
            "mapreduce.task.attempt.id": f"attempt_{task}_0",
            "mapreduce.task.id": f"task_{task}",
            "mapreduce.task.ismap": str(self._is_map).lower(),
            "mapreduce.task.partition": str(number),
        }
        if file:
            known["mapreduce.map.input.file"] = file
        environment = {**self._inherited, "PWD": folder, **_variables(known), **self._chosen}
        return environment | {"PATH": os.pathsep.join([folder, environment.get("PATH", os.defpath)])}

    def run(
        self,
        role: str,
        command: Command | None,
        chunks: Iterable[bytes],
        number: int,
        file: str | None = None,
    ) -> Iterator[bytes]:
        """To the program, `number` is that of its task."""
        if command is None:
            yield from chunks
            return
        with TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            for name in os.listdir(self._files):
                os.symlink(os.path.join(self._files, name), os.path.join(folder, name))
            environment = self._environment(number, file, folder)
            output = piped(
                command, chunks, environment, _report, check=self._settings.checks_status, role=role
            )
            try:
                with working_in(folder):  # The program starts when its output is first asked for.
                    first = list(islice(output, 1))
                yield from map(with_newlines, chain(first, output))
            except JobFailed as error:
                raise JobFailed(error.message, file=error.file or file, record=error.record) from None
