"""Telling archives and binary formats by their first bytes, so that none is read as lines."""

import re

from ringmr.errors import BadInput

HEAD_BYTES = 512  # Enough for every signature.

_UNPACK = "unpack it first"
_CONVERT = "convert it to Parquet, CSV or JSON Lines"
_RECOMPRESS = "decompress it first"
_WHOLE = "leave it out"
_NAME_ENCODING = "give --encoding {}, or --encoding utf-8 if its NUL bytes are data"
_NOT_TEXT = rb"(?=.*[\x00-\x08\x0e-\x19])"  # For signatures that a text could begin with.
# UTF-16 up to a line end or a run of ASCII. Before that, a byte 10 is half of an East Asian character.
# Each first looks for a NUL, which spares ordinary text the slow part.
_WIDE_LINE_LE = rb"(?=[^\0]*+\0)(?:[^\n]{2}|\n[\x30\x4e-\xff])*(?:\n\0(?!\0\0)|(?:[ -~]\0){4})"
_WIDE_LINE_BE = rb"(?=[^\0]*+\0)(?:(?!\0\0)[^\n]{2}|[\x30\x4e-\xff]\n)*(?:\0\n|(?:\0[ -~]){4})"

# What it is, its signature, and what to do with it. The first that matches counts.
_KINDS = [
    ("a tar archive", rb".{257}ustar(?:\x0000|  \0)|.{99}\0(?:[0-7 ]{7}\0){3}", _UNPACK),
    ("an Office file", rb"PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|docProps/|xl/|mimetype)", _CONVERT),
    ("an Office file", rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", _CONVERT),
    ("a zip archive", rb"PK(?:\x03\x04|\x05\x06|\x07\x08)", _UNPACK),
    ("a 7z archive", rb"7z\xbc\xaf\x27\x1c", _UNPACK),
    ("a RAR archive", rb"Rar!\x1a\x07", _UNPACK),
    ("an ar archive", rb"!<arch>\n.{58}`\n", _UNPACK),
    ("a cpio archive", rb"07070[127][0-9A-Fa-f]{70}" + _NOT_TEXT, _UNPACK),
    ("compressed with LZO", rb"\x89LZO\0", _RECOMPRESS),
    ("compressed with LZW (.Z)", rb"\x1f\x9d", _RECOMPRESS),
    ("compressed with lzip", rb"LZIP\x01", _RECOMPRESS),
    ("compressed with LZMA", rb"\x5d\0\0", _RECOMPRESS),
    ("compressed with lz4-java", rb"LZ4Block" + _NOT_TEXT, _RECOMPRESS),
    ("compressed with snappy-java", rb"\x82SNAPPY\0", _RECOMPRESS),
    ("a Parquet file", rb"PAR[1E]" + _NOT_TEXT, "read it with --format parquet"),
    ("a Hadoop SequenceFile", rb"SEQ[\x01-\x06]", _CONVERT),
    ("a Hive RCFile", rb"RCF\x01", _CONVERT),
    ("an Avro file", rb"Obj\x01", "read it with --format avro"),
    ("an ORC file", rb"ORC" + _NOT_TEXT, "read it with --format orc"),
    ("an Arrow file", rb"ARROW1\0\0|FEA1\0|\xff\xff\xff\xff..\0\0", "read it with --format arrow"),
    ("an SQLite database", rb"SQLite format 3\0", _CONVERT),
    ("a DuckDB database", rb".{8}DUCK.\0\0\0", _CONVERT),
    ("an HDF5 or NetCDF file", rb"\x89HDF\r\n|CDF[\x01\x02\x05]", _CONVERT),
    ("a NumPy file", rb"\x93NUMPY", _CONVERT),
    ("a pickle", rb"\x80[\x02-\x05]", _CONVERT),
    ("a PDF document", rb"%PDF-\d\.\d\s", _WHOLE),
    ("a PNG image", rb"\x89PNG\r\n", _WHOLE),
    ("a JPEG image", rb"\xff\xd8\xff", _WHOLE),
    ("a GIF image", rb"GIF8[79]a" + _NOT_TEXT, _WHOLE),
    ("a TIFF image", rb"II\*\0|MM\0\*", _WHOLE),
    ("a BMP image", rb"BM.{4}\0{4}", _WHOLE),
    ("a media file", rb"(?:RIFF|OggS|fLaC|ID3|\0...ftyp|\x1aE\xdf\xa3)" + _NOT_TEXT, _WHOLE),
    ("a program", rb"\x7fELF", _WHOLE),
    # Much of these is valid UTF-8. They begin with letters of an alphabet, or have a wide first line end.
    ("utf-32-le", rb"(?:(?!\0\0)..[\0\x01]\0){2}", _NAME_ENCODING),
    ("utf-32-be", rb"(?:\0[\0\x01](?!\0\0)..){2}", _NAME_ENCODING),
    ("utf-16-le", rb"(?:[^\0][\0\x03-\x06]){4}|(?!\xff\xfe)" + _WIDE_LINE_LE, _NAME_ENCODING),
    ("utf-16-be", rb"(?:[\0\x03-\x06][^\0]){4}|(?!\xfe\xff)" + _WIDE_LINE_BE, _NAME_ENCODING),
]
_SIGNATURES = re.compile(b"|".join(b"(%s)" % signature for _, signature, _ in _KINDS), re.DOTALL)
# These have no signature, or may lack it.
_BY_EXTENSION = {
    ".tar": ("a tar archive", _UNPACK),
    ".lzo_deflate": ("compressed with LZO", _RECOMPRESS),
    ".bson": ("a BSON file", _CONVERT),
    ".tfrecord": ("a TFRecord file", _CONVERT),
    ".xlsx": ("an Excel workbook", _CONVERT),
}


def refuse_binary(path: str, extension: str, head: bytes, has_encoding: bool) -> None:
    """The extension and the bytes are those under any compression."""
    if found := _BY_EXTENSION.get(extension.lower()):
        kind, advice = found
    elif match := _SIGNATURES.match(head):
        kind, _, advice = _KINDS[(match.lastindex or 1) - 1]
    else:
        return
    if advice != _NAME_ENCODING:
        raise BadInput(f"{path} is {kind}, not text; {advice}, or take whole files with --format file")
    if not has_encoding:
        raise BadInput(f"{path} looks like {kind} text; {advice.format(kind)}")
