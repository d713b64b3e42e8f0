"""Delta and Iceberg tables give the rows that their own libraries read."""

import json
import shutil
import struct
import sys
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg import manifest
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType, LongType, StringType
from pyroaring import BitMap

from ringmr import BadInput
from ringmr.data.formats.file_sets import file_set_of, partition_folders
from ringmr.data.formats.partitions import Partitions
from ringmr.data.formats.snapshots.resolving import list_input
from ringmr.model.files import Access
from support.reading import both_ways, uploaded

pytestmark = pytest.mark.filterwarnings("ignore")


def sales(ids, has_nulls=True):
    rows = [
        {
            "id": at,
            "shop name": ["a b/c%20=", "007", None][at % 3],
            "day": date(2024, 1, 1 + at % 2),
            "at": datetime(2024, 1, 1 + at % 2, 3, tzinfo=UTC),
            "price": Decimal("1.50"),
            "items": None if has_nulls and at % 5 == 0 else [{"n": at, "note": "x"}, None],
            "sizes": None if has_nulls and at % 4 == 0 else [("k", {"w": 0.5})],
        }
        for at in ids
    ]
    schema = {
        "id": pa.int32(),
        "shop name": pa.string(),
        "day": pa.date32(),
        "at": pa.timestamp("us", "UTC"),
        "price": pa.decimal128(5, 2),
        "items": pa.list_(pa.struct({"n": pa.int32(), "note": pa.string()})),
        "sizes": pa.map_(pa.string(), pa.struct({"w": pa.float32()})),
    }
    return pa.Table.from_pylist(rows, pa.schema(schema))


def by_id(rows):
    rows = rows if isinstance(rows, list) else pa.table(rows).to_pylist(maps_as_pydicts="strict")
    return sorted(rows, key=lambda row: row["id"])


def commit(folder, *actions):
    log = folder / "_delta_log"
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_action(folder, kind):
    lines = (folder / f"_delta_log/{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def test_a_delta_table_is_one_snapshot(tmp_path):
    write_deltalake(tmp_path, sales(range(9)), partition_by=["shop name", "day", "at", "price"])
    DeltaTable(tmp_path).delete("id = 3")
    DeltaTable(tmp_path).create_checkpoint()
    added = sales(range(9, 12)).append_column("new", pa.array([1, 2, 3]))
    write_deltalake(tmp_path, added, mode="append", schema_mode="merge")
    assert by_id(both_ways(tmp_path)) == by_id(DeltaTable(tmp_path).to_pyarrow_table())
    assert by_id(both_ways(tmp_path, version=0, format="delta")) == by_id(sales(range(9)))
    days = [row["day"].day for row in both_ways(tmp_path, columns=["day"])]
    assert sorted(days) == [1] * 6 + [2] * 5
    with pytest.raises(BadInput, match="cannot read the Delta table"):
        uploaded(tmp_path, version=9)
    with pytest.raises(BadInput, match="give that folder by itself"):
        uploaded(f"{tmp_path}/shop*")
    DeltaTable(tmp_path).delete()
    assert both_ways(tmp_path) == []


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_columns_that_were_renamed_and_widened(tmp_path, mode):
    write_deltalake(
        tmp_path, sales(range(6)), partition_by=["day"], configuration={"delta.columnMapping.mode": mode}
    )
    metadata = first_action(tmp_path, "metaData")
    schema = metadata["schemaString"].replace('"name":"note"', '"name":"remark"').replace("integer", "long")
    schema = schema.replace('"name":"at"', '"name":"when"').replace('"name":"price"', '"name":"at"')
    commit(tmp_path, {"metaData": metadata | {"schemaString": schema}})
    rows = by_id(both_ways(tmp_path))
    assert rows == by_id(DeltaTable(tmp_path).scan())
    assert rows[1]["at"] == Decimal("1.50") and rows[1]["items"][0] == {"n": 1, "remark": "x"}


def test_a_delta_deletion_vector(tmp_path):
    write_deltalake(tmp_path, sales([0]), configuration={"delta.enableDeletionVectors": "true"})
    add, gone = first_action(tmp_path, "add"), [0, 8, 9, 30]
    pq.write_table(sales(range(50)), tmp_path / "all.parquet", row_group_size=7)
    bitmap = struct.pack("<iqi", 1681511377, 1, 0) + BitMap(gone).serialize()
    framed = b"\x01" + len(bitmap).to_bytes(4) + bitmap + zlib.crc32(bitmap).to_bytes(4)
    (tmp_path / f"deletion_vector_{UUID(int=0)}.bin").write_bytes(framed)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap)}
    whole = {"path": "all.parquet", "size": (tmp_path / "all.parquet").stat().st_size}
    whole |= {"stats": '{"numRecords":50}', "deletionVector": vector | {"cardinality": len(gone)}}
    commit(tmp_path, {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | whole})
    assert both_ways(tmp_path) == by_id(DeltaTable(tmp_path).scan())
    assert both_ways(tmp_path, columns=["id"]) == [{"id": at} for at in range(50) if at not in gone]


def test_the_partitions_of_a_table_come_from_its_log(tmp_path):
    mapped = {"delta.columnMapping.mode": "name"}  # Its folders have random names.
    write_deltalake(tmp_path, sales(range(3)), partition_by=["shop name"], configuration=mapped)
    types, folders = partition_folders(file_set_of(list_input([str(tmp_path)], Access(), {}), {}))
    assert types == {"shop name": "string"}
    values = {Partitions(folders, {}, {}).of(folder, {})[0].text for folder in folders}
    assert values == set(sales(range(3))["shop name"].to_pylist())


def test_delta_tables_that_are_refused(tmp_path, monkeypatch):
    write_deltalake(tmp_path, sales(range(3)))
    (tmp_path / first_action(tmp_path, "add")["path"]).unlink()
    with pytest.raises(BadInput, match=r"its file .*parquet is missing"):
        uploaded(tmp_path)
    features = {"readerFeatures": ["fromTheFuture"], "writerFeatures": ["fromTheFuture"]}
    commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(BadInput, match="fromTheFuture"):
        uploaded(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(BadInput, match=r"pip install 'ringmr\[delta\]'"):
        uploaded(tmp_path)


def filled(ids):
    """pyiceberg turns a null list or map into an empty one."""
    return sales(ids, has_nulls=False)


def new_iceberg(warehouse, **properties):
    catalog = InMemoryCatalog("tests", warehouse=str(warehouse), **properties)
    catalog.create_namespace("db")
    return catalog.create_table("db.t", filled([]).schema)


def test_an_iceberg_table_whose_columns_and_partitions_changed(tmp_path):
    table, folder = new_iceberg(tmp_path.as_uri()), tmp_path / "db/t"
    assert both_ways(folder) == []
    table.append(filled(range(4)))
    first, first_metadata = table.current_snapshot().snapshot_id, table.metadata_location
    with table.update_spec() as spec:
        spec.add_identity("shop name").add_identity("day").add_identity("at")
    table.append(filled(range(4, 10)))
    table.delete("id = 5")
    with table.update_schema() as schema:
        schema.rename_column("shop name", "shop").rename_column("items.element.note", "remark")
        schema.update_column("id", LongType()).update_column("sizes.value.w", DoubleType())
        schema.delete_column("price")
    with table.update_schema() as schema:
        schema.add_column("price", StringType()).add_column(("items", "element", "more"), LongType())
    rows = by_id(both_ways(folder))
    assert rows == by_id(table.scan().to_arrow()) and len(rows) == 9 and rows[0]["price"] is None
    assert (
        by_id(both_ways(folder, version=first)) == by_id(both_ways(first_metadata)) == by_id(filled(range(4)))
    )
    with pytest.raises(BadInput, match=f"no snapshot 1; the latest are {first}"):
        uploaded(folder, version=1)


def test_iceberg_files_without_field_ids(tmp_path):
    table = new_iceberg(tmp_path)
    pq.write_table(filled(range(5)), tmp_path / "outside.parquet")
    table.add_files([str(tmp_path / "outside.parquet")])
    with table.update_schema() as schema:
        schema.rename_column("day", "date")
    assert by_id(both_ways(tmp_path / "db/t")) == by_id(table.scan().to_arrow())


def add_deletes(table, path, deletes, content):
    """pyiceberg reads delete files but writes none, so one is passed off to it as a data file."""
    pq.write_table(deletes, path)
    sizes = {"record_count": len(deletes), "file_size_in_bytes": path.stat().st_size}
    file = manifest.DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        **sizes,
    )
    file.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)


def test_iceberg_delete_files(tmp_path):
    table = new_iceberg(tmp_path)
    with table.transaction() as transaction:
        transaction.set_properties({"write.parquet.row-group-limit": "7"})
    table.append(filled(range(30)))
    (data,) = [task.file.file_path for task in table.scan().plan_files()]
    for name, rows in ("a", [0, 9]), ("b", [9, 17]):
        deletes = pa.table({"file_path": [data] * 2, "pos": rows})
        add_deletes(table, tmp_path / f"{name}.parquet", deletes, manifest.DataFileContent.POSITION_DELETES)
    rows = both_ways(tmp_path / "db/t")
    assert rows == by_id(table.scan().to_arrow()) and len(rows) == 27
    add_deletes(
        table, tmp_path / "c.parquet", pa.table({"id": [1]}), manifest.DataFileContent.EQUALITY_DELETES
    )
    with pytest.raises(BadInput, match="it has equality deletes"):
        uploaded(tmp_path / "db/t")


def test_an_iceberg_folder_with_two_current_metadata_files_is_refused(tmp_path):
    table = new_iceberg(tmp_path)
    table.append(filled(range(2)))
    shutil.copy(table.metadata_location, tmp_path / "db/t/metadata/00001-other.metadata.json")
    with pytest.raises(BadInput, match="could be its current metadata file"):
        uploaded(tmp_path / "db/t")
    table.append(filled([2]))  # The other was a commit that failed.
    assert len(uploaded(tmp_path / "db/t")) == 3
    made_again = new_iceberg(tmp_path)
    with pytest.raises(BadInput, match="could be its current metadata file"):
        uploaded(tmp_path / "db/t")
    assert uploaded(made_again.metadata_location) == []


@pytest.mark.slow
def test_tables_on_s3(s3):
    options = {"aws_endpoint_url": s3.endpoint, "allow_http": "true"}
    for mode in "error", "overwrite":
        write_deltalake(
            f"{s3.url}/delta",
            filled(range(6)),
            partition_by=["shop name"],
            mode=mode,
            storage_options=options,
        )
    table = new_iceberg(s3.url, **{"s3.endpoint": s3.endpoint, "s3.region": "us-east-1"})
    with table.update_spec() as spec:
        spec.add_identity("shop name")
    table.append(filled(range(3)))
    table.overwrite(filled(range(6)))
    assert by_id(both_ways(f"{s3.url}/delta/")) == by_id(filled(range(6)))
    assert by_id(both_ways(f"{s3.url}/db/t")) == by_id(table.scan().to_arrow())
