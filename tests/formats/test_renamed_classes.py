"""Stored pickles name classes by what they were called then."""

import pickle

import pytest

from ringmr.client.bucket import Entry
from ringmr.data.encoding.stored_pickles import loads


def test_a_renamed_class_is_found():
    entry = Entry({"a": 1}, "etag", "application/json", "")
    old = pickle.dumps(entry, 2).replace(b"\nEntry\n", b"\nStored\n")
    with pytest.raises(AttributeError):
        pickle.loads(old)
    assert type(loaded := loads(old)) is Entry
    assert loaded == entry
