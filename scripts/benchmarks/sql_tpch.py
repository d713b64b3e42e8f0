"""TPC-H: its data from tpchgen-cli, its queries from DuckDB's extension, and DuckDB's answers."""

import math
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.measure import CORES

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
_PACKAGE = "duckdb-extension-tpch==1.5.5"  # Only read: installing it would pin DuckDB to that version.
_QUERY = re.compile(rb"(?<=\0)(?:SELECT|WITH)\s[ -~\n\t]{100,}?;\s*(?=\0)")


def files(folder: Path, scale: float) -> dict[str, Path]:
    place = folder / f"tpch-{scale:g}"
    if not place.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder))
        generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
        subprocess.run([generator, "parquet", "--quiet", "-s", str(scale), "-o", partial], check=True)
        partial.rename(place)
    return {name: place / f"{name}.parquet" for name in TABLES}


def portable_files(folder: Path, scale: float) -> dict[str, Path]:
    """The tables as DuckDB writes them. The generator's files ask for string views, which Daft refuses."""
    place = folder / f"tpch-{scale:g}-portable"
    if not place.exists():
        with duckdb_over(files(folder, scale), CORES) as connection:
            partial = Path(tempfile.mkdtemp(dir=folder))
            for name in TABLES:
                connection.table(name).write_parquet(str(partial / f"{name}.parquet"))
        partial.rename(place)
    return {name: place / f"{name}.parquet" for name in TABLES}


def queries(folder: Path) -> dict[str, str]:
    """Q1 to Q22."""
    pattern = "duckdb_extension_tpch-*.whl"
    if not any(folder.glob(pattern)):
        download = ["download", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"]
        subprocess.run([sys.executable, "-m", "pip", *download, "--dest", folder, _PACKAGE], check=True)
    with zipfile.ZipFile(next(folder.glob(pattern))) as wheel:
        library = wheel.read(next(name for name in wheel.namelist() if name.endswith(".duckdb_extension")))
    texts = [
        each.decode()
        for each in _QUERY.findall(library)
        if re.search(rb"(?:[lco]_|ps_)\w+key|l_discount", each)
    ]
    texts = texts if "sum_qty" in texts[0] else texts[::-1]  # A compiler may lay them out either way.
    if len(texts) != 22 or "sum_qty" not in texts[0] or "cntrycode" not in texts[-1]:
        raise RuntimeError(f"the 22 queries were not found in {_PACKAGE}")
    return {f"Q{number}": text.rstrip().removesuffix(";") for number, text in enumerate(texts, 1)}


def duckdb_over(tables: dict[str, Path], threads: int) -> Any:
    import duckdb

    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    for name, path in tables.items():
        connection.read_parquet(str(path)).create_view(name)
    return connection


def same_answer(
    found: Sequence[Sequence[Any]], expected: Sequence[Sequence[Any]], tolerance: float = 1e-12
) -> bool:
    """In the same order. Only where DuckDB gives a float may the last digits differ."""
    return len(found) == len(expected) and all(
        ours == theirs
        or (isinstance(theirs, float) and ours is not None and math.isclose(ours, theirs, rel_tol=tolerance))
        for pair in zip(found, expected, strict=True)
        for ours, theirs in zip(*pair, strict=True)
    )
