"""Signing a browser in.

A browser gets no cookie. It would send one to every port of the host, and with requests that other sites
cause. The page keeps its session itself, and sends it as a bearer credential.
"""

import hmac
import time

from aiohttp import web
from msgspec import Struct

from ringmr.errors import Unauthorized
from ringmr.model.limits import PUBLIC_BODY_BYTES_MAX
from ringmr.trust.signin import is_valid, issue
from ringmr_node.web.description import described, description_of
from ringmr_node.web.requests import COOKIE, TOKEN, body_of, is_from_browser, reply

routes = web.RouteTableDef()


class Session(Struct, frozen=True):
    session: str


def has_session(request: web.Request) -> bool:
    given = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return is_valid(given, request.app[TOKEN], "session", time.time())


def has_cookie(request: web.Request) -> bool:
    description = description_of(request.match_info.handler)
    if not (description and description.takes_cookie) or is_from_browser(request):
        return False
    return is_valid(request.cookies.get(COOKIE, ""), request.app[TOKEN], "cookie", time.time())


@routes.post("/signin")
@described({200: Session}, body={"text/plain": str}, errors=[Unauthorized], public=True)
async def sign_in(request: web.Request) -> web.Response:
    """Trade the token, or the ticket in a sign-in link, for a session that serves as the token for a day."""
    token, given = request.app[TOKEN], (await body_of(request, PUBLIC_BODY_BYTES_MAX)).strip()
    is_ticket = is_valid(given.decode(errors="replace"), token, "ticket", time.time())
    if not (is_ticket or hmac.compare_digest(given, token.encode())):
        raise Unauthorized(
            "the link has expired, or is another ring's; `ringmr dashboard` prints a new one"
            if given.startswith(b"ticket.")
            else "that is not this ring's token; `ringmr token` prints it on a node's machine"
        )
    return reply(request, Session(issue(token, "session", time.time())))
