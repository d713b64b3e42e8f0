"""ringmr, on a temporary ring."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.engines.base import Engine
from benchmarks.rings import local_ring, node_pids, send
from benchmarks.workloads.shapes import Workload


class FromFiles(Engine):
    """Tasks read the files where they lie."""

    def __init__(self, resources: ExitStack, **ring_options: Any) -> None:
        self._ring = resources.enter_context(local_ring(**ring_options))
        self._left_behind: list[str] = []

    def run(self, workload: Workload, sources: list[Any]) -> Any:
        return list(workload.job(self._submit, sources).result())

    @contextmanager
    def prepared(self, workload: Workload, files: list[Path]) -> Iterator[Callable[[], Any]]:
        sources = [self._source(file) for file in files]
        yield lambda: self.run(workload, sources)
        while self._left_behind:  # Results are kept for a day, and a whole suite's would fill a small disk.
            send(self._ring, "DELETE", self._left_behind.pop())

    def pids(self) -> list[int]:
        return node_pids(self._ring)

    def _source(self, file: Path) -> Path | str:
        os.utime(file, (0, 0))  # A file that was just written may still grow, so it would be uploaded.
        return file

    def _submit(self, source: Any, build: Callable[[list[Any]], Any] | None = None, **options: Any) -> Any:
        """With `build`, the job is the Dataset that it makes from one for each source."""
        options["will_wait"] = True
        if build:
            job = build([self._ring.dataset(each) for each in source]).submit(**options)
        else:
            job = self._ring.submit(source, **options)
        self._left_behind.append(f"/jobs/{job.id}")
        return job


class FromStored(FromFiles):
    """The input is a dataset before the clock starts."""

    def _source(self, file: Path) -> Path | str:
        self._ring.put(file.stem, str(file), overwrite=True)
        self._left_behind.append(f"/datasets/{file.stem}")
        return file.stem
