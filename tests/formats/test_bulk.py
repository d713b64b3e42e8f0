"""Records that are made with the garbage collector paused are the same records."""

import gc

import pytest

from ringmr.data.encoding.bulk import in_bulk


@pytest.mark.parametrize("count", [0, 1, 4096, 10_000])
def test_every_record_comes_before_an_error_and_the_collector_runs_again(count):
    def records():
        yield from range(count)
        raise ValueError("bad")

    assert list(in_bulk(iter(range(count)))) == list(range(count))
    found = []
    with pytest.raises(ValueError, match="bad"):
        for record in in_bulk(records()):
            found.append((record, gc.isenabled()))
    assert found == [(number, True) for number in range(count)]
    assert gc.isenabled()
