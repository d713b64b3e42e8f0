import pytest

offset = 0


def start_at(number):
    global offset
    offset = number


def shifted(number):
    return offset + number


def test_calls_see_what_the_initializer_set(ring):
    with ring.executor(2, initializer=start_at, initargs=(100,)) as pool:
        assert list(pool.map(shifted, range(20))) == list(range(100, 120))


def test_an_initializer_does_not_hide_a_setup(ring):
    with pytest.raises(TypeError, match="not both"):
        ring.executor(initializer=start_at, setup=start_at)
