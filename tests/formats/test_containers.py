"""Arrow, ORC, Avro and WARC files give what their own libraries read, whole and in ranges of any size."""

import gzip
import io
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import fastavro
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pytest
from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from ringmr import BadInput, RingError
from support.reading import both_ways, in_ranges, uploaded

ROWS = [
    {
        "id": at,
        "name": None if at % 7 == 0 else f"näme {at}",
        "price": Decimal(at) / 4,
        "day": date(2024, 1, 1) + timedelta(at),
        "tags": ["a", "b"][: at % 3],
        "place": {"x": at / 2, "raw": bytes([at])},
    }
    for at in range(60)
]
TABLE = pa.Table.from_pylist(ROWS)


def write_arrow(path, table=TABLE, new=pa.ipc.new_file, compression=None):
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=7)


def write_orc(path, table=TABLE):
    pyarrow.orc.write_table(table, str(path), stripe_size=1, batch_size=7, compression="zlib")


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


AVRO = record(
    "Row",
    id="long",
    name=["null", "string"],
    price=logical("bytes", "decimal", precision=9, scale=2),
    day=logical("int", "date"),
    tags={"type": "array", "items": "string"},
    place=record("Place", x="double", raw="bytes"),
)


def write_avro(path, rows=ROWS, schema=AVRO, codec="null"):
    with open(path, "wb") as file:
        fastavro.writer(file, schema, rows, codec, sync_interval=150, sync_marker=bytes(range(100, 116)))


WRITERS = {
    "a.arrow": write_arrow,
    "a.feather": lambda path: write_arrow(path, compression="zstd"),
    "a.arrows": lambda path: write_arrow(path, new=pa.ipc.new_stream),
    "a.orc": write_orc,
    "a.avro": write_avro,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_row_is_read_once_however_the_file_is_divided(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert uploaded(path) == ROWS
    for size in (37, 500, 1 << 20):
        assert in_ranges(path, size) == ROWS
    assert both_ways(path, columns=["day", "id"]) == [{"day": row["day"], "id": row["id"]} for row in ROWS]
    (packed := tmp_path / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert both_ways(packed) == ROWS
    format = {"feather": "arrow", "arrows": "arrow"}.get(path.suffix[1:], path.suffix[1:])
    assert both_ways(path.rename(tmp_path / "part-0"), format=format) == ROWS
    with pytest.raises(BadInput, match=f"read it with --format {format}"):
        uploaded(tmp_path / "part-0")


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused_by_name(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    data = path.read_bytes()
    for size in [len(data) - 1, len(data) - 8, *random.Random(1).sample(range(1, len(data)), 12)]:
        if not data[:size].endswith(bytes(range(100, 116))):  # Avro has no mark at its end.
            path.write_bytes(data[:size])
            for read in uploaded, lambda path: in_ranges(path, 900):
                with pytest.raises(RingError, match=f"cannot read {name}"):
                    read(path)


def test_files_with_no_rows(tmp_path):
    write_arrow(tmp_path / "a.arrow", TABLE[:0])
    write_orc(tmp_path / "b.orc", TABLE[:0])
    write_avro(tmp_path / "c.avro", [])
    (tmp_path / "d.orc").touch()
    (tmp_path / "e.warc").touch()
    assert both_ways(tmp_path) == []


def test_every_layout_of_arrow(tmp_path):
    words = pa.array(["a", None, "a", "b"] * 5)
    lists = [[1], None, [], [2, 3]] * 5
    table = pa.table(
        {
            "dictionary": words.dictionary_encode(),
            "large": words.cast(pa.large_string()),
            "view": words.cast(pa.string_view()),
            "runs": pa.compute.run_end_encode(words),
            "list_view": pa.array(lists, pa.list_view(pa.int8())),
            "large_list": pa.array(lists, pa.large_list(pa.int8())),
            "fixed": pa.array([[1, 2], None] * 10, pa.list_(pa.int8(), 2)),
            "moment": pa.array([datetime(2024, 1, 1, tzinfo=UTC)] * 20, pa.timestamp("s", "UTC")),
            "half": pa.array([1.5] * 20).cast(pa.float16()),
            "nothing": pa.nulls(20),
        }
    )
    union = pa.UnionArray.from_sparse(pa.array([0] * 20, pa.int8()), [words])
    write_arrow(path := tmp_path / "a.arrow", table.append_column("union", union))
    with pytest.raises(BadInput, match="the column 'union' has the type sparse_union"):
        uploaded(path)
    assert both_ways(path, columns=table.column_names) == table.to_pylist()


@pytest.mark.filterwarnings("ignore")
def test_the_first_version_of_feather(tmp_path):
    pyarrow.feather.write_feather(table := TABLE.select(["id", "name"]), tmp_path / "a.feather", version=1)
    assert both_ways(tmp_path) == table.to_pylist()


def test_arrow_streams_end_to_end_are_refused(tmp_path):
    write_arrow(path := tmp_path / "a.arrows", new=pa.ipc.new_stream)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(BadInput, match="more bytes follow"):
        uploaded(path)


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard", "bzip2", "xz", "lz4"])
def test_avros_codecs(tmp_path, codec):
    write_avro(path := tmp_path / "a.avro", codec=codec)
    assert both_ways(path) == ROWS


@pytest.mark.parametrize(("back", "problem"), [(1, "sync marker"), (17, "checksum")])
def test_a_damaged_avro_block_is_refused(tmp_path, back, problem):
    write_avro(path := tmp_path / "a.avro", codec="snappy")
    data = bytearray(path.read_bytes())
    data[data.index(bytes(range(100, 116)), len(data) // 2) + 16 - back] ^= 1
    path.write_bytes(data)
    for read in uploaded, lambda path: in_ranges(path, 100):
        with pytest.raises(RingError, match=rf"a\.avro as Avro: .*{problem}"):
            read(path)


def test_avros_types_are_those_that_fastavro_gives(tmp_path):
    moment = datetime(1500, 1, 2, 3, 4, 5, 6000, UTC)
    typed = {
        "ms": (logical("long", "timestamp-millis"), moment),
        "us": (["null", logical("long", "timestamp-micros")], moment),
        "local": (logical("long", "local-timestamp-micros"), moment.replace(tzinfo=None)),
        "clock": (logical("int", "time-millis"), time(1, 2, 3, 4000)),
        "fine": (logical("long", "time-micros"), time(1, 2, 3, 4)),
        "ids": (
            {"type": "map", "values": ["null", logical("string", "uuid")]},
            {"a": UUID(int=5), "b": None},
        ),
        "wide": (logical("fixed", "decimal", name="Wide", size=20, precision=45, scale=1), Decimal("1e40")),
        "unknown": (logical("int", "of-our-own"), 3),
        "single": ("float", 0.1),
        "suit": ({"type": "enum", "name": "Suit", "namespace": "cards", "symbols": ["A", "B"]}, "B"),
        "again": ({"type": "array", "items": "cards.Suit"}, ["A"]),
        "whole": (["int", "long"], 1 << 40),
        "mixed": ({"type": "array", "items": ["null", "long", "string", "double"]}, [1, "1", None, 1.0]),
        "tree": (record("Node", n="int", next=["null", "Node"]), {"n": 1, "next": {"n": 2, "next": None}}),
    }
    schema = record("All", **{name: kind for name, (kind, _) in typed.items()})
    write_avro(path := tmp_path / "a.avro", [{name: value for name, (_, value) in typed.items()}] * 3, schema)
    expected = list(fastavro.reader(io.BytesIO(path.read_bytes())))
    assert both_ways(path) == expected
    assert list(map(type, uploaded(path)[0]["mixed"])) == [int, str, type(None), float]
    write_avro(path, ["a", "b"], "string")
    assert both_ways(path) == [{"value": "a"}, {"value": "b"}]
    write_avro(path, [{"n": 1, "odd": b"\0"}], record("Odd", n="int", odd=["int", "bytes"]))
    with pytest.raises(BadInput, match="the column 'odd' has bytes"):
        uploaded(path)
    assert uploaded(path, columns=["n"]) == [{"n": 1}]


def warc_bytes(compressed):
    writer = WARCWriter(file := io.BytesIO(), gzip=compressed)
    writer.write_record(writer.create_warcinfo_record("a.warc", {"software": "tests"}))
    for at in range(5):
        uri, body = f"http://example.test/{at}", f"<p>{at}</p>\r\n\r\nWARC/1.0\r\n".encode()
        fields = [("Set-Cookie", "a"), ("Set-Cookie", "b"), ("Content-Encoding", "gzip")]
        http = StatusAndHeaders("404 Not Found", fields, protocol="HTTP/1.1")
        for kind, data, headers in ("response", gzip.compress(body), http), ("conversion", body, None):
            made = writer.create_warc_record(uri, kind, io.BytesIO(data), len(data), http_headers=headers)
            writer.write_record(made)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz", "a.warc.wet.gz"])
def test_warc_records_are_those_that_warcio_gives(tmp_path, name):
    (tmp_path / name).write_bytes(data := warc_bytes(name.endswith(".gz")))
    expected = [
        {
            "type": each.rec_type,
            "uri": each.rec_headers["WARC-Target-URI"],
            "date": datetime.fromisoformat(each.rec_headers["WARC-Date"]),
            "headers": dict(each.rec_headers.headers),
            "http_status": 404 if each.http_headers else None,
            "http_headers": each.http_headers and {"Set-Cookie": "a, b", "Content-Encoding": "gzip"},
            "payload": each.content_stream().read(),
        }
        for each in ArchiveIterator(io.BytesIO(data))
    ]
    assert both_ways(tmp_path) == expected and expected[1]["payload"].startswith(b"<p>0")
    assert both_ways(tmp_path, columns=["uri"]) == [{"uri": each["uri"]} for each in expected]


def test_a_damaged_warc_file_is_refused(tmp_path):
    data, packed = warc_bytes(False), warc_bytes(True)
    last = data.rindex(b"WARC/1.0\r\nWARC-Type")
    damaged = [data[:size] for size in range(last + 1, len(data) - 4, 9)]
    for each in [*damaged, data.replace(b"<p>3", b"<b>3"), data.replace(b"<p>3", b"<p>33"), packed[:-30]]:
        (tmp_path / "a.warc").write_bytes(each)
        with pytest.raises(BadInput, match=r"cannot read a\.warc"):
            uploaded(tmp_path)
