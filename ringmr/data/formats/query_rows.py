"""A query's result as tuples."""

from typing import Any

from ringmr.data.encoding.blocks import unpack
from ringmr.extras import require


def rows_in(block: bytes, exact: bool = False) -> list[tuple[Any, ...]]:
    """A block of a query's result. With `exact`, a time that Python would round comes as text."""
    require("pyarrow", "reading a query's result")
    from ringmr.data.formats import arrow
    from ringmr.data.formats.values import columns_as_values

    tables = (arrow.decode(content) for _, content in unpack(block)[1])
    return [row for table in tables for row in zip(*columns_as_values(table, exact), strict=True)]
