"""Which files a path, a glob or a URL stands for. Tests run on a folder, on S3 and through fsspec."""

import resource
from pathlib import Path

import fsspec
import psutil
import pytest

from ringmr import BadInput
from ringmr.data.filesystems.finding import find
from ringmr.data.formats.cutting import FileCut


@pytest.fixture(params=["local", "memory", "s3"])
def folder_with(request, tmp_path):
    """Makes files that each hold their own path, and returns their folder."""

    def make(*paths):
        for path in paths:
            if request.param == "s3":
                request.getfixturevalue("s3").put(f"folder/{path}", path.encode())
            elif request.param == "memory":
                fsspec.filesystem("memory").pipe(f"{tmp_path}/{path}", path.encode())
            else:
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path).write_text(path)
        if request.param == "memory":
            return f"memory:/{tmp_path}"
        return f"{request.getfixturevalue('s3').url}/folder" if request.param == "s3" else str(tmp_path)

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


def test_a_name_that_exists_is_never_a_glob(folder_with, request):
    odd = ["a[1].txt", "a?.txt", "a*.txt", "a::b.txt", "a#1.txt", "a%31.txt", "a@b c+.txt"]
    if request.node.callspec.id == "memory":
        odd.remove("a::b.txt")  # To fsspec, that is a chain of URLs.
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
        s3.put(key, key.encode())
    assert contents(f"{s3.url}/k/a//b") == {"b": "k/a//b"}
    assert contents(f"{s3.url}//k/c") == {"c": "/k/c"}
    assert contents(f"{s3.url}/j//d") == contents(f"{s3.url}/j//d/*") == {"e": "j//d/e"}
    assert sorted(contents(f"{s3.url}/j").values()) == ["j//d/e", "j//f", "j/g//h", "j/x/../y", "j/y"]
    assert contents(f"{s3.url}//k") == {"c": "/k/c"}
    with pytest.raises(BadInput, match="both be named"):
        find(f"{s3.url}/k/a")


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
@pytest.mark.slow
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
        s3.put(f"many/{number}.csv", b"a,b\n1,2\n")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 40, limits[1]))
    try:
        assert sum(block.records for block in FileCut(find(f"{s3.url}/many"), {})) == 60
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not list(Path(tmp_path).glob("ringmr-*"))
