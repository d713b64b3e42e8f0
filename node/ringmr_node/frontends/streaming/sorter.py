"""Sorting and merging lines with the system's `sort`, which spills to disk past the memory it is given.

The exchange's own sort would need a Python step for each line to honour options such as `-k2,2nr`.
"""

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator

from ringmr.disk import check_free_space
from ringmr.errors import JobFailed
from ringmr.operators.flow.piping import piped

_BUFFER = "16M"  # Fits any worker's budget. A larger one is slower, since it misses the processor's cache.
# Whole lines sort much faster than keys do, and in their keys' order once the tab is the lowest byte.
_TAB_FIRST = bytes.maketrans(b"\t" + bytes(range(9)), bytes(range(10)))
_TAB_BACK = bytes.maketrans(bytes(range(10)), b"\t" + bytes(range(9)))


class Sorter:
    def __init__(self, options: list[str], folder: str) -> None:
        """With no options, lines go by what comes before their first tab."""
        self._tables = (None, None) if options else (_TAB_FIRST, _TAB_BACK)
        self._command = ["sort", f"-S{_BUFFER}", "-T", folder, *options]
        self._folder = folder

    def sorted(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        return self._run([], self._prepared(chunks))

    def merged(self, runs: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
        """Each run is in order already."""
        names = []
        for run in runs:
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.writelines(self._prepared(run))
            names.append(os.fsencode(file.name) + b"\0")
        return self._run(["-m", "--files0-from=-"], names) if names else iter(())

    def _prepared(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            check_free_space(self._folder, len(chunk))
            yield chunk.translate(self._tables[0])

    def _run(self, options: list[str], chunks: Iterable[bytes]) -> Iterator[bytes]:
        said: list[bytes] = []
        try:
            for chunk in piped([*self._command, *options], chunks, os.environ | {"LC_ALL": "C"}, said.append):
                yield chunk.translate(self._tables[1])
        except JobFailed:
            if b"No space left" in b"".join(said):  # Another node may have room.
                raise OSError(errno.ENOSPC, "the disk is full") from None
            raise
