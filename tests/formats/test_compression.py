"""Compressed files: every stream is read, or the file is refused by name."""

import bz2
import gzip
import io
import lzma
import random
import zlib

import cramjam
import pyarrow as pa
import pytest

from ringmr import BadInput
from ringmr.data.filesystems.files import Pulled, SourceFile
from ringmr.data.formats.opening import opened


def hadoop(codec, data, chunk_bytes=700):
    """One block of several chunks, as Hadoop writes for a long `write`."""
    pieces = (data[at : at + chunk_bytes] for at in range(0, len(data), chunk_bytes))
    chunks = (pa.compress(piece, codec, asbytes=True) for piece in pieces)
    return len(data).to_bytes(4) + b"".join(len(chunk).to_bytes(4) + chunk for chunk in chunks)


CHECKSUMMED = {
    "a.gz": gzip.compress,
    "a.bz2": bz2.compress,
    "a.xz": lzma.compress,
    "a.deflate": zlib.compress,
    "framed.lz4": lambda data: bytes(cramjam.lz4.compress(data)),
    "framed.snappy": lambda data: bytes(cramjam.snappy.compress(data)),
}
SIGNED = CHECKSUMMED | {"a.zst": lambda data: pa.compress(data, "zstd", asbytes=True)}
COMPRESS = SIGNED | {
    "hadoop.snappy": lambda data: hadoop("snappy", data),
    "hadoop.lz4": lambda data: hadoop("lz4_raw", data),
}
PARTS = [b"".join(b"%d\n" % number for number in range(at, at + 300)) for at in (0, 300, 600)]
WHOLE = b"".join(PARTS)


def read(path, data, step=1 << 20):
    """The content, or None if the file is refused. Its bytes arrive `step` at a time."""
    raw = io.BytesIO(data)
    source = SourceFile(path, 0, lambda: io.BufferedReader(Pulled(lambda: raw.read(step))), is_stream=True)
    try:
        with opened(source, "text", None) as content:
            return b"".join(iter(content.read, b""))
    except BadInput as error:
        assert path in str(error)
        return None


@pytest.mark.parametrize("path", COMPRESS)
def test_all_streams_are_read_however_they_arrive(path):
    parts = [b"x\n", b"", *PARTS, b"", bytes(range(32, 127)) * 25_000, b"end"]
    data = b"".join(map(COMPRESS[path], parts))
    for step in (3, 1 << 20):
        assert read(path, data, step) == b"".join(parts)
        assert path not in SIGNED or read("stdin", data, step) == b"".join(parts)


@pytest.mark.parametrize("path", COMPRESS)
def test_a_later_stream_that_is_cut_short_is_refused(path):
    first, second = map(COMPRESS[path], PARTS[:2])
    accepted = [size for size in range(1, len(second)) if read(path, first + second[:size]) is not None]
    assert accepted == ([10] if path == "framed.snappy" else [])  # Its header alone is an empty stream.


@pytest.mark.parametrize("path", CHECKSUMMED)
def test_a_flipped_bit_in_a_later_stream_never_changes_the_content(path):
    first, second, third = map(COMPRESS[path], PARTS)
    for at in [*range(10), *random.Random(0).sample(range(12, len(second)), 60), len(second) - 1]:
        damaged = bytearray(second)
        damaged[at] ^= 1 << at % 8
        assert read(path, first + damaged + third) in (None, WHOLE), at


@pytest.mark.parametrize("path", COMPRESS)
@pytest.mark.parametrize("filler", [b"\0", bytes(4), bytes(8192), b"\n", b"garbage!"])
def test_bytes_between_streams_drop_nothing(path, filler):
    streams = list(map(COMPRESS[path], PARTS))
    is_padding = path in ("a.gz", "a.xz") and not any(filler)
    for data in (filler.join(streams), b"".join(streams) + filler):
        assert read(path, data) in ((WHOLE,) if is_padding else (None, WHOLE))


@pytest.mark.parametrize("path", ["a.deflate", "hadoop.snappy", "hadoop.lz4", "framed.lz4"])
def test_hadoop_output_is_read_stored_by_http_and_written_back(ring, http, name, tmp_path, path):
    file, rows = f"part.csv.{path.split('.')[1]}", [{"a": 1, "b": "x"}]
    data = COMPRESS[path](b"a,b\n1,x\n")
    (tmp_path / file).write_bytes(data)
    assert ring.dataset(tmp_path / file).collect() == rows
    assert http("PUT", f"/datasets/{name}?filename={file}", data).status == 201
    ring.get(name, f"{tmp_path}/out/")
    assert ring.dataset(tmp_path / "out" / file).collect() == rows


def test_what_is_written_as_snappy_or_deflate_is_in_hadoops_form(ring, name, tmp_path):
    (tmp_path / "in.txt").write_bytes(data := WHOLE * 100)
    ring.put(name, tmp_path / "in.txt")
    ring.get(name, tmp_path / "out.deflate")
    assert zlib.decompress((tmp_path / "out.deflate").read_bytes()) == data
    ring.get(name, tmp_path / "out.snappy")
    file, found = io.BytesIO((tmp_path / "out.snappy").read_bytes()), b""
    while size := int.from_bytes(file.read(4)):
        found += pa.decompress(file.read(int.from_bytes(file.read(4))), size, "snappy", asbytes=True)
    assert found == data


def test_a_large_gzip_file_is_read_ahead_to_its_end_or_its_damage():
    def lines_of(packed):
        source = SourceFile("a.gz", len(packed), lambda: io.BufferedReader(io.BytesIO(packed)))
        with opened(source, "text", None, may_read_ahead=True) as content:
            return b"".join(iter(content.read, b""))

    data = random.Random(0).randbytes(1 << 20).hex("\n", 40).encode()
    packed = gzip.compress(data, 1)
    assert lines_of(packed + packed) == data + data
    for damaged in packed[:-9], packed[:-6] + b"??" + packed[-4:], packed + packed[:10] + b"\xff" * 9:
        with pytest.raises(BadInput, match=r"cannot read a\.gz"):
            lines_of(damaged)
