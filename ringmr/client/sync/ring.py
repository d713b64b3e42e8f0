"""The sync client's ring."""

import atexit
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack
from weakref import WeakSet

from ringmr.client.folders import FolderLike
from ringmr.client.inputs import FileOptions, JobInput
from ringmr.client.loop_runner import LoopRunner, blocking
from ringmr.client.options import RunOptions, takes
from ringmr.client.ring import PATIENCE_SECONDS
from ringmr.client.ring import Ring as AsyncRing
from ringmr.client.ring import connect as connect_async
from ringmr.client.sql import Params, Tables
from ringmr.client.sync.bucket import Bucket
from ringmr.client.sync.dataset import Dataset
from ringmr.client.sync.job import Job, as_job
from ringmr.client.sync.sql import Result
from ringmr.client.transfer import OnBytes
from ringmr.data.formats.export import all_pairs
from ringmr.shipping.broadcast import Broadcast

if TYPE_CHECKING:
    from ringmr.client.executor.dispatcher import Dispatcher
    from ringmr.client.executor.executor import Executor

T = TypeVar("T")
_open: dict["Ring", None] = {}  # In the order in which they were opened.


class Ring:
    """A client of a ring, from `ringmr.connect` or `ringmr.local`. Use it in a `with`, or call `close`.

    It learns of the other nodes by itself, and turns to another when one fails.
    """

    def __init__(self, inner: AsyncRing) -> None:
        self._runner = LoopRunner()
        self._inner = inner
        self._dispatchers: WeakSet[Dispatcher] = WeakSet()  # Of its executors.
        try:
            self._runner.run(inner.open())
        except BaseException:
            self._runner.close()
            raise
        atexit.register(self.close)
        _open[self] = None

    def close(self) -> None:
        """Disconnect. Jobs go on, unless the ring is one from `ringmr.local`, which ends now."""
        atexit.unregister(self.close)
        _open.pop(self, None)
        for dispatcher in list(self._dispatchers):
            dispatcher.abort("the connection to the ring was closed while the call ran")
            dispatcher.join()
        if not self._runner.closed:
            self._runner.close(self._inner.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._inner)

    def _repr_html_(self) -> str:
        return self._inner._repr_html_()

    @property
    def progress(self) -> bool:
        """Whether a long wait shows a bar, in a terminal or in Jupyter."""
        return self._inner.progress

    @progress.setter
    def progress(self, is_shown: bool) -> None:
        self._inner.progress = is_shown

    @property
    def urls(self) -> list[str]:
        """The addresses of the nodes that this client knows."""
        return sorted(self._inner.connection.urls)

    @property
    def token(self) -> str:
        """The ring's secret."""
        return self._inner.connection.token

    @property
    def last_job(self) -> Job | None:
        """The Job of this client's latest action, submission or query."""
        return Job(self._runner, self._inner.last_job) if self._inner.last_job else None

    status = blocking(AsyncRing.status)
    leave = blocking(AsyncRing.leave)
    losses = blocking(AsyncRing.losses)
    accept_losses = blocking(AsyncRing.accept_losses)
    forget = blocking(AsyncRing.forget)
    datasets = blocking(AsyncRing.datasets)
    files = blocking(AsyncRing.files)
    has = blocking(AsyncRing.has)
    find = blocking(AsyncRing.find)
    put = blocking(AsyncRing.put)
    put_records = blocking(AsyncRing.put_records)
    get = blocking(AsyncRing.get)
    take = blocking(AsyncRing.take)
    to_arrow = blocking(AsyncRing.to_arrow)
    to_pandas = blocking(AsyncRing.to_pandas)
    remove = blocking(AsyncRing.remove)
    submit = as_job(blocking(AsyncRing.submit))
    backup = as_job(blocking(AsyncRing.backup))
    restore = as_job(blocking(AsyncRing.restore))
    clear_cache = blocking(AsyncRing.clear_cache)
    jobs = blocking(AsyncRing.jobs)
    buckets = blocking(AsyncRing.buckets)

    def broadcast(self, value: T, *, on_bytes: OnBytes | None = None) -> Broadcast[T]:
        """Upload a large value once. Any job's functions can then read it as the result's `value`."""
        made = self._runner.run(self._inner.broadcast(value, on_bytes=on_bytes))
        made.upload.on_release = self._renew_lease
        return made

    def _renew_lease(self) -> None:
        if not self._runner.closed:
            self._runner.run(self._inner.attachments.renew())

    def executor(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Sequence[Any] = (),
        **options: Unpack[RunOptions],
    ) -> "Executor":
        """A `concurrent.futures.Executor` that runs a call on each worker, or on `max_workers` of them.

        Of the options of `submit`, it takes `setup`, `params`, `include`, `files`, `requires`, `env`, `cpus`,
        `gpus` and `name`. Each process calls `initializer(*initargs)` first, in place of a `setup`.
        """
        from ringmr.client.executor.dispatcher import Dispatcher
        from ringmr.client.executor.executor import Executor
        from ringmr.client.executor.jobs import BatchJobs

        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if initializer is not None:
            if options.get("setup"):
                raise TypeError("an executor takes `initializer` or `setup`, not both")
            options["setup"] = partial(initializer, *initargs)
        dispatcher = Dispatcher(self._runner, BatchJobs(self._inner, options), max_workers)
        self._dispatchers.add(dispatcher)
        return Executor(dispatcher)

    def bucket(self, name: str) -> Bucket:
        """The key-value bucket of that name. It is created when its first key is written."""
        return Bucket(self._runner, self._inner.bucket(name))

    @takes(FileOptions)
    def dataset(self, input: JobInput | Sequence[JobInput], **reading: Unpack[FileOptions]) -> Dataset:
        """A lazy pipeline over a stored dataset's name, a Path, a URL, a bucket, a Job, or a list of those.

        Each action lists the files anew.
        """
        return Dataset(self._runner, self._inner, self._inner.dataset(input, **reading).vertex)

    def from_items(self, items: Any) -> Dataset:
        """A Dataset of an iterable's values, or of the rows of a pandas, Polars or Arrow table.

        They are read now, so later changes to them do not show.
        """
        return Dataset(self._runner, self._inner, self._inner.from_items(items).vertex)

    def range(self, *start_stop_step: int) -> Dataset:
        """A Dataset of the numbers that Python's `range` gives."""
        return Dataset(self._runner, self._inner, self._inner.range(*start_stop_step).vertex)

    def sql(
        self,
        query: str,
        params: Params = (),
        *,
        tables: Tables | None = None,
        write: FolderLike | None = None,
        wait: bool = True,
        in_place: bool | None = None,
        storage_options: Mapping[str, Any] | None = None,
        will_wait: bool = False,
        reuse: bool = False,
        cancel_if_gone: bool | None = None,
    ) -> Result:
        """Run a query. `tables` gives names to files, Datasets, jobs, buckets, lists or DataFrames.

        With `cancel_if_gone`, which is the default if the call waits, the query ends when this process does.
        """
        submitting = self._inner.sql(
            query,
            params,
            tables=tables,
            write=write,
            wait=wait,
            in_place=in_place,
            storage_options=storage_options,
            will_wait=will_wait,
            reuse=reuse,
            cancel_if_gone=cancel_if_gone,
        )
        return Result(self._runner, self._runner.run(submitting))

    def job(self, id: str) -> Job:
        """The Job with that id, whichever client submitted it."""
        return Job(self._runner, self._inner.job(id))

    def blocks(self, name: str) -> Iterator[bytes]:
        return self._runner.iterate(self._inner.blocks(name))

    def records(self, name: str) -> Iterator[tuple[Any, Any]]:
        """A dataset's (key, value) pairs, as a mapper would be given them."""
        return all_pairs(self.blocks(name))


def latest_open() -> Ring | None:
    """The ring that this process connected to last, of those that it has not closed."""
    return next(reversed(_open), None)


def connect(
    address: str | Sequence[str] | None = None,
    token: str | None = None,
    *,
    patience: float = PATIENCE_SECONDS,
) -> Ring:
    """Connect to a ring through any of its nodes, and return a `Ring`.

    The default address is `RINGMR_URL`, or else the nodes on this machine. The default token is
    `RINGMR_TOKEN`, or else the stored one. Once every node has failed a request, or one says that
    all would, the client goes on trying for `patience` seconds.
    """
    return Ring(connect_async(address, token, patience=patience))
