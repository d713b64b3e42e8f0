"""Describing an exception in a job's code the way its author wants to read it."""

import json
import os
import traceback
from typing import Any

import msgpack

from ringmr.data.encoding.text import to_json
from ringmr.errors import RingError

RECORD_BYTES_MAX = 64 << 10  # A larger record is reported by its start.
_TEXT_MAX = 16 << 10
_ENTRY_MAX = 1000  # Of one frame or message in a traceback, so that a long message crowds out no frame.
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_OUR_PATHS = tuple(
    os.path.join(_PACKAGE, name)
    for name in ("operators/", "data/", "shipping/", "spark/", "disk.py", "inline.py")
)


def is_jobs_frame(frame: traceback.FrameSummary) -> bool:
    ours = frame.filename.startswith(_OUR_PATHS) or "ringmr_node" in frame.filename.split(os.sep)
    return not ours and not frame.filename.startswith("<frozen ")


def describe(error: BaseException) -> tuple[str, str]:
    """The message, and the traceback without the engine's own frames."""
    report = traceback.TracebackException.from_exception(error)
    _keep_jobs_frames(report)
    message = str(error) if isinstance(error, RingError) else "".join(report.format_exception_only()).strip()
    frames = "".join(_shortened(each, _ENTRY_MAX) for each in report.format()) if report.stack else ""
    return _sendable(_shortened(message, _TEXT_MAX)), _sendable(_shortened(frames, _TEXT_MAX))


def _shortened(text: str, length: int) -> str:
    """Without its middle."""
    if len(text) <= length:
        return text
    kept = length // 2 - 30  # The note needs room too.
    return f"{text[:kept]} [... {len(text) - 2 * kept:,} characters left out ...] {text[-kept:]}"


def _keep_jobs_frames(report: traceback.TracebackException) -> None:
    """Also in the exceptions that it names as its cause, its context or its members."""
    reports = [report]
    while reports:
        each = reports.pop()
        each.stack[:] = [frame for frame in each.stack if is_jobs_frame(frame)]
        reports += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])


def _sendable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def plain_record(record: Any) -> Any:
    """The record as JSON data of bounded size, which any client can be given."""
    try:
        text = to_json(record)
        if len(text) <= RECORD_BYTES_MAX:
            plain = json.loads(text)
            msgpack.packb(plain)  # Big ints and lone surrogates cannot travel between nodes.
            return plain
    except (ValueError, OverflowError, RecursionError):
        pass
    return _sendable((record if isinstance(record, str) else repr(record))[: RECORD_BYTES_MAX // 4])
