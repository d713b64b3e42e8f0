"""The S3 client, against boto3's view of the same bucket, on moto and on Ceph."""

import random

import pytest

from ringmr.data.filesystems import s3 as s3_module
from ringmr.data.filesystems.access import access_for
from ringmr.data.filesystems.opening import open_file
from ringmr.data.filesystems.pinning import list_files
from ringmr.data.filesystems.s3 import PART_BYTES_MIN, Bucket
from ringmr.data.filesystems.s3_requests import BucketRequests
from ringmr.errors import AccessDenied, NoSuchFile
from ringmr.model.files import Access
from support.http_servers import Fault, proxy_to

ODD_KEYS = ["a b+c", "é/日本", "a%20b", "a&b=<c>", "a?b#c", "a//b", "x/../y", "~*'()!", "tab\tbell\a"]


@pytest.fixture(params=["s3", pytest.param("real_s3", marks=pytest.mark.slow)])
def store(request):
    return request.getfixturevalue(request.param)


def bucket_of(store, **options):
    return Bucket(store.name, access_for(store.url, options)[1])


def contents(paths, options=None):
    paths, access = access_for(paths, options)
    listing, found = list_files(paths, access), {}
    for info in listing.files:
        with open_file(listing.root, info, access) as file:
            found[info.path] = file.stream().read()
    return found


def test_any_key_is_written_listed_read_and_deleted(store):
    bucket = bucket_of(store)
    for key in ODD_KEYS:
        bucket.put(key, key.encode())
    assert [each.key for each in bucket.objects("")] == store.keys() == sorted(ODD_KEYS)
    assert [bucket.get(key).decode() for key in ODD_KEYS] == ODD_KEYS
    assert sorted(contents(store.url).values()) == sorted(key.encode() for key in ODD_KEYS)
    bucket.delete([*ODD_KEYS[1:], "absent"])
    assert store.keys() == ODD_KEYS[:1] and bucket.head(ODD_KEYS[1]) is None


def test_an_upload_shows_only_once_it_is_completed(store, short_pauses):
    with proxy_to(store.endpoint) as proxy:
        bucket, parts = bucket_of(store, endpoint_url=proxy.url), [bytes(PART_BYTES_MIN), b"end"]
        kept, dropped, other = map(bucket.create_upload, ["out/a b", "out/b", "other"])
        proxy.faults += [Fault(503), Fault("reset"), Fault(400, code="RequestTimeout")]
        etags = [bucket.upload_part(kept, number, part) for number, part in enumerate(parts, 1)]
        assert sorted(bucket.uploads("out/")) == [kept, dropped] and store.keys() == []
        proxy.faults += [Fault(200, code="InternalError"), Fault("cut", after=0)]
        for _ in range(2):
            bucket.complete_upload(kept, etags)
            bucket.abort_upload(dropped)
        assert store.get("out/a b") == b"".join(parts) and store.uploads() == [other.key]


def test_a_large_file_is_sent_in_parts_and_a_failed_one_leaves_nothing(store, tmp_path, monkeypatch):
    monkeypatch.setattr(s3_module, "_PART_BYTES", PART_BYTES_MIN)
    (tmp_path / "a").write_bytes(data := random.Random(1).randbytes(PART_BYTES_MIN + 9))
    with proxy_to(store.endpoint) as proxy:
        bucket = bucket_of(store, endpoint_url=proxy.url)
        bucket.put_file("a", tmp_path / "a")
        proxy.faults.append(Fault(403, code="AccessDenied", when=lambda seen: "partNumber=2" in seen.path))
        with pytest.raises(AccessDenied, match=f"cannot write {store.url}/b"):
            bucket.put_file("b", tmp_path / "a")
    assert (store.get("a"), store.keys(), store.uploads()) == (data, ["a"], [])


def test_a_key_may_be_an_object_and_a_folder_at_once(store):
    for key in ("f/x", "f/x/y", "f/z", "f/marker/w"):
        store.put(key, key.encode())
    for key in ("f/marker", "f/", "f/empty"):
        store.put(key, b"")
    everything = {"x": b"f/x", "x/y": b"f/x/y", "z": b"f/z", "marker/w": b"f/marker/w", "empty": b""}
    for pattern in ("f", "f/", "f/*", "f/**"):
        assert contents(f"{store.url}/{pattern}") == everything
    assert contents(f"{store.url}/f/x") == {"x": b"f/x"}
    assert contents(f"{store.url}/f/x/") == {"y": b"f/x/y"}
    assert contents(f"{store.url}/f/marker") == {"w": b"f/marker/w"}
    assert contents(f"{store.url}/f/empty") == {"empty": b""}


def test_pages_and_folders_listed_side_by_side_miss_nothing(store, monkeypatch):
    keys = [f"t/day={day}/hour={hour}/{part}.txt" for day in "12" for hour in "12" for part in "abc"]
    keys += ["t/a.txt", "t/day=1.txt", "t/z.txt", *(f"t/flat/{number}" for number in range(7))]
    for key in keys:
        store.put(key, b"x")
    page, prefixes = Bucket.page, []

    def small_page(self, prefix, after=(), **more):
        prefixes.append(prefix)
        return page(self, prefix, after={**dict(after), "max-keys": "3"}, **more)

    def listed(pattern):
        return [f"t/{info.path}" for info in list_files(*access_for(f"{store.url}/t/{pattern}")).files]

    monkeypatch.setattr(Bucket, "page", small_page)
    assert listed("") == sorted(keys) and "t/day=2/" in prefixes
    prefixes.clear()
    assert listed("d*2/*/[ab].txt") == [key for key in keys if "day=2" in key and "c.txt" not in key]
    assert not any(prefix.startswith(("t/day=1/", "t/flat/")) for prefix in prefixes)


def test_a_public_object_needs_no_credentials_and_a_private_one_says_so(store, monkeypatch):
    public, private = store.put("public", b"x", ACL="public-read"), store.put("private", b"y")
    assert contents(public, {"anon": True}) == {"public": b"x"}
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert contents(public) == {"public": b"x"}
    with pytest.raises(AccessDenied, match=r"private.*anonymous"):
        contents(private)
    with pytest.raises(NoSuchFile, match="the bucket 'absent' does not exist"):
        contents("s3://absent/a", store.options)


@pytest.mark.slow
def test_a_wrong_secret_is_denied(real_s3):
    with pytest.raises(AccessDenied):
        contents(real_s3.put("a", b"x"), real_s3.options | {"secret": "wrong"})


def test_a_bucket_in_another_region_is_followed_there(s3, short_pauses):
    with proxy_to(s3.endpoint) as proxy:
        proxy.faults.append(
            Fault(301, headers={"x-amz-bucket-region": "eu-north-1"}, code="PermanentRedirect")
        )
        assert contents(s3.put("a", b"x"), {"endpoint_url": proxy.url}) == {"a": b"x"}
    assert [each.headers["Authorization"].split("/")[2] for each in proxy.seen] == [
        "us-east-1",
        *["eu-north-1"] * 2,
    ]


def test_amazons_addresses():
    def url(bucket, region, **settings):
        return BucketRequests(bucket, Access(is_resolved=True, **settings))._url("a b", region)

    assert url("logs", "eu-west-1") == "https://logs.s3.eu-west-1.amazonaws.com/a%20b"
    assert url("my.logs", "cn-north-1") == "https://s3.cn-north-1.amazonaws.com.cn/my.logs/a%20b"
    assert (
        url("logs", "", endpoint="https://s3.test/", addressing_style="virtual")
        == "https://logs.s3.test/a%20b"
    )


def test_expired_credentials_are_renewed_if_they_came_from_the_chain(s3, short_pauses, monkeypatch):
    s3.put("a", b"x")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "old")
    with proxy_to(s3.endpoint) as proxy:
        has_expired = lambda seen: seen.headers["X-Amz-Security-Token"] == "old"  # noqa: E731
        proxy.faults.append(Fault(400, code="ExpiredToken", times=9, when=has_expired))
        found = bucket_of(s3, endpoint_url=proxy.url)
        given = bucket_of(s3, endpoint_url=proxy.url, key="other", secret="other", token="old")
        monkeypatch.setenv("AWS_SESSION_TOKEN", "new")
        assert found.get("a") == b"x"
        with pytest.raises(AccessDenied, match="has expired"):
            given.get("a")
