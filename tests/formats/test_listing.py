"""Which files a path, a glob or an S3 URL stands for. Each test runs on a local folder and on S3."""

import resource
from pathlib import Path

import boto3
import psutil
import pytest
import s3fs
from moto.server import ThreadedMotoServer

from ringmr import BadInput
from ringmr.data.filesystems.finding import find
from ringmr.data.formats.cutting import FileCut


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", url)
        s3fs.S3FileSystem.clear_instance_cache()
        client = boto3.client("s3", endpoint_url=url)
        client.create_bucket(Bucket="data")
        yield client
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def folder_with(request, tmp_path):
    """Makes files that each hold their own path, and returns their folder."""

    def make(*paths):
        for path in paths:
            if request.param == "s3":
                client = request.getfixturevalue("s3")
                client.put_object(Bucket="data", Key=f"{tmp_path.name}/{path}", Body=path.encode())
            else:
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path).write_text(path)
        return f"s3://data/{tmp_path.name}" if request.param == "s3" else str(tmp_path)

    return make


def contents(paths):
    found = {}
    for source in find(paths):
        with source.open() as file:
            found[source.path] = file.read().decode()
    return found


def test_bookkeeping_is_left_out_unless_it_is_asked_for(folder_with):
    data = ["__init__.py", "_day=1/part-0", "sub/part-0"]
    left_out = ["_SUCCESS", "_SUCCESS.crc", "_DONE", "_metadata", "_spark_metadata/0", "_checkpoints/a/0"]
    left_out += [".staging/part-0", "sub/.part-0.crc", "sub/_tmp/part-0", "sub_$folder$", "p._COPYING_"]
    folder = folder_with(*data, *left_out)
    for pattern in ("", "/", "/*", "/**", "/**/*"):
        assert contents(folder + pattern) == {path: path for path in data}, pattern
    assert contents(f"{folder}/_checkpoints") == {"a/0": "_checkpoints/a/0"}
    assert list(contents(f"{folder}/_check*/*")) == ["_checkpoints/a/0"]
    assert list(contents(f"{folder}/*/_tmp/*")) == ["sub/_tmp/part-0"]
    assert list(contents(f"{folder}/_SUCCESS")) == ["_SUCCESS"]
    from_a_shell = [f"{folder}/{name}" for name in ("_SUCCESS", "_spark_metadata", "__init__.py")]
    assert list(contents(from_a_shell)) == ["__init__.py"]


def test_a_name_that_exists_is_never_a_glob(folder_with):
    odd = ["a[1].txt", "a?.txt", "a*.txt", "a::b.txt", "a#1.txt", "a%31.txt", "a@b c+.txt"]
    folder = folder_with(*odd, "a1.txt", "d[1]/x.txt", "d[1]/y[2].txt", "d1/x.txt", "d1/y2.txt")
    for name in odd:
        assert contents(f"{folder}/{name}") == {name: name}
    inside = {name: f"d[1]/{name}" for name in ("x.txt", "y[2].txt")}
    assert contents(f"{folder}/d[1]") == contents(f"{folder}/d[1]/*.txt") == inside
    assert list(contents(f"{folder}/a[0-9].txt")) == ["a1.txt"]
    everything = contents(folder)
    assert list(everything) == list(everything.values()) and len(everything) == len(odd) + 5
    assert contents(f"{folder}/*") == everything


@pytest.mark.slow
def test_empty_and_dotted_parts_of_a_key_are_kept_when_it_is_read(s3):
    for key in ("k/a//b", "k/a/b", "/k/c", "k/c", "j//d/e", "j//f", "j/g//h", "j/x/../y", "j/y"):
        s3.put_object(Bucket="data", Key=key, Body=key.encode())
    assert contents("s3://data/k/a//b") == {"b": "k/a//b"}
    assert contents("s3://data//k/c") == {"c": "/k/c"}
    assert contents("s3://data/j//d") == contents("s3://data/j//d/*") == {"e": "j//d/e"}
    assert sorted(contents("s3://data/j").values()) == ["j//d/e", "j//f", "j/g//h", "j/x/../y", "j/y"]
    with pytest.raises(BadInput, match="begins with a slash"):
        find("s3://data//k")
    with pytest.raises(BadInput, match="both be named"):
        find("s3://data/k/a")


def test_local_paths_mean_what_they_mean_to_the_system(tmp_path):
    (tmp_path / "real" / "deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real" / "deep")
    for path in ("a", "real/a", "a#1"):
        (tmp_path / path).write_text(path)
    assert contents(tmp_path / "link" / ".." / "a") == {"a": "real/a"}
    assert contents(f"file://{tmp_path}/a#1") == contents((tmp_path / "a#1").as_uri()) == {"a#1": "a#1"}


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", f"_delta_log/{0:020}.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/00001-5e6f.metadata.json"),
        ("Iceberg", "metadata/v2.metadata.json"),
    ],
)
def test_a_table_is_not_read_as_loose_files(folder_with, kind, log):
    files = ["t/data/day=1/new.parquet", "t/data/day=1/old.parquet"]
    folder = folder_with(f"t/{log}", *files, "plain/a.parquet", "plain/metadata/notes.json")
    patterns = ["", "/t", "/t/data/day=1", "/t/**/*.parquet", "/*/data/*"]
    for paths in [*(folder + each for each in patterns), [f"{folder}/{file}" for file in files]]:
        with pytest.raises(BadInput, match=f"/t is an? {kind} table"):
            find(paths)
    assert len(find(f"{folder}/{files[0]}")) == 1
    assert len(find(f"{folder}/plain")) == 2


@pytest.mark.slow
def test_more_csv_files_than_descriptors_are_read_from_s3(s3, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for number in range(60):
        s3.put_object(Bucket="data", Key=f"many/{number}.csv", Body=b"a,b\n1,2\n")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 40, limits[1]))
    try:
        assert sum(block.records for block in FileCut(find("s3://data/many"), {})) == 60
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not list(Path(tmp_path).glob("ringmr-*"))
