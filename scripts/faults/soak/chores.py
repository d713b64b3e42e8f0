"""What users do to a ring. Each chore makes its own input, checks its answer, and removes what it stored."""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from random import Random
from string import ascii_lowercase

import ringmr
from ringmr.client.sync.ring import Ring

_ROWS = 20_000  # Enough for input, shuffle and result to be files rather than part of a message.
_KEYS = 300


def _expect(found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"the ring gave {found!r:.200} in place of {expected!r:.200}")


def _pairs(random: Random, keys: int = _ROWS) -> list[tuple[int, str]]:
    return [(random.randrange(keys), random.randbytes(8).hex()) for _ in range(_ROWS)]


def words(ring: Ring, random: Random, folder: Path) -> None:
    found = ["".join(random.choices(ascii_lowercase, k=3)) for _ in range(2 * _ROWS)]
    (file := folder / "words.txt").write_text("\n".join(found))
    _expect(dict(ring.submit(file, builtin="wordcount").result()), Counter(found))


def sort(ring: Ring, random: Random, folder: Path) -> None:
    ring.put_records("unsorted", pairs := _pairs(random))
    job = ring.submit("unsorted", lambda number, text: [(text, number)], sort=True, out="sorted")
    _expect(list(job.result()), sorted((text, number) for number, text in pairs))
    for name in ("unsorted", "sorted"):
        ring.remove(name)


def join(ring: Ring, random: Random, folder: Path) -> None:
    factor = random.randrange(2, 9)
    left = ring.range(_ROWS).map(lambda n: (n, str(n)))
    right = ring.range(_ROWS).map(lambda n: (n * factor, n))
    joined = left.join(right, broadcast=False).collect()
    _expect(sorted(joined), [(n, (str(n), n // factor)) for n in range(0, _ROWS, factor)])


def chain(ring: Ring, random: Random, folder: Path) -> None:
    """The second job waits for the first."""
    keys = random.randrange(1000, 5000)
    first = ring.submit(ring.range(_ROWS).map(lambda n: (n % keys, 1)), lambda *pair: [pair], "sum")
    second = ring.submit(first, lambda key, count: [(count, 1)], "sum")
    _expect(dict(second.result()), Counter(Counter(n % keys for n in range(_ROWS)).values()))


def failing(ring: Ring, random: Random, folder: Path) -> None:
    bad = random.randrange(_ROWS)
    try:
        ring.range(_ROWS).map(lambda n: print(n) or 1 // (n - bad)).collect()
    except ringmr.JobFailed as failure:
        return _expect(failure.message.partition(":")[0], "ZeroDivisionError")
    raise AssertionError("a job that divides by zero succeeded")


def cancelled(ring: Ring, random: Random, folder: Path) -> None:
    job = ring.range(1).map(lambda _: time.sleep(600)).submit()
    job.status(wait=random.uniform(0, 0.3))
    _expect(job.cancel().state, "cancelled")


def bucket(ring: Ring, random: Random, folder: Path) -> None:
    items, totals = ring.bucket("items"), ring.bucket("totals")
    stored = {random.randbytes(6).hex(): random.randrange(1000) for _ in range(_KEYS)}
    items.put_many(stored)
    for key in random.sample(sorted(stored), 10):
        items.put(key, stored[key] + 1)
        _expect(items.get(key), stored.pop(key) + 1)
        items.delete(key)
    ring.submit(items, lambda key, value: [(key[0], value)], "sum", out="bucket:totals").wait()
    expected = defaultdict[str, int](int)
    for key, value in stored.items():
        expected[key[0]] += value
    _expect(dict(totals.items()), expected)
    items.drop()
    totals.drop()


def sql(ring: Ring, random: Random, folder: Path) -> None:
    rows = _pairs(random, _KEYS)
    (file := folder / "rows.csv").write_text("shop,item\n" + "".join(f"{n},x{text}\n" for n, text in rows))
    ring.put("sales", file)
    query = "SELECT shop, count(*), max(item) FROM sales GROUP BY shop ORDER BY shop"
    with closing(sqlite3.connect(":memory:")) as oracle:
        oracle.execute("CREATE TABLE sales (shop, item)")
        oracle.executemany("INSERT INTO sales VALUES (?, 'x' || ?)", rows)
        _expect(list(map(tuple, ring.sql(query).fetchall())), oracle.execute(query).fetchall())
    ring.remove("sales")


def upload(ring: Ring, random: Random, folder: Path) -> None:
    (file := folder / "upload.txt").write_text(random.randbytes(1 << 20).hex("\n", 40))
    ring.put("upload", file)
    ring.get("upload", copy := folder / "copy.txt", overwrite=True)
    _expect(copy.read_bytes(), file.read_bytes())
    ring.remove("upload")


CHORES: list[Callable[[Ring, Random, Path], None]] = [
    words,
    sort,
    join,
    chain,
    failing,
    cancelled,
    bucket,
    sql,
    upload,
]
