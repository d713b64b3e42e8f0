"""Fetching a stream in a thread, while its reader works on what has come."""

import threading
from collections import deque
from collections.abc import Generator
from contextlib import closing

from ringmr.data.filesystems.files import Pulled

AHEAD_BYTES_MIN = 256 << 10  # It grows with what has been read, so a reader that soon stops wastes little.
AHEAD_BYTES_MAX = 16 << 20


class ReadAhead(Pulled):
    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._queue = queue = _Queue()
        super().__init__(queue.take)
        # The thread does not refer to this file, so one that is dropped is closed, and ends the thread.
        threading.Thread(target=queue.fill, args=[chunks], daemon=True).start()

    def close(self) -> None:
        self._queue.end(ValueError("the stream is closed"))
        super().close()


class _Queue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._chunks: deque[bytes] = deque()
        self._fetched = self._taken = 0
        self._has_ended = False
        self._error: BaseException | None = None

    def fill(self, chunks: Generator[bytes, None, None]) -> None:
        try:
            with closing(chunks):
                for chunk in chunks:
                    with self._changed:
                        self._chunks.append(chunk)
                        self._fetched += len(chunk)
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: self._has_ended or self._has_room())
                        if self._has_ended:
                            return
        except BaseException as error:
            self.end(error)
        else:
            self.end(None)

    def _has_room(self) -> bool:
        return self._fetched - self._taken < min(AHEAD_BYTES_MIN + 2 * self._taken, AHEAD_BYTES_MAX)

    def end(self, error: BaseException | None) -> None:
        with self._changed:
            self._has_ended, self._error = True, error
            self._changed.notify_all()

    def take(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._chunks or self._has_ended)
            if self._chunks:
                self._taken += len(self._chunks[0])
                self._changed.notify_all()
                return self._chunks.popleft()
            if self._error:
                raise self._error
            return b""
