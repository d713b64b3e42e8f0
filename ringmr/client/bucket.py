"""The asyncio client's bucket."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple, Unpack

from ringmr.client.bucket_loading import items_in
from ringmr.client.connection import Connection, new_id, path_of
from ringmr.client.loop_runner import off_loop
from ringmr.client.rendering import card
from ringmr.client.views import Views
from ringmr.data.encoding.items import item_for, read_head, value_of
from ringmr.data.filesystems.finding import Paths
from ringmr.data.formats.options import ReadOptions
from ringmr.data.formats.transfer import task_queue
from ringmr.errors import BadInput, Changed, TooLarge, Unavailable
from ringmr.model.buckets import (
    BATCH_BYTES,
    BATCH_KEYS,
    BucketInfo,
    Item,
    Page,
    Selection,
    Write,
    Written,
    check_bucket,
    check_key,
    reference,
)

_BATCHES_IN_FLIGHT = 3
_VERSIONS_KEPT = 1024


class Entry(NamedTuple):
    """A value with what is stored beside it."""

    value: Any
    etag: str
    content_type: str
    link: str


def _key_list(keys: Iterable[str]) -> list[str]:
    if isinstance(keys, str):
        raise BadInput(f"give a list of keys, not the one text {keys!r:.80}")
    return list(map(check_key, keys))


def pairs_in(items: list[Item]) -> list[tuple[str, Any]]:
    return [(item.key, value_of(item.key, item.head, item.body)) for item in items if item.body is not None]


def _batch(items: Iterator[Item]) -> list[Item]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(item.key) + len(item.head) + len(item.body or b"")
        if len(batch) >= BATCH_KEYS or size > BATCH_BYTES:
            break
    return batch


class Bucket:
    """Keys are text. Bytes are stored as they are, a str as text, and any other value as JSON."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = check_bucket(name.removeprefix("bucket:"))
        self.views = Views(connection, self.name)
        self._connection = connection
        self._path = path_of("buckets", self.name)
        self._versions: dict[str, int] = {}  # Of keys that are written often.

    def __repr__(self) -> str:
        return f"<ringmr bucket {self.name!r}>"

    def _repr_html_(self) -> str:
        return card("ringmr bucket", {"name": self.name})

    async def info(self) -> BucketInfo:
        """The bucket's numbers of keys and bytes."""
        return await self._connection.call("GET", self._path, BucketInfo)

    async def create(self) -> None:
        """Make the bucket, unless it exists. A first write does the same."""
        await self._connection.request("PUT", self._path)

    async def drop(self) -> None:
        """Remove the bucket with all its keys, atomically."""
        await self._connection.request("DELETE", self._path, once=True)

    async def get_items(self, keys: Iterable[str]) -> list[Item]:
        """As they are stored, in the order of `keys`."""
        wanted, items = _key_list(keys), list[Item]()
        while some := wanted[len(items) : len(items) + BATCH_KEYS]:
            items += await self._connection.call("POST", f"{self._path}/get", list[Item], send={"keys": some})
        return items

    async def fetch(self, key: str) -> Entry | None:
        """The value with its ETag, content type and links."""
        (item,) = await self.get_items([key])
        if item.body is None:
            return None
        return Entry(value_of(key, item.head, item.body), item.etag, *read_head(item.head)[:2])

    async def get(self, key: str, default: Any = None) -> Any:
        """The key's value, or `default` if there is no such key."""
        return (await self.get_many([key])).get(key, default)

    async def get_many(self, keys: Iterable[str]) -> dict[str, Any]:
        """A dict of those of the keys that exist, with their values."""
        return dict(pairs_in(await self.get_items(keys)))

    async def put(
        self,
        key: str,
        value: Any,
        *,
        content_type: str | None = None,
        link: str = "",
        if_match: str | None = None,
        if_absent: bool = False,
    ) -> str:
        """Store a value, and return its new ETag.

        Raises Changed if the key lacks the ETag `if_match`, or exists in spite of `if_absent`.
        """
        return await self._write(
            item_for(key, value, content_type, link), if_match, "*" if if_absent else None
        )

    async def delete(self, key: str, *, if_match: str | None = None) -> None:
        """Delete a key, whether or not it exists. Raises Changed if it lacks the ETag `if_match`."""
        await self._write(Item(check_key(key), b"", None), if_match, None)

    async def _write(self, item: Item, if_match: str | None, if_none_match: str | None) -> str:
        # A record remembers only its latest writes. `since` keeps a send that comes too late to be
        # recognised from taking effect, and its refusal brings the version to name next.
        while True:
            write = Write(item, new_id(), self._versions.get(item.key, 0), if_match, if_none_match)
            sends: list[None] = []
            try:
                written = await self._connection.call(
                    "POST", f"{self._path}/write", Written, send=write, on_send=partial(sends.append, None)
                )
            except Changed:
                if len(sends) == 1 or if_match not in (None, "*"):
                    raise
                break  # Unlike an ETag, existence can come back, and so let an earlier send through.
            if written.too_late is None:
                return written.etag
            if len(self._versions) >= _VERSIONS_KEPT:
                self._versions.clear()
            self._versions[item.key] = written.too_late
            if len(sends) > 1:
                break
        raise Unavailable(f"a node failed during the write of {item.key!r:.80}, which may have taken effect")

    async def update(self, key: str, change: Callable[[Any], Any], default: Any = None) -> Any:
        """Store and return `change(value)` atomically. It runs again if another write comes first."""
        while True:
            old = await self.fetch(key)
            value = await off_loop(partial(change, old.value if old else default))
            try:
                if old is None:
                    await self.put(key, value, if_absent=True)
                else:
                    kept = old.content_type if type(value) is type(old.value) else None
                    await self.put(key, value, content_type=kept, link=old.link, if_match=old.etag)
            except Changed:
                continue
            return value

    async def put_items(self, items: Iterable[Item]) -> int:
        """Write items as they are, in batches, and return their number. Of equal keys the last counts."""
        left, count = iter(items), 0
        keys_sent: deque[set[str]] = deque()  # Of each batch in flight.
        post = partial(self._connection.call, "POST", f"{self._path}/items", object, once=True)

        async def next_batch() -> list[Item]:
            try:
                return await off_loop(partial(_batch, left))
            except (BadInput, TooLarge) as error:
                if not count:
                    raise
                await asyncio.gather(*sending)
                raise type(error)(f"{error}; the first {count} items were written") from None

        async with task_queue() as sending:
            while batch := await next_batch():
                keys, count = {item.key for item in batch}, count + len(batch)
                while len(sending) >= _BATCHES_IN_FLIGHT or not all(map(keys.isdisjoint, keys_sent)):
                    await sending.popleft()
                    keys_sent.popleft()
                call = post(send=batch, first_node=count // BATCH_KEYS)
                sending.append(asyncio.ensure_future(call))
                keys_sent.append(keys)
            while sending:
                await sending.popleft()
        return count

    async def put_many(self, pairs: Iterable[tuple[str, Any]] | Mapping[str, Any]) -> int:
        """Store (key, value) pairs from any iterable, and return their number."""
        return await self._fill(starmap(item_for, pairs.items() if isinstance(pairs, Mapping) else pairs))

    async def load(self, paths: Paths, key: str | None = None, **reading: Unpack[ReadOptions]) -> int:
        """Store the records of files under the keys in their field `key`. Without one, load an export."""
        return await self._fill(items_in(paths, key, reading))

    async def _fill(self, items: Iterable[Item]) -> int:
        if not (count := await self.put_items(items)):
            await self.create()
        return count

    async def delete_many(self, keys: Iterable[str]) -> None:
        """Delete keys in batches."""
        await self.put_items(Item(key, b"", None) for key in _key_list(keys))

    async def pages(self, selection: Selection, with_values: bool) -> AsyncGenerator[list[Item], None]:
        """The items of the selection's range, in key order."""
        query = {"prefix": selection.checked().prefix, "values": str(with_values)}
        query |= {} if selection.end is None else {"end": selection.end}
        start: str | None = selection.start
        while start is not None:
            page = await self._connection.call(
                "GET", f"{self._path}/page", Page, query=query | {"start": start}
            )
            start = page.rest
            yield page.items

    async def keys(
        self, prefix: str = "", *, start: str = "", end: str | None = None
    ) -> AsyncGenerator[str, None]:
        """In order, from `start` up to but not including `end`."""
        async with aclosing(self.pages(Selection(prefix, start, end), with_values=False)) as pages:
            async for page in pages:
                for item in page:
                    yield item.key

    async def items(
        self, prefix: str = "", *, start: str = "", end: str | None = None
    ) -> AsyncGenerator[tuple[str, Any], None]:
        """The (key, value) pairs in key order."""
        async with aclosing(self.pages(Selection(prefix, start, end), with_values=True)) as pages:
            async for page in pages:
                for pair in pairs_in(page):
                    yield pair

    def select(
        self,
        prefix: str = "",
        *,
        start: str = "",
        end: str | None = None,
        pattern: str | None = None,
        keys: Iterable[str] | None = None,
    ) -> str:
        """An input for a job: those of the keys that meet every condition given."""
        listed = None if keys is None else _key_list(keys)
        return reference(self.name, Selection(prefix, start, end, pattern, listed))
