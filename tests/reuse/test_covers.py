"""Dividing an input around the splits of an earlier job."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.model.file_inputs import FileRange, FileSet
from ringmr.model.files import FileInfo
from ringmr.model.graph import Splitting
from ringmr.model.manifest import Block, Manifest
from ringmr.model.sources import JobInput
from ringmr_node.planner.covers import cover_of
from ringmr_node.planner.sizing import Capacity

capacities = st.builds(Capacity, st.integers(1, 9), st.integers(1, 20))
sizes = st.lists(st.sampled_from([1, 5000, 300_000, 4 << 20, 50 << 20]), max_size=8)


def as_blocks(numbered):
    blocks = [Block("0" * 8, number // 4, number, size, 1 + size // 100_000) for number, size in numbered]
    return JobInput("", Manifest("text", blocks))


def as_files(numbered):
    ranges = [
        FileRange(FileInfo(str(number), size, "v"), 0, size, number % 3 > 0) for number, size in numbered
    ]
    return JobInput("", files=FileSet(ranges=ranges))


def read_by(splits):
    """Each record or stretch of bytes in order, with neighbouring stretches joined."""
    found = []
    for split in splits:
        records = [
            (block.checksum, at) for block in getattr(split, "blocks", ()) for at in range(block.records)
        ]
        found += records[split.start : split.stop]
        for each in getattr(split, "ranges", ()):
            is_joined = found and found[-1][0] == each.file.path and found[-1][2] == each.start
            found.append((each.file.path, found.pop()[1] if is_joined else each.start, each.stop))
    return found


@settings(max_examples=60)
@given(st.sampled_from([as_blocks, as_files]), sizes.filter(len), sizes, capacities, capacities, st.data())
def test_kept_splits_stay_and_all_is_read_once(kind, old, appended, before, after, data):
    earlier = before.splits({0: kind(enumerate(old))}, Splitting())
    kept = [cover_of(split) for split in earlier if data.draw(st.booleans())]
    removed = data.draw(st.sets(st.integers(0, len(old) - 1), max_size=len(old) - 1))
    inputs = {0: kind(each for each in enumerate(old + appended) if each[0] not in removed)}
    splits = after.splits(inputs, Splitting(), kept)
    assert read_by(splits) == read_by(after.splits(inputs, Splitting()))
    if not removed and all(
        len({each.file for each in ranges}) == len(ranges) for ranges in ranges_of(earlier)
    ):
        assert set(kept) <= set(map(cover_of, splits))


def ranges_of(splits):
    return [getattr(split, "ranges", []) for split in splits]
