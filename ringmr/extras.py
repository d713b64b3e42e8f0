"""Libraries that only some installations have."""

from importlib import import_module
from typing import Any

from ringmr.errors import BadInput

_EXTRAS = {
    "pyarrow": "tables",
    "cramjam": "tables",
    "fastavro": "avro",
    "lz4": "avro",
    "warcio": "warc",
    "deltalake": "delta",
    "pyiceberg": "iceberg",
    "fsspec": "s3",
    "botocore": "s3",
    "pandas": "all",
    "duckdb": "sql",
}

LIBRARIES = "duckdb", "pandas", "pyarrow", "quickjs"  # Those that take long to import.


def require(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise BadInput(f"{purpose} needs {module}: pip install 'ringmr[{_EXTRAS[module]}]'") from None
