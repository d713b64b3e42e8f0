"""Riak's own Python client, set up as docs/riak.md says."""

import collections
import collections.abc
import warnings
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest


@pytest.fixture(scope="module")
def riak():
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        for name in collections.abc.__all__:
            patch.setattr(collections, name, getattr(collections.abc, name), raising=False)
        plain = collections.namedtuple
        patch.setattr(collections, "namedtuple", lambda *given, verbose=False, **more: plain(*given, **more))
        module = pytest.importorskip("riak", reason="Riak's client installs only before Python 3.12")
        collections.namedtuple = plain
        yield module


def connected(riak, url, token):
    credentials = {"username": "ringmr", "password": token}
    client = riak.RiakClient("http", host="127.0.0.1", http_port=urlsplit(url).port, credentials=credentials)
    client._http_pool.connection_class = lambda credentials, **address: HTTPConnection(**address)
    return client


@pytest.fixture
def client(riak, ring):
    client = connected(riak, ring.urls[1], ring.token)
    yield client
    client.close()


def test_objects_are_stored_listed_and_deleted(riak, ring, client, name):
    bucket, keys = client.bucket(f"{name} +"), ["a b+c", "x/y?}", "é" * 1500, "%41"]
    assert client.ping() and bucket.get_keys() == [] and not bucket.get("none").exists
    for n, key in enumerate(keys):
        assert bucket.new(key, {"n": n}).store(w=3).data == {"n": n}
    assert dict(ring.bucket(bucket.name).items()) == {key: {"n": n} for n, key in enumerate(keys)}
    assert bucket.get_keys() == [key for some in bucket.stream_keys() for key in some] == sorted(keys)
    assert bucket in client.get_buckets() and any(bucket in some for some in client.stream_buckets())
    with pytest.raises(riak.RiakError, match="412"):
        bucket.new(keys[0], 1).store(if_none_match=True)
    bucket.get(keys[0], r=1).delete()
    assert [each.exists for each in bucket.multiget(keys[:1])] == [False]

    made = bucket.new(encoded_data=b"\xff\0", content_type="image/png")
    made.usermeta = {"colour": 'red, "dark" <>'}
    made.add_index("size_int", 3).add_index("size_int", 4).add_link((bucket.name, keys[1], "of")).store()
    for _ in range(2):
        read = bucket.get(made.key)
        assert (read.encoded_data, read.content_type) == (b"\xff\0", "image/png")
        assert read.usermeta == {"colour": 'red, "dark" <>'} and read.links == [(bucket.name, keys[1], "of")]
        assert read.indexes == {("size_int", 3), ("size_int", 4)}
        read.store(return_body=False)

    bucket.r = 2
    assert (bucket.n_val, bucket.allow_mult) == (3, False)
    with pytest.raises(riak.RiakError):
        bucket.allow_mult = True
    with pytest.raises(riak.RiakError, match="unsupported"):
        bucket.get_index("size_int", 3)


def test_map_reduce_links_and_streaming(riak, client, name):
    people = client.bucket(name)
    assert client.add(name).map_values_json().run() == []
    ann, bob = (
        people.new("ann 1", {"age": 30, "motto": "é€" * 2000}).store(),
        people.new("bob 2", {"age": 12}),
    )
    bob.usermeta = {"Team": "red"}
    bob.add_link(ann, "friend").store()
    age = "function (v) { return [JSON.parse(v.values[0].data).age] }"
    assert client.add(name).map(age).reduce_sum().run() == [42]
    assert client.add(name).add_key_filter("ends_with", "2").map(age).run() == [12]
    assert client.add(name, ["ann 1", "none"]).map(age).filter_not_found().run() == [30]
    assert bob.link(name, "friend").map(age).run() == [30]
    assert bob.link().run() == [(name, "ann 1", "friend")]
    assert bob.map("function (v) { return [v.values[0].metadata['X-Riak-Meta']] }").run() == [
        {"X-Riak-Meta-Team": "red"}
    ]
    assert list(ann.map("Riak.mapValuesJson").stream()) == [(0, [ann.data])]
    with pytest.raises(riak.RiakError, match="no good"):
        ann.map("function (v) { throw 'no good' }").run()


def test_nothing_works_without_the_token(riak, ring, http, name):
    stranger = connected(riak, ring.urls[0], "wrong")
    assert not stranger.ping()
    with pytest.raises(riak.RiakError, match="401"):
        stranger.bucket(name).new("k", 1).store()
    assert http("GET", "/", headers={"Accept": "application/json"}).json()["riak_kv_wm_mapred"] == "/mapred"
    assert http("GET", "/", headers={"Accept": "text/html,application/json"}).body.startswith(b"<!")
