"""Archives and binary formats are refused by name, and text that only resembles them is read."""

import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from ringmr import BadInput

TABLE = pa.table({"a": ["x", "y"]})


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def tar(format):
    def write(file):
        with tarfile.open(fileobj=file, mode="w", format=format) as archive:
            (member := tarfile.TarInfo("log.txt")).size = 2
            archive.addfile(member, io.BytesIO(b"a\n"))

    return written(write)


def zipped(member):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(member, "a\n")

    return written(write)


def arrow(new_writer):
    def write(file):
        with new_writer(file, TABLE.schema) as writer:
            writer.write_table(TABLE)

    return written(write)


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (a)")
        return connection.serialize()


FILES = {
    "logs.tar.gz": ("tar", gzip.compress(tar(tarfile.USTAR_FORMAT))),
    "logs.tgz": ("tar", gzip.compress(tar(tarfile.GNU_FORMAT))),
    "logs.txz": ("tar", lzma.compress(tar(tarfile.PAX_FORMAT))),
    "empty.tar.gz": ("tar", gzip.compress(bytes(10240))),
    "a.csv.zip": ("zip", zipped("a.csv")),
    "sheet.csv": ("Office", zipped("[Content_Types].xml")),
    "000000_0": ("Parquet", written(lambda file: pq.write_table(TABLE, file))),
    "000001_0": ("ORC", written(lambda file: pyarrow.orc.write_table(TABLE, file))),
    "feather": ("Arrow", arrow(pa.ipc.new_file)),
    "arrows": ("Arrow", arrow(pa.ipc.new_stream)),
    "a.db": ("SQLite", database()),
    "a.npy": ("NumPy", written(lambda file: np.save(file, np.arange(3)))),
    "a.jsonl": ("pickle", pickle.dumps([1])),
    "a.lzma": ("LZMA", lzma.compress(b"a\n", lzma.FORMAT_ALONE)),
    "a.gz": ("compressed twice", gzip.compress(gzip.compress(b"a\n"))),
    "part-00000": ("SequenceFile", b"SEQ\x06\x19org.apache.hadoop.io.Text"),
    "avro": ("Avro", b"Obj\x01\x02\x16avro.schema"),
    "a.lzo": ("LZO", b"\x89LZO\0\r\n\x1a\n"),
    "a.gif": ("GIF", b"GIF89a\x01\0\x01\0\0\0\0;"),
}


@pytest.mark.parametrize("file", FILES)
def test_a_binary_file_is_refused_by_its_kind_on_every_way_in(ring, http, name, tmp_path, file):
    kind, data = FILES[file]
    (tmp_path / file).write_bytes(data)
    for options in ({}, {"format": "text", "encoding": "latin-1"}):
        with pytest.raises(BadInput, match=f"{file} is .*{kind}"):
            ring.put(name, tmp_path, **options)
    reply = http("PUT", f"/datasets/{name}?filename={file}", data)
    assert reply.status == 400 and kind in reply.json()["error"]
    ring.put(name, tmp_path, format="file")
    assert [whole.read() for _, whole in ring.records(name)] == [data]


def test_text_that_begins_like_a_signature_is_text(ring, name, tmp_path):
    lines = ["ORCHID", "SEQ 1", "PAR1S", "BZh91", "PK", "BMW", "RIFF", "ID3", "GIF89a", "Obj", "x^2", "a\0b"]
    lines += ["070701" + "0" * 110, "x" * 257 + "ustar", "12345678DUCK"]
    for index, line in enumerate(lines):
        (tmp_path / f"{index:02}").write_text(f"{line}\n")
    ring.put(name, tmp_path)
    assert [line for _, line in ring.records(name)] == lines


@pytest.mark.parametrize("store_schema", [False, True])
def test_sparks_timestamps_are_right_in_any_year(ring, tmp_path, store_schema):
    times = [datetime(1, 1, 1), datetime(1600, 2, 29, 1, 2, 3, 4), None, datetime.max]
    table = pa.table({"t": times, "nested": [{"times": [each]} for each in times]})
    path = tmp_path / "t.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert ring.dataset(path).collect() == table.to_pylist()
    late = ring.sql("SELECT t, nested.times[1] FROM t WHERE t > '2300-01-01'", tables={"t": path})
    assert late.fetchall() == [(datetime.max, datetime.max)]
