"""The list of a reduce task's pieces, which stays encoded on the node."""

import pickle
import tracemalloc
from random import Random

import msgspec
import pytest

from ringmr_node.engine.piece_files import Part, file_of, parts_of
from ringmr_node.worker.extents import Extents, Listing
from ringmr_node.worker.protocol import Extent, Piece


def pieces_of(attempt):
    """What a map task that flushes twenty times has for one of 8,000 slots."""
    random = Random(attempt)
    return [Piece(7000, at * 10**8 + 90_000, 12_500, random.getrandbits(64), 300) for at in range(20)]


def extents_of(attempts):
    parts = (part for attempt in attempts for part in parts_of(attempt, pieces_of(attempt)))
    return Extents([Listing("pieces/job", part.attempt, part.listed, None) for part in parts])


def test_a_worker_gets_every_piece_in_order():
    extents = pickle.loads(pickle.dumps(extents_of([30, 10])))
    expected = [
        Extent(file_of("job", attempt), each.offset, each.size, each.checksum, each.records)
        for attempt in (30, 10)
        for each in pieces_of(attempt)
    ]
    assert list(extents) == expected
    assert (len(extents), extents[0], extents[-1]) == (40, expected[0], expected[-1])
    assert not Extents([])


def test_a_piece_takes_a_few_dozen_bytes():
    attempts = list(range(500))
    tracemalloc.start()
    try:
        extents = extents_of(attempts)
        size, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size / len(extents) < 50


@pytest.mark.parametrize("listed", [b"", b"\x90", b"\x91\x01"])
def test_a_peers_part_must_list_its_pieces(listed):
    with pytest.raises((msgspec.DecodeError, ValueError)):
        msgspec.msgpack.decode(msgspec.msgpack.encode([1, 2, listed]), type=Part)
