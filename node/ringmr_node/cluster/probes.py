"""The messages by which nodes probe each other and pass on news of members."""

from msgspec import Struct

from ringmr_node.cluster.members import Member
from ringmr_node.cluster.network import Request


class Pong(Struct, array_like=True):
    news: list[Member]
    digest: int


class Ping(Request[Pong], frozen=True):
    lane = "probe"
    direct = True
    sender: Member
    target: Member  # As the sender knows it, so that it can object.


class PingFor(Request[Pong], frozen=True):
    lane = "probe"
    direct = True
    ping: Ping


class News(Request[None], frozen=True):
    lane = "probe"
    members: list[Member]


class RollCall(Request[Member], frozen=True):
    lane = "probe"
    seconds = 1.0
    sender: Member


class SwapMembers(Request[list[Member]], frozen=True):
    members: list[Member]
