"""A job's environment variables, whose values are secrets: checking them, and hiding them in text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.reports import Failure

MASK = "***"
BYTES_MAX = 128_000  # In all. The kernel starts no program with a much longer variable.
_LENGTH_MIN = 4  # A shorter value, such as "1", is in every log by chance.
_PART_LENGTH = 8  # Any part so long is hidden too, since a value may have been cut short or escaped.


def checked_variables(given: Any) -> dict[str, str]:
    """No error shows a value."""
    if not isinstance(given, Mapping):
        raise BadInput(f"`env` is a dict of names and values, not a {type(given).__name__}")
    for name, value in given.items():
        if not (isinstance(name, str) and name and name.isprintable() and "=" not in name):
            raise BadInput("a name in `env` is a str that is not empty, and has no = or control character")
        if not isinstance(value, str):
            raise BadInput(f"the value of {name:.100} in `env` must be a str, not {type(value).__name__}")
        if re.search("[\0\ud800-\udfff]", value):
            raise BadInput(f"the value of {name:.100} in `env` must be UTF-8 text with no NUL")
    if sum(len(f"{name}={value}".encode()) for name, value in given.items()) > BYTES_MAX:
        raise BadInput(f"`env` may hold {BYTES_MAX:,} bytes; send larger data with `files`")
    return dict(given)


class Mask:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = [value for value in values if len(value) >= _LENGTH_MIN]
        self._parts: dict[int, set[str]] = {}  # By their length.
        for form in {form for value in self._values for form in (value, repr(value)[1:-1])}:
            length = min(len(form), _PART_LENGTH)
            parts = (form[at : at + length] for at in range(len(form) - length + 1))
            self._parts.setdefault(length, set()).update(parts)

    def __bool__(self) -> bool:
        return bool(self._values)

    def finds(self, data: bytes) -> bool:
        return any(value.encode() in data for value in self._values if len(value) >= _PART_LENGTH)

    def text(self, text: str) -> str:
        found = sorted(
            (at, at + length)
            for length, parts in self._parts.items()
            for at in range(len(text) - length + 1)
            if text[at : at + length] in parts
        )
        kept, end = list[str](), 0
        for start, stop in found:
            if start > end or not kept:
                kept += text[end:start], MASK
            end = max(end, stop)
        return "".join(kept) + text[end:]

    def data(self, value: Any) -> Any:
        """Of plain JSON data."""
        if isinstance(value, dict):
            return {self.data(name): self.data(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self.data(each) for each in value]
        return self.text(value) if isinstance(value, str) else value

    def failure(self, failure: Failure) -> Failure:
        shown = "message", "traceback", "record", "log"
        return replace(failure, **{name: self.data(getattr(failure, name)) for name in shown})
