"""Perl-compatible regular expressions on Python's `re`, which would read some of them as something else."""

import re

_SPACE = r"\t-\r\x20"
_CLASSES = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:ascii:]": r"\x00-\x7f",
    "[:blank:]": r"\t\x20",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:digit:]": "0-9",
    "[:graph:]": "!-~",
    "[:lower:]": "a-z",
    "[:print:]": r"\x20-~",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": _SPACE,
    "[:upper:]": "A-Z",
    "[:word:]": "0-9A-Z_a-z",
    "[:xdigit:]": "0-9A-Fa-f",
    r"\d": "0-9",
    r"\s": _SPACE,
    r"\w": "0-9A-Z_a-z",
    r"\v": r"\n-\r\x85\u2028-\u2029",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\S": r"\x00-\x08\x0e-\x1f!-\U0010ffff",
    r"\W": r"\x00-/:-@\[-\^`{-\U0010ffff",
}
_OUTSIDE = {
    **{escape: f"(?a:{escape})" for escape in (r"\b", r"\B", r"\d", r"\D", r"\s", r"\S", r"\w", r"\W")},
    r"\v": "[" + _CLASSES[r"\v"] + "]",
    r"\z": r"\Z",
    r"\Z": r"(?=\n?\Z)",
    "{,": r"\{,",
    "(?<": "(?P<",
}
_TOKEN = re.compile(r"\\.|\{,|\(\?<(?=\w)|(\[\^?+)(\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+)\]", re.DOTALL)
_MEMBER = re.compile(r"\[:\^?\w+:\]|\\.|[\[&|~]", re.DOTALL)


def _member(found: re.Match[str]) -> str:
    member = found[0]
    if member.startswith("[:") and member not in _CLASSES:
        raise re.error(f"{member} is not supported")
    return re.escape(member) if len(member) == 1 else _CLASSES.get(member, member)


def _token(found: re.Match[str]) -> str:
    if found[1]:
        return f"{found[1]}{_MEMBER.sub(_member, found[2])}]"
    return _OUTSIDE.get(found[0], found[0])


def compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Raises `re.error`, also for what only PCRE has."""
    return re.compile(_TOKEN.sub(_token, pattern), flags)
