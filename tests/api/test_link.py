"""The framing between nodes, fed in arbitrary slices."""

from hypothesis import given
from hypothesis import strategies as st

from ringmr_node.cluster.link import FRAME_BYTES_MAX, Link


def received(stream, sizes):
    frames, at = [], 0
    link = Link(lambda _, number, frame: frames.append((number, bytes(frame))), lambda: None)
    while at < len(stream):
        buffer = link.get_buffer(-1)
        chunk = stream[at : at + min(len(buffer), sizes[at % len(sizes)])]
        buffer[: len(chunk)] = chunk
        link.buffer_updated(len(chunk))
        at += len(chunk)
    return frames


lengths = st.sampled_from([0, 1, 100, 16375, 16376, 16377, 16384, 50_000])
slices = st.lists(st.sampled_from([3, 8, 1000, 16384, 100_000]), min_size=1, max_size=5)


@given(st.lists(lengths, max_size=6), slices)
def test_frames_survive_any_slicing(lengths, sizes):
    frames = [
        (number, (bytes(range(251)) * 200)[number : number + length]) for number, length in enumerate(lengths)
    ]
    stream = b"".join(len(frame).to_bytes(4) + number.to_bytes(4) + frame for number, frame in frames)
    assert received(stream, sizes) == frames


def test_an_oversized_frame_is_not_delivered():
    assert received((FRAME_BYTES_MAX + 1).to_bytes(4) + bytes(4) + b"x", [100]) == []
