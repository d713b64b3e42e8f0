"""Compressed output, and braces in `-input`."""

import bz2
import gzip
import io
import os
import zlib

import cramjam
import pytest

from ringmr.data.encoding.blocks import Packer
from ringmr.data.filesystems.finding import find
from ringmr.errors import NoSuchFile
from ringmr.streaming.client import PartFolder
from ringmr.streaming.flags import parse
from ringmr.streaming.settings import Settings

OLD = "mapred.output.compress", "mapred.output.compression.codec"
NEW = "mapreduce.output.fileoutputformat.compress", "mapreduce.output.fileoutputformat.compress.codec"
TREE = ["2023/a.txt", "2023/b.txt", "2024/a.txt", "2024/c.log", "2025/a.txt", "{x,y}/a.txt"]
GLOBS = {
    "{2023,2024,1999}/a.txt": ["2023/a.txt", "2024/a.txt"],
    "{2023/b.txt,2024}": ["2023/b.txt", "2024/a.txt", "2024/c.log"],
    "202{3,{4,3}}/{*.log,b*,b.txt}": ["2023/b.txt", "2024/c.log"],
    "2024/c{,.log}": ["c.log"],
    "{x,y}/*": ["a.txt"],
}


def compressing_flags(names, codec):
    return ["-D", f"{names[0]}=true", "-D", f"{names[1]}=org.apache.hadoop.io.compress.{codec}"]


def hadoop_blocks(expand):
    def read(data):
        file, plain = io.BytesIO(data), b""
        while size := int.from_bytes(file.read(4)):
            plain += bytes(expand(file.read(int.from_bytes(file.read(4))), output_len=size))
        return plain

    return read


@pytest.mark.parametrize(
    ("codec", "extension", "read"),
    [
        ("GzipCodec", ".gz", gzip.decompress),
        ("BZip2Codec", ".bz2", bz2.decompress),
        ("DefaultCodec", ".deflate", zlib.decompress),
        ("ZStandardCodec", ".zst", cramjam.zstd.decompress),
        ("SnappyCodec", ".snappy", hadoop_blocks(cramjam.snappy.decompress_raw)),
        ("Lz4Codec", ".lz4", hadoop_blocks(cramjam.lz4.decompress_block)),
    ],
)
def test_each_codec_writes_what_its_own_reader_takes(tmp_path, codec, extension, read):
    for names in OLD, NEW:
        programs = parse([*compressing_flags(names, codec), "-input", "i", "-output", "o"]).programs
        assert Settings(programs).compression == extension
    lines, packer = b"".join(b"%d\n" % n for n in range(50_000)), Packer("text")
    blocks = [block for _ in "ab" for block in [*packer.add(lines, 50_000, "part-00001"), *packer.flush()]]
    PartFolder(str(tmp_path / "out")).write([block.data for block in blocks], 2, extension)
    parts = {file.name: bytes(read(file.read_bytes())) for file in tmp_path.glob("out/part-*")}
    assert parts == {f"part-00000{extension}": b"", f"part-00001{extension}": lines * 2}


def plant(folder):
    for path in TREE:
        (folder / path).parent.mkdir(exist_ok=True, parents=True)
        (folder / path).write_text(f"{path}\n")


def test_braces_choose_files_once_each(tmp_path):
    plant(tmp_path)
    assert {glob: [each.path for each in find(f"{tmp_path}/{glob}")] for glob in GLOBS} == GLOBS
    with pytest.raises(NoSuchFile, match="no file matches"):
        find(f"{tmp_path}/{{1,2}}")


def test_a_job_reads_braces_and_compresses(cli, tmp_path):
    plant(tmp_path / "in")
    inputs = ["-input", "in/{2023,2024}/a.txt,in/2025", "-mapper", "printenv mapreduce_map_input_file"]
    cli("stream", *compressing_flags(NEW, "GzipCodec"), *inputs, "-output", "out")
    expected = "".join(f"{tmp_path}/in/{year}/a.txt\n" for year in (2023, 2024, 2025))
    assert gzip.decompress((tmp_path / "out/part-00000.gz").read_bytes()).decode() == expected


@pytest.mark.slow
def test_braces_and_compression_on_s3(cli, s3):
    cli.environment |= {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    for path in TREE:
        s3.put(f"in/{path}", f"{path}\n".encode())
    assert {glob: [each.path for each in find(f"{s3.url}/in/{glob}")] for glob in GLOBS} == GLOBS
    flags = [
        "-input",
        f"{s3.url}/in/{{2023,2025,1999}}/a.*",
        "-output",
        f"{s3.url}/out",
        "-numReduceTasks",
        "3",
    ]
    cli("stream", *compressing_flags(OLD, "Lz4Codec"), *flags)
    assert s3.keys("out/") == ["out/_SUCCESS", *(f"out/part-0000{n}.lz4" for n in range(3))]
    plain = b"".join(map(hadoop_blocks(cramjam.lz4.decompress_block), map(s3.get, s3.keys("out/part"))))
    assert sorted(plain.split()) == [b"2023/a.txt", b"2025/a.txt"]
