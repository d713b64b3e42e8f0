"""`_all_docs`: a database's documents in the order of their ids' code points."""

from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec
from msgspec import Raw

from ringmr.errors import BadInput
from ringmr.model.buckets import BATCH_KEYS, KEY_BYTES_MAX, Selection
from ringmr_node.frontends.couchdb.documents import Database, Found
from ringmr_node.frontends.couchdb.requests import Query
from ringmr_node.web.decoding import from_json

_COUNTED_MAX = (
    BATCH_KEYS  # With more ids before the first row, `offset` is null: they would have to be listed.
)
_ABOVE_ALL = "\U0010ffff" * (KEY_BYTES_MAX // 4)
_encode = msgspec.json.encode


def _bound(key: Raw) -> str | None:
    """As in a view, what is no string comes before all ids, or after them if it is an array or an object."""
    if not key:
        return None
    value = from_json(key, object, "a key")
    return value if isinstance(value, str) else _ABOVE_ALL if isinstance(value, list | dict) else ""


def _range(query: Query) -> Selection:
    first = _bound(query.startkey) if query.startkey else query.startkey_docid
    last = _bound(query.endkey) if query.endkey else query.endkey_docid
    low, high = (last, first) if query.descending else (first, last)
    if low is not None and high is not None and low > high:
        raise BadInput(
            "no rows can match the key range; swap `startkey` and `endkey`, or change `descending`"
        )
    has_low, has_high = query.inclusive_end or not query.descending, query.inclusive_end or query.descending
    start = "" if low is None else low if has_low else low + "\0"
    return Selection(start=start, end=high + "\0" if high is not None and has_high else high)


async def _ids(
    database: Database, designs: list[str], chosen: Selection, limit: int = 1 << 62
) -> AsyncGenerator[list[str], None]:
    """In ascending order. At least the first `limit`."""
    designs = chosen.among(designs)
    async for page in database.buckets.scan(database.name, chosen, False, limit):
        if ids := [item.key for item in page]:
            due = [id for id in designs if id <= ids[-1]]
            designs = designs[len(due) :]
            yield sorted({*ids, *due})
    yield designs


async def _window(database: Database, designs: list[str], query: Query) -> AsyncGenerator[list[str], None]:
    """The ids of the rows. Keys are listed only forwards, so a descending range is read to its end."""
    skip, stop = query.skip, query.skip + (1 << 61 if query.limit is None else query.limit)
    if query.descending:
        last = deque[str](maxlen=stop)
        async for ids in _ids(database, designs, _range(query)):
            last += ids
        yield list(reversed(last))[skip:]
        return
    async for ids in _ids(database, designs, _range(query), stop):
        yield ids[max(0, skip) : max(0, stop)]
        skip, stop = skip - len(ids), stop - len(ids)


async def _offset(database: Database, designs: list[str], query: Query, total: int) -> int | None:
    chosen, count = _range(query), 0
    before = Selection(start=chosen.end or "") if query.descending else Selection(end=chosen.start)
    if chosen.end is not None if query.descending else chosen.start:
        async for ids in _ids(database, designs, before, _COUNTED_MAX + 1):
            count += len(ids)
    return None if count > _COUNTED_MAX else min(total, count + query.skip)


def _row(key: bytes, found: Found | None, with_document: bool) -> bytes:
    if found is None:
        return b'{"key":%b,"error":"not_found"}' % key
    value = {"rev": found.rev} if found.text else {"rev": found.rev, "deleted": True}
    document = b',"doc":%b' % (found.text or b"null") if with_document else b""
    return b'{"id":%b,"key":%b,"value":%b%b}' % (key, key, _encode(value), document)


async def _rows_of_range(
    database: Database, designs: list[str], query: Query
) -> AsyncGenerator[list[bytes], None]:
    async for ids in _window(database, designs, query):
        while ids:
            found = await database.read_some(ids)
            live = ((id, each) for id, each in zip(ids, found, strict=False) if each and each.text)
            yield [_row(_encode(id), each, query.include_docs) for id, each in live]
            ids = ids[len(found) :]


async def _rows_of_keys(
    database: Database, keys: list[Raw], query: Query
) -> AsyncGenerator[list[bytes], None]:
    keys = (keys[::-1] if query.descending else keys)[query.skip :][: query.limit]
    values = from_json(_encode(keys), list[object], "`keys`")
    ids = [each if isinstance(each, str) and len(each.encode()) <= KEY_BYTES_MAX else "" for each in values]
    while ids:
        found = await database.read_some(ids)
        rows = zip(keys, ids, found, strict=False)
        yield [_row(bytes(key), each if id else None, query.include_docs) for key, id, each in rows]
        keys, ids = keys[len(found) :], ids[len(found) :]


async def reply_to(database: Database, query: Query) -> AsyncGenerator[bytes, None]:
    if query.reduce or query.group or query.group_level:
        raise BadInput("`reduce`, `group` and `group_level` are invalid where nothing is reduced")
    if query.keys is not None and (query.startkey or query.endkey):
        raise BadInput("`keys` cannot be combined with `key`, `startkey` or `endkey`")
    designs = await database.design_ids()
    total = (await database.buckets.info(database.name)).keys + len(designs)
    if query.keys is None:
        offset, batches = (
            await _offset(database, designs, query, total),
            _rows_of_range(database, designs, query),
        )
    else:
        offset, batches = None, _rows_of_keys(database, query.keys, query)
    opening = b'{"total_rows":%d,"offset":%b,"rows":[\n' % (total, _encode(offset))
    async with aclosing(batches):
        async for rows in batches:
            if rows:
                yield (opening or b",\n") + b",\n".join(rows)
                opening = b""
    yield opening + b"\n]}\n"
