"""What Python would finish as it exits: a job's open files, and its `atexit` handlers.

Most workers have neither, and are just killed, which is much quicker.
"""

import atexit
import gc
import io
import os
import weakref
from contextlib import suppress
from typing import Any

_BUFFERED = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom
_LAYERS: dict[type, int] = {io.TextIOWrapper: 0, io.BufferedWriter: 2, io.BufferedRandom: 2, io.FileIO: 3}


def _descriptors() -> int:
    return len(os.listdir("/proc/self/fd"))


def _close_files() -> None:
    """Text and compression first, since they write to the others."""
    files = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    for file in sorted(files, key=lambda file: _LAYERS.get(type(file), 1)):
        with suppress(ValueError):
            file.close()


def _finalizers() -> set[object]:
    """Those that would run at exit. Their one handler stays registered when they are all gone."""
    return {each for each in list(weakref.finalize._registry) if each.atexit}  # type: ignore[attr-defined]


class ExitWork:
    def __init__(self) -> None:
        self._descriptors = _descriptors()
        self._finalizers = _finalizers()
        self._has_handlers = False
        register = atexit.register
        register(_close_files)  # The first to be registered runs last.

        def noting(function: Any, /, *arguments: Any, **named: Any) -> Any:
            self._has_handlers |= getattr(function, "__self__", None) is not weakref.finalize
            return register(function, *arguments, **named)

        atexit.register = noting

    def flush(self) -> bool:
        """Write out what open files hold, before a task counts as done. Says whether more is left to do."""
        if has_files := _descriptors() > self._descriptors:
            for file in [each for each in gc.get_objects() if type(each) in _BUFFERED]:
                with suppress(ValueError):  # It is closed.
                    file.flush()
        return has_files or self._has_handlers or not _finalizers() <= self._finalizers
