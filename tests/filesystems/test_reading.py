"""Ranges and streams of a pinned file, on every kind of storage and through every kind of fault."""

import io
import math
import os
import random
import socket
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import fsspec
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringmr.data.filesystems import remote_file, s3_requests, web
from ringmr.data.filesystems.access import access_for
from ringmr.data.filesystems.finding import find
from ringmr.data.filesystems.opening import open_file, open_files, probe
from ringmr.data.filesystems.pinning import list_files
from ringmr.errors import AccessDenied, BadInput, FileChanged, NoSuchFile, Unreachable
from ringmr.model.files import Access, Listing
from support.http_servers import Fault, free_port, proxy_to, web_site

DATA = random.Random(1).randbytes(700_000)
SITES = {
    "etag": {},
    "last-modified": {"validator": "Last-Modified"},
    "no-ranges": {"has_ranges": False},
    "no-size": {"has_ranges": False, "has_sizes": False, "validator": None},
}
OVER_HTTP = ["s3", *SITES]
CEPH = pytest.param("real_s3", marks=pytest.mark.slow)


@pytest.fixture(params=["local", "memory", *OVER_HTTP, CEPH])
def storage(request, tmp_path):
    """Has `put`, which gives the path, `delete` and, over HTTP, the `proxy` that it is reached by."""
    with ExitStack() as stack:
        kind, proxy, options = request.param, None, None
        if kind == "local":
            base = tmp_path
            write, delete = (
                lambda name, data: (base / name).write_bytes(data),
                lambda name: os.unlink(base / name),
            )
        elif kind == "memory":
            base, system = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
            write, delete = (
                lambda name, data: system.pipe(f"{base}/{name}", data),
                lambda name: system.rm(f"{base}/{name}"),
            )
        elif kind in SITES:
            site = stack.enter_context(web_site(**SITES[kind]))
            proxy = stack.enter_context(proxy_to(site.url))
            base, write, delete = (
                site.url if kind == "no-size" else proxy.url,
                site.files.__setitem__,
                site.files.pop,
            )
        else:
            bucket = request.getfixturevalue(kind)
            proxy = stack.enter_context(proxy_to(bucket.endpoint))
            base, write, delete, options = bucket.url, bucket.put, bucket.delete, {"endpoint_url": proxy.url}

        def put(name, data):
            write(name, data)
            return f"{base}/{name}"

        yield SimpleNamespace(kind=kind, put=put, delete=delete, proxy=proxy, options=options)


def only(*kinds):
    return pytest.mark.parametrize("storage", kinds, indirect=True)


def pinned(path, options=None):
    """As a node gets it."""
    paths, access = access_for(path, options)
    sent = msgspec.msgpack.encode([list_files(paths, access), access])
    listing, access = msgspec.msgpack.decode(sent, type=tuple[Listing, Access])
    return listing.root, listing.files[0], access


def test_ranges_and_streams_give_the_bytes_that_a_slice_gives(storage, monkeypatch):
    monkeypatch.setattr(remote_file, "_PIECE_BYTES_MAX", 200_000)
    chance = random.Random(2)
    ranges = [(chance.randrange(len(DATA)), chance.choice([0, 1, 999, 250_000])) for _ in range(6)]
    ranges += [(0, 1), (len(DATA) - 1, 9), (len(DATA), 1), (len(DATA) + 5, 1)]
    expected = [DATA[offset : offset + size] for offset, size in ranges]
    root, info, access = pinned(storage.put("a.bin", DATA), storage.options)
    assert (info.path, info.has_ranges) == ("a.bin", not storage.kind.startswith("no-"))
    with open_file(root, info, access) as file:
        assert file.size == len(DATA)
        assert [file.read_at(*each) for each in ranges] == expected
        assert [file.stream(offset, offset + size).read() for offset, size in ranges] == expected
        assert file.read_ranges(ranges) == expected
        assert file.read_at(0, len(DATA)) == file.stream().read() == DATA
        seekable = file.seekable()
        seekable.seek(-4, io.SEEK_END)
        assert (seekable.read(9), seekable.tell()) == (DATA[-4:], len(DATA))
    with open_file(*pinned(storage.put("empty", b""), storage.options)) as file:
        assert (file.size, file.stream().read(), file.read_at(0, 1)) == (0, b"", b"")


@only("local", "memory", "s3", "etag", "last-modified", "no-ranges", CEPH)
def test_a_file_that_changes_or_vanishes_is_named(storage):
    listed = pinned(storage.put("a.txt", b"one\n"), storage.options)
    time.sleep(0.02)  # The clock of a file system ticks coarsely.
    storage.put("a.txt", b"two\n")
    with pytest.raises(FileChanged, match=r"a\.txt changed"), open_file(*listed) as file:
        file.stream().read()
    storage.delete("a.txt")
    with pytest.raises(FileChanged, match=r"a\.txt was deleted"), open_file(*listed) as file:
        file.read_at(0, 1)


@only("local", "etag")
@pytest.mark.parametrize("error", [None, ValueError])
def test_a_change_while_it_is_read_is_found_and_outranks_what_it_caused(storage, error):
    listed = pinned(storage.put("a", DATA * 2))
    with pytest.raises(FileChanged), open_file(*listed) as file:
        file.stream().read()
        storage.put("a", DATA)
        if error:
            raise error


@only("s3", "etag", "no-ranges")
def test_faults_that_pass_are_retried_in_mid_stream_too(storage, short_pauses, monkeypatch):
    for module in (s3_requests, web):
        monkeypatch.setattr(module, "STALL_SECONDS", 0.3)
    path = storage.put("a", DATA)
    storage.proxy.faults += [Fault(503), Fault("reset"), Fault(500)]
    listed = pinned(path, storage.options)
    faults = [Fault(429), Fault("cut", 100_000), Fault(503), Fault("reset", 200_000), Fault("stall", 250_000)]
    storage.proxy.faults += [*faults, Fault("stall"), Fault("cut")]
    with open_file(*listed) as file:
        assert file.stream().read() == DATA
    assert not any(fault.times for fault in storage.proxy.faults)
    assert listed[1].has_ranges == (storage.proxy.seen[-1].sent < len(DATA))


@only("s3", "etag")
def test_a_download_that_keeps_advancing_is_never_given_up(storage, short_pauses):
    listed = pinned(storage.put("a", DATA), storage.options)
    storage.proxy.faults.append(Fault("cut", 50_000, times=math.inf))
    with open_file(*listed) as file:
        assert file.read_at(0, len(DATA)) == DATA


@only("s3", "etag")
def test_a_lasting_fault_names_the_file_and_retry_after_is_obeyed(storage, short_pauses):
    listed, proxy = pinned(storage.put("a.txt", b"x"), storage.options), storage.proxy
    proxy.faults += [Fault(429, headers={"Retry-After": "0.3"}), Fault(503, times=math.inf)]
    proxy.seen.clear()
    with pytest.raises(BadInput, match=r"cannot read .*/a\.txt: HTTP status 503"), open_file(*listed) as file:
        file.stream().read()
    assert proxy.seen[1].at - proxy.seen[0].at >= 0.3


def test_an_upload_resumes_a_download_that_it_did_not_list(short_pauses):
    with web_site({"a": DATA}) as site, proxy_to(site.url) as proxy:
        proxy.faults.append(Fault("cut", 50_000, times=math.inf))
        with find(f"{proxy.url}/a")[0].open() as file:
            assert file.read() == DATA
        assert proxy.bytes_sent == len(DATA)


def test_a_file_with_no_version_is_not_spliced_from_two(short_pauses):
    with web_site({"a": DATA}, has_ranges=False, validator=None) as site, proxy_to(site.url) as proxy:
        listed = pinned(f"{proxy.url}/a")
        replace = Fault(503, when=lambda _: site.files.update(a=DATA[::-1]) or True)
        proxy.faults += [Fault("cut", 1000), replace]
        with pytest.raises(FileChanged), open_file(*listed) as file:
            file.stream().read()


@only("s3", "etag")
@pytest.mark.slow
def test_out_of_reach_is_soon_told_from_absent_and_denied(storage):
    path = storage.put("a", b"x")
    root, info, access = pinned(path, storage.options)
    probe(root, info, access)
    with pytest.raises(NoSuchFile):
        pinned(f"{path}bsent", storage.options)
    storage.proxy.faults.append(Fault(403, times=math.inf, code="AccessDenied"))
    for call in (lambda: pinned(path, storage.options), lambda: probe(root, info, access)):
        with pytest.raises(AccessDenied, match="/a: access denied"):
            call()
    nowhere, began = f"http://127.0.0.1:{free_port()}", time.monotonic()
    with pytest.raises(Unreachable, match="no connection"):
        pinned(path.replace(storage.proxy.url, nowhere), {"endpoint_url": nowhere})
    assert time.monotonic() - began < 4


@pytest.mark.slow
def test_a_server_that_never_answers_is_out_of_reach(s3):
    root, info, access = pinned(s3.put("a", b"x"))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        access = msgspec.structs.replace(access, endpoint=f"http://127.0.0.1:{mute.getsockname()[1]}")
        began = time.monotonic()
        with pytest.raises(Unreachable, match="does not answer"):
            probe(root, info, access)
        assert time.monotonic() - began < 4


@only("local", "s3")
def test_another_file_at_the_same_path_is_not_the_listed_one(storage):
    listed = pinned(storage.put("a", b"x"), storage.options)
    for change in (lambda: storage.put("a", b"xy"), lambda: storage.delete("a")):
        change()
        with pytest.raises(Unreachable, match="no such file, or another"):
            probe(*listed)


def meeting(count):
    """Holds the first requests until `count` are under way at once."""
    barrier = threading.Barrier(count, timeout=10)
    left = iter(range(count))
    return lambda: next(left, None) is None or barrier.wait()


def test_column_chunks_are_fetched_side_by_side_and_only_once():
    table = pa.table(
        {name: pa.array(random.Random(name).choices(range(1 << 60), k=20_000)) for name in "abcde"}
    )
    pq.write_table(table, content := io.BytesIO())
    with web_site({"t": content.getvalue()}) as site, proxy_to(site.url) as proxy:
        with open_file(*pinned(f"{proxy.url}/t")) as file:
            parquet = pq.ParquetFile(file.seekable())
            chunks = [parquet.metadata.row_group(0).column(index) for index in (0, 2, 4)]
            proxy.seen.clear()
            proxy.before = meeting(3)
            file.prefetch((each.dictionary_page_offset, each.total_compressed_size) for each in chunks)
            assert parquet.read(["a", "c", "e"]) == table.select(["a", "c", "e"])
        assert [len(proxy.seen), proxy.bytes_sent] == [3, sum(each.total_compressed_size for each in chunks)]


def test_small_files_are_fetched_ahead_but_not_for_a_reader_that_stops():
    files = {f"{number:02}": b"%d" % number for number in range(40)}
    with web_site(files) as site, proxy_to(site.url) as proxy:
        paths, access = access_for([f"{proxy.url}/{name}" for name in files])
        listing = list_files(paths, access)
        proxy.seen.clear()
        contents = []
        for opening in open_files(listing.root, listing.files, access):
            with opening as file:
                contents.append(file.stream().read())
            if len(contents) == 1:
                assert len(proxy.seen) <= 3
            while len(contents) == 20 and len(proxy.seen) < 30:
                time.sleep(0.01)
        assert contents == list(files.values()) and len(proxy.seen) == len(files)


def test_a_stream_that_is_left_stops_downloading():
    with web_site({"a": bytes(64 << 20)}) as site, proxy_to(site.url) as proxy:
        with open_file(*pinned(f"{proxy.url}/a")) as file:
            assert file.stream().read(10) == bytes(10)
            time.sleep(0.2)
        time.sleep(0.2)
        assert proxy.bytes_sent < 16 << 20
