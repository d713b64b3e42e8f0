"""Keeping the secrets that a URL may hold, a password and a signed query, out of messages and names."""

import re
from urllib.parse import unquote

_PARTS = re.compile(
    r"""
    (?P<scheme>(?:(?P<web>(?i:https?))|[A-Za-z][A-Za-z0-9+]+):/+) # pathlib leaves one slash.
    (?:(?P<user>[^/?#]* | [^/:@\[]*:(?!\d+(?:[/?#]|$))[^@]*(?:@[^/?#]*)?)@)?  # Perhaps unescaped.
    (?P<place>.*?)
    (?:[?#](?P<query>(?(web).*|[^/]*=.*)))?  # Elsewhere, a ? may be part of a glob or a key.
    """,
    re.VERBOSE | re.DOTALL,
)


def shown(given: str) -> str:
    """A URL without its user and its query. Anything else is unchanged."""
    parts = _PARTS.fullmatch(given)
    return parts["scheme"] + parts["place"] if parts else given


def user_of(url: str) -> str | None:
    """As `user:password`, still escaped."""
    parts = _PARTS.fullmatch(url)
    return parts["user"] if parts else None


def gives_away(url: str, message: str) -> bool:
    """Whether a library's message has any part of what `shown` leaves out."""
    parts = _PARTS.fullmatch(url)
    hidden = f"{parts['user'] or ''}&{parts['query'] or ''}" if parts else ""
    return any(each in message or unquote(each) in message for each in re.findall(r"[^&:/?#@\s]+", hidden))


def is_url(given: object) -> bool:
    return isinstance(given, str) and re.match(r"[A-Za-z][A-Za-z0-9+]+://", given) is not None
