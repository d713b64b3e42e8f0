"""Starting a streaming job's programs: their variables, and what they report on stderr."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping

from ringmr.compute.flow.piping import Command, piped
from ringmr.context import count
from ringmr.errors import JobFailed
from ringmr.streaming.aggregate import aggregated
from ringmr.streaming.settings import OLDER_NAMES, Settings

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
    """For the programs of one task, which run in the current folder."""

    def __init__(
        self, settings: Settings, environment: Mapping[str, str], job: str, is_map: bool, number: int
    ) -> None:
        task = f"{job}_{'m' if is_map else 'r'}_{number:06}"
        known = {
            "mapreduce.job.id": f"job_{job}",
            "mapreduce.job.reduces": str(settings.reduces),
            "mapreduce.task.attempt.id": f"attempt_{task}_0",
            "mapreduce.task.id": f"task_{task}",
            "mapreduce.task.ismap": str(is_map).lower(),
            "mapreduce.task.partition": str(number),
        }
        self._checks_status = settings.checks_status
        self._environment = {
            **os.environ,
            "PWD": os.getcwd(),
            **_variables({**settings.given, **known}),
            **environment,
        }
        self._environment["PATH"] = os.pathsep.join([os.getcwd(), self._environment.get("PATH", os.defpath)])

    def run(
        self, role: str, command: Command | None, chunks: Iterable[bytes], file: str | None = None
    ) -> Iterator[bytes]:
        if command is None or command == ["aggregate"]:
            yield from chunks if command is None else aggregated(chunks)
            return
        environment = self._environment | _variables({"mapreduce.map.input.file": file} if file else {})
        try:
            yield from piped(command, chunks, environment, _report, check=self._checks_status, role=role)
        except JobFailed as error:
            raise JobFailed(error.message, file=error.file or file, record=error.record) from None
