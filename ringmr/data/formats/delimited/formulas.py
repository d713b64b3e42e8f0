"""Text that a spreadsheet would run as a formula is written with an apostrophe in front, and read without."""

import re

_START = r"\s*[-+=@]|[\t\r]"
_NUMBER = r"[-+]?[\d.,]*"  # No formula, though it starts like one.

FIRST_BYTES = b"'-+=@ \t\r\n\f"  # No other begins a formula, guarded or bare.
BARE = rf"^(?:{_START})"
HARMLESS = rf"^{_NUMBER}$"
GUARDED = rf"^'('*(?:{_START}))"
# What stands between two apostrophes, such as '-', is more likely quoted than guarded.
SURELY_GUARDED = rf"(?s)^'+(?:{_START})(?:.*[^'])?$"

_needs_guard = re.compile(rf"(?!{_NUMBER}\Z)'*(?:{_START})", re.ASCII).match


def guarded(text: str) -> str:
    return f"'{text}" if _needs_guard(text) else text


def unguarded(text: str) -> str:
    return text[1:] if re.match(SURELY_GUARDED, text) else text
