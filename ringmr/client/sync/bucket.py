"""The sync client's bucket, and its views."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from ringmr.client import bucket, views
from ringmr.client.loop_runner import LoopRunner, SyncWrapper, blocking
from ringmr.model.buckets import Item, Selection


class Views(SyncWrapper[views.Views]):
    """A bucket's `views`: CouchDB's design documents, whose indexes follow the bucket's changes."""

    define = blocking(views.Views.define)
    get = blocking(views.Views.get)
    delete = blocking(views.Views.delete)
    info = blocking(views.Views.info)
    query = blocking(views.Views.query)
    temporary = blocking(views.Views.temporary)


class Bucket(SyncWrapper[bucket.Bucket]):
    """A key-value store on the ring, from `ring.bucket(name)`.

    Keys are text. Bytes are stored as they are, a str as text, and any other value as JSON.
    """

    def __init__(self, runner: LoopRunner, inner: bucket.Bucket) -> None:
        self.name = inner.name
        self.select = inner.select
        self.views = Views(runner, inner.views)
        super().__init__(runner, inner)

    info = blocking(bucket.Bucket.info)
    create = blocking(bucket.Bucket.create)
    drop = blocking(bucket.Bucket.drop)
    get = blocking(bucket.Bucket.get)
    fetch = blocking(bucket.Bucket.fetch)
    put = blocking(bucket.Bucket.put)
    update = blocking(bucket.Bucket.update)
    delete = blocking(bucket.Bucket.delete)
    get_many = blocking(bucket.Bucket.get_many)
    put_many = blocking(bucket.Bucket.put_many)
    delete_many = blocking(bucket.Bucket.delete_many)
    load = blocking(bucket.Bucket.load)
    get_items = blocking(bucket.Bucket.get_items)
    put_items = blocking(bucket.Bucket.put_items)

    def pages(self, selection: Selection, with_values: bool) -> Iterator[list[Item]]:
        return self._runner.iterate(self._inner.pages(selection, with_values))

    def keys(self, prefix: str = "", *, start: str = "", end: str | None = None) -> Iterator[str]:
        """The keys in order, from `start` up to but not including `end`."""
        return (item.key for page in self.pages(Selection(prefix, start, end), False) for item in page)

    def items(
        self, prefix: str = "", *, start: str = "", end: str | None = None
    ) -> Iterator[tuple[str, Any]]:
        """The (key, value) pairs in key order."""
        return chain.from_iterable(map(bucket.pairs_in, self.pages(Selection(prefix, start, end), True)))
