"""Passes that stand in for the token: in a browser, and for whatever scrapes the metrics.

A browser's pass names its kind and its end, and the token signs both. A ticket travels in a link, and is
good for nothing but a session. A session cannot be renewed. A cookie is for programs that trade their
password for one, and is good only on the routes that say so.
"""

import hmac
import re
import time
from typing import Literal

Kind = Literal["ticket", "session", "cookie"]
SECONDS: dict[Kind, int] = {"ticket": 15 * 60, "session": 24 * 3600, "cookie": 24 * 3600}


def _signed(token: str, kind: Kind, end: int) -> str:
    claim = f"{kind}.{end}"
    return f"{claim}.{hmac.digest(token.encode(), f'dashboard {claim}'.encode(), 'sha256')[:16].hex()}"


def issue(token: str, kind: Kind, now: float) -> str:
    return _signed(token, kind, int(now) + SECONDS[kind])


def is_valid(given: str, token: str, kind: Kind, now: float) -> bool:
    found = re.fullmatch(r"[a-z]+\.([0-9]{1,12})\.[0-9a-f]+", given)
    end = int(found[1]) if found else 0
    return now < end and hmac.compare_digest(given, _signed(token, kind, end))


def metrics_token(token: str) -> str:
    """It reads /metrics and nothing else, for as long as the token lasts."""
    return f"metrics.{hmac.digest(token.encode(), b'metrics', 'sha256')[:24].hex()}"


def link(url: str, token: str) -> str:
    """Browsers send a fragment to no server, so the ticket reaches neither a log nor a Referer header."""
    return f"{url}/#{issue(token, 'ticket', time.time())}"
