"""Data with so many blocks that jobs list them indirectly. Here that takes only a few small ones."""

import json
import os
import random
from collections import Counter

import pytest

import ringmr
from support.interfaces import Cli, Http, eventually

pytestmark = pytest.mark.slow

SMALL_SCALE = """
import sys
from ringmr.data.encoding import blocks
blocks.BLOCK_BYTES = 128 << 10
if "ringmr_node" in sys.orig_argv:
    from ringmr_node.store.manifests import indirect, tree
    indirect.DIRECT_MAX, tree.LEAF_ITEMS_MAX, tree.TAIL_BYTES_MAX = 8, 10, 100
"""
ROWS = 30_000


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small-scale")
    (folder / "sitecustomize.py").write_text(SMALL_SCALE)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


@pytest.fixture(scope="module")
def ring(environment):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", environment["PYTHONPATH"])
        with ringmr.local(nodes=4, workers=1) as small:
            patch.undo()
            yield small


@pytest.fixture
def cli(ring, environment, tmp_path):
    return Cli(tmp_path, RINGMR_URL=",".join(ring.urls), RINGMR_TOKEN=ring.token, **environment)


def noise(seed):
    return "x" + random.Random(seed).randbytes(100).hex()


def is_indirect(ring, name):
    """A query's plan counts an indirect block as one."""
    stored = len(Http(ring.urls[0], ring.token)("GET", f"/datasets/{name}/manifest").json()["blocks"])
    (scanned,) = {
        int(str(row).partition(" block")[0].split()[-1])
        for row in ring.sql(f'EXPLAIN SELECT * FROM "{name}"').fetchall()
        if " block" in str(row)
    }
    return scanned < stored


def test_a_large_upload_is_read_whole_and_by_files(ring, cli, tmp_path, name):
    rows = [(number, f"word{number % 7}") for number in range(ROWS)]
    (tmp_path / "in").mkdir()
    for part in range(3):
        own = rows[part * ROWS // 3 : (part + 1) * ROWS // 3]
        lines = [json.dumps({"n": number, "word": word, "noise": noise(number)}) for number, word in own]
        (tmp_path / "in" / f"{part}.jsonl").write_text("\n".join(lines))
    cli("put", name, "in")
    eventually(lambda: is_indirect(ring, name))

    assert ring.dataset(name).map(lambda row: (row["n"], row["word"])).collect() == rows
    counts = ring.sql(f'SELECT word, count(*) FROM "{name}" GROUP BY ALL').fetchall()
    assert dict(counts) == Counter(word for _, word in rows)
    middle = ring.dataset(f"dataset:{name}?files=1.jsonl").map(lambda row: row["n"]).collect()
    assert middle == list(range(ROWS // 3, 2 * ROWS // 3))
    assert Http(ring.urls[0], ring.token)("GET", f"/datasets/{name}/preview").json()["rows"][1][:2] == [
        "1",
        "word1",
    ]

    ring.remove(name, files="1.jsonl")
    assert ring.dataset(name).map(lambda row: row["n"]).collect() == sorted({*range(ROWS)} - {*middle})


def test_whole_files_that_span_blocks_and_pages_stay_whole(ring, cli, tmp_path, name):
    generator = random.Random(0)
    contents = [generator.randbytes(generator.choice([10, 700_000])) for _ in range(8)]
    (tmp_path / "in").mkdir()
    for number, content in enumerate(contents):
        (tmp_path / "in" / f"{number}.bin").write_bytes(content)
    cli("put", name, "in", "--format", "file")
    assert ring.dataset(name).map(lambda file: file.read()).collect() == contents


def test_a_large_result_is_stored_read_appended_to_and_backed_up(ring, cli, tmp_path, name):
    def row(number):
        return {"n": number, "noise": noise(number)}

    rows, job = list(map(row, range(ROWS))), ring.range(ROWS).map(row).save(name)
    assert is_indirect(ring, name)
    assert ring.dataset(name).collect() == ring.dataset(f"job:{job.id}").collect() == rows
    assert len(cli("cat", name).splitlines()) == ROWS

    ring.sql(f'CREATE TABLE "{name}-copy" AS SELECT * FROM "{name}"')
    ring.sql(f'INSERT INTO "{name}-copy" SELECT n + {ROWS}, noise FROM "{name}"')
    assert ring.sql(f'SELECT sum(n) FROM "{name}-copy"').fetchall() == [(sum(range(2 * ROWS)),)]

    ring.dataset(name).save(name, append=True)
    ring.remove(name, files=f"job-{job.id}")
    cli("backup", "backup")
    ring.remove(name)
    cli("restore", "backup", name)
    assert ring.dataset(name).collect() == rows
