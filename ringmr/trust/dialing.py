"""How a client or a peer checks the node that it calls. Loopback needs no TLS, which is slow to import."""

from typing import Any

from ringmr.errors import Unauthorized
from ringmr.settings import TLS_NAME


def tls_options(url: str, token: str) -> dict[str, Any]:
    """The keywords with which asyncio and aiohttp check that a node has the token."""
    if not url.startswith("https:"):
        return {}
    from ringmr.trust.tls import client_context

    return {"ssl": client_context(token), "server_hostname": TLS_NAME}


def unproven(url: str) -> Unauthorized:
    return Unauthorized(
        f"{url} did not prove that it has this token; `ringmr token` prints it on a node's machine"
    )
