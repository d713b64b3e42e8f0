"""How files of any size and number are divided among tasks."""

import pytest

from ringmr.model.file_inputs import FileRange, FileSet
from ringmr.model.files import FileInfo
from ringmr.model.graph import TASK_BYTES_MAX, Splitting
from ringmr.model.sources import JobInput
from ringmr_node.planner.file_splits import SPLITS_MAX
from ringmr_node.planner.sizing import Capacity


@pytest.mark.parametrize(
    ("files", "size", "least", "most"),
    [
        (1, 1000, 1, 1),
        (1, 10 << 20, 8, 8),
        (1, 1 << 30, (1 << 30) // TASK_BYTES_MAX, 64),
        (20_000, 100, 8, 16),
        (20, 5 << 40, SPLITS_MAX // 2, SPLITS_MAX + 20),
        (20_000, 5 << 30, SPLITS_MAX // 2, SPLITS_MAX + 20),
    ],
)
def test_splits_cover_the_files_and_are_few_and_even(files, size, least, most):
    ranges = [FileRange(FileInfo(f"{at}", size, "v"), 0, size, True) for at in range(files)]
    splits = Capacity(4, 8).splits({0: JobInput("", files=FileSet(ranges=ranges))}, Splitting())
    assert least <= len(splits) <= most
    assert all(split.is_valid(64) for split in splits)
    assert max(split.size for split in splits) <= 1.5 * files * size / len(splits)
    covered = dict.fromkeys((given.file.path for given in ranges), 0)
    for given in (given for split in splits for given in split.ranges):
        assert given.start == covered[given.file.path]
        covered[given.file.path] = given.stop
    assert set(covered.values()) == {size}
