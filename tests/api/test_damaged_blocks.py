"""Damaged blocks, manifests and item lines. Each ends in a clean error, and the node goes on serving.

Pickles are only ever cut short. A changed one may do anything, which is why blocks have checksums.
"""

from contextlib import nullcontext, suppress
from io import BufferedReader, BytesIO
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringmr.data.encoding.blocks import Packer, checksum, unpack
from ringmr.data.encoding.item_lines import line_reader, lines_for
from ringmr.data.encoding.items import head_for
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.formats.cutting import FileCut, PairCut
from ringmr.errors import BadInput, RingError
from ringmr.model.buckets import Item
from ringmr.model.http import MSGPACK
from ringmr.model.manifest import Block, Commit, Manifest
from support.damage import damaged

SEGMENT = "ab" * 8
FILES = {"a.txt": b"one\ntwo\n", "a.jsonl": b'{"a": 1}\n{"a": [2]}\n', "a.csv": b"a,b\n1,x\n2,y\n"}
AS_MSGPACK = {"Content-Type": MSGPACK}
COUNT = "def mapper(key, value):\n    yield 0, 1\n"


def sample(path):
    """A sound block, and a manifest that lacks it."""
    source = SourceFile(path, 0, lambda: nullcontext(BufferedReader(BytesIO(FILES[path]))))
    cut = FileCut([source], {}) if path in FILES else PairCut([("a", 1), ("b", [2.0])])
    (packed,) = cut
    return packed.data, Manifest(cut.format, [], cut.files, cut.schema)


def test_a_damaged_block_is_refused_or_is_filled_by_its_spans():
    random, refused = Random(1), 0
    for data in (damaged(sample("a.txt")[0] * n, random) for n in (1, 2) for _ in range(2000)):
        try:
            spans = unpack(data)[1]
        except BadInput:
            refused += 1
        else:
            assert all(span.size == len(content) and span.records >= 0 for span, content in spans)
    assert 2000 < refused < 4000


def test_a_damaged_item_line_is_refused_or_gives_an_item_that_exports():
    random, read, refused = Random(2), line_reader(None), 0
    kinds = ["application/json", "text/plain; charset=latin-1", "text/plain", "image/png"]
    lines = lines_for(Item("k", head_for(kind, "</a>"), b'[1, "a"]') for kind in kinds).splitlines()
    for line in (damaged(line, random) for line in lines for _ in range(1500)):
        try:
            item = read(line)
        except RingError:
            refused += 1
        else:
            assert read(lines_for([item])) == item
    assert 1000 < refused < 6000


@given(st.text(min_size=1), st.binary())
def test_any_field_can_hold_the_key(field, junk):
    assert line_reader(field)(msgspec.json.encode({field: "k"})).key == "k"
    with suppress(BadInput):
        line_reader(field)(junk)


def variants(path, random):
    data, manifest = sample(path)
    if path in FILES:
        return manifest, damaged(data, random)
    packer, frame = Packer("pairs"), unpack(data)[1][0][1]
    (packed,) = [*packer.add(frame[: random.randrange(len(frame))], 2), *packer.flush()]
    return manifest, packed.data


def read_every_way(node, name):
    replies = [
        node("GET", f"/datasets/{name}{end}") for end in ("", "?format=jsonl", "?format=parquet", "/preview")
    ]
    replies.append(node("POST", "/sql", {"query": f"SELECT * FROM {name}"}))
    replies.append(node("POST", "/jobs", {"input": name, "source": COUNT}))
    if replies[-1].status == 202:
        assert node("GET", f"/jobs/{replies[-1].json()['id']}?wait=60").json()["state"] != "running"
    assert [reply.body for reply in replies if reply.status == 500] == []


@pytest.mark.parametrize("rounds", [2, pytest.param(25, marks=pytest.mark.slow)])
def test_a_node_survives_damaged_blocks(lone_node, rounds):
    node, random = lone_node("--memory", "600MB"), Random(rounds)
    for number, path in enumerate([*FILES, "pairs"] * rounds):
        manifest, data = variants(path, random)
        block = Block(SEGMENT, number, checksum(data), len(data), 2)
        assert node("PUT", f"/blocks/{block.name}", data + b"x").status == 400
        if node("PUT", f"/blocks/{block.name}", data).status == 204:
            manifest.blocks.append(block)
            commit = msgspec.msgpack.encode(Commit("", f"{number:08x}", manifest, "overwrite"))
            assert node("POST", "/datasets/d/manifest", commit, AS_MSGPACK).status == 200
            read_every_way(node, "d")
    assert node("POST", "/sql", {"query": "SELECT 1"}).json()["rows"] == [[1]]


@pytest.mark.parametrize("rounds", [30, pytest.param(500, marks=pytest.mark.slow)])
def test_a_node_survives_damaged_manifests(lone_node, rounds):
    node, random, (data, manifest) = lone_node("--memory", "600MB"), Random(rounds), sample("a.csv")
    stored = Block(SEGMENT, 0, checksum(data), len(data), 2)
    manifest.blocks.append(stored)
    statuses = set()
    for number in range(rounds):
        assert node("PUT", f"/blocks/{stored.name}", data).status == 204
        commit = Commit("", f"{number:08x}", manifest, random.choice(["overwrite", "append"]))
        reply = node(
            "POST", "/datasets/d/manifest", damaged(msgspec.msgpack.encode(commit), random), AS_MSGPACK
        )
        statuses.add(reply.status)
        if reply.status == 200:
            read_every_way(node, "d")
    assert {200, 400} <= statuses <= {200, 400, 409, 503}
