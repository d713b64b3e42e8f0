"""What a node and the worker that answers a catalog query say to each other."""

from msgspec import Struct

from ringmr_node.frontends.sql.model import Table
from ringmr_node.frontends.sql.postgres.data_types import Column
from ringmr_node.frontends.sql.postgres.statements.commands import Login


class Relation(Struct, frozen=True, array_like=True):
    """A dataset, or a bucket, whose size is not known."""

    name: str
    records: int | None = None
    size: int | None = None


class Facts(Struct, frozen=True):
    login: Login
    settings: dict[str, str] = {}
    cursors: list[str] = []
    statements: list[str] = []
    relations: list[Relation] = []
    tables: dict[str, Table] = {}  # The relations whose columns have been looked up so far.


class Answer(Struct, frozen=True):
    columns: list[Column] = []
    block: bytes = b""
    count: int = 0
    needs: list[str] = []  # If there are any, it is no answer: ask again with the columns of these relations.
