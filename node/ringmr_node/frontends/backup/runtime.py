"""The tasks: blocks and keys into the folder, or its files out again. None of them decodes a record."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from tempfile import TemporaryDirectory

import msgspec
from xxhash import xxh3_64_intdigest

from ringmr.errors import BadInput, JobFailed
from ringmr.model.buckets import BATCH_KEYS
from ringmr.model.sinks import BackupTarget, RestoreTarget
from ringmr_node.connectors.buckets import scan
from ringmr_node.frontends.backup.folder import BackupFolder
from ringmr_node.frontends.backup.layout import Copied, Files, Wanted, data_path, digest_of
from ringmr_node.worker.task import Task

CHUNK_BYTES = 1 << 20  # On average. Raising it makes fewer files, and a changed key rewrites more.
_CHUNK_BYTES_MAX = 4 * CHUNK_BYTES
_KEY_BYTES = _CHUNK_BYTES_MAX // BATCH_KEYS  # Added for each key, so that a chunk is at most a batch.

Row = tuple[str, bytes, bytes]


def run(task: Task) -> None:
    target = task.spec.output.target
    assert isinstance(target, BackupTarget | RestoreTarget)
    if "folder" not in task.job.cache:  # For its connections.
        task.job.cache["folder"] = BackupFolder(target.path, task.spec.target_access)
    counters = Counter[str]()
    try:
        if isinstance(target, BackupTarget):
            _save(task, target, task.job.cache["folder"], counters)
        else:
            _restore(task, task.job.cache["folder"], counters)
    except BadInput as error:
        raise JobFailed(str(error)) from None
    task.counters = dict(counters)


def _save(task: Task, target: BackupTarget, folder: BackupFolder, counters: Counter[str]) -> None:
    if "kept" not in task.job.cache:
        task.job.cache["kept"] = set(folder.read_catalog(target.catalog, Files).files)

    def save(data: bytes, bucket: str | None = None) -> Copied:
        if (digest := digest_of(data)) not in task.job.cache["kept"]:
            folder.files.put(data_path(target.number, digest), data)
            counters["bytes_copied"] += len(data)
        return Copied(digest, len(data), bucket)

    copied = [save(block.read()) for block in task.spec.blocks]
    if task.spec.scan:
        for rows in _chunks(task):
            copied.append(save(msgspec.msgpack.encode(rows), task.spec.scan.part.name))
            counters["keys"] += len(rows)
    task.write(0, msgspec.msgpack.encode(copied), len(copied))


def _chunks(task: Task) -> Iterator[list[Row]]:
    """The keys decide where a chunk ends, so the same keys give the same chunks however tasks divide them."""
    rows, size, last = list[Row](), 0, 0
    for partition, key, head, body in _in_order(task):
        if rows and partition != last:
            yield rows
            rows, size = [], 0
        rows.append((key, head, body))
        own = _KEY_BYTES + len(key) + len(head) + len(body)
        size, last = size + own, partition
        if xxh3_64_intdigest(key.encode(), seed=1) % CHUNK_BYTES < own or size > _CHUNK_BYTES_MAX:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _in_order(task: Task) -> Iterator[tuple[int, str, bytes, bytes]]:
    """By partition and key, unless the task has a whole small bucket. A partition may exceed memory."""
    is_whole = task.spec.scan.part.name in msgspec.msgpack.decode(task.job.code)
    partitions = 1 if is_whole else task.spec.scan.partitions
    with (
        TemporaryDirectory(dir=task.scratch.folder) as scratch,
        closing(sqlite3.connect(f"{scratch}/keys")) as keys,
    ):
        keys.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE keys (part INTEGER, key BLOB, head BLOB, body BLOB, PRIMARY KEY (part, key))"
        )
        for found in scan.rows(task):
            names = [key.encode() for key in found.keys]
            places = (xxh3_64_intdigest(name) % partitions for name in names)
            rows = zip(places, names, found.heads, found.bodies, strict=True)
            keys.executemany("INSERT INTO keys VALUES (?, ?, ?, ?)", rows)
        for partition, name, head, body in keys.execute("SELECT * FROM keys ORDER BY part, key"):
            yield partition, name.decode(), head, body


def _restore(task: Task, folder: BackupFolder, counters: Counter[str]) -> None:
    """Blocks become the job's result. Chunks are left to the node, under their buckets' numbers."""
    for extent in task.spec.blocks:
        wanted = msgspec.msgpack.decode(extent.read(), type=Wanted)
        data = folder.read(wanted.path, wanted.owner) if wanted.path else msgspec.msgpack.encode([])
        counters["bytes_copied"] += len(data)
        if wanted.bucket is not None:
            counters["keys"] += len(msgspec.msgpack.decode(data, type=list[msgspec.Raw]))
        task.write(wanted.bucket or 0, data, 1)
